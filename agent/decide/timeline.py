"""What `leg_end` tells of the course of a call. It takes the same room for a call of any length."""

import math
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

from agent.decide.change import SUSPICIOUS
from agent.decide.decision import p_spoof
from agent.decide.evidence import Evidence
from agent.decide.segments import Segment
from agent.decide.tables import probability

MOST_POINTS = 48
MOST_STRETCHES = 6
GAP_S = 5.0
"""A longer pause than this ends a stretch."""
NEARLY = 2.0
"""Stretches this far below the most suspicious one, in log-odds, and not convincing themselves, are noise."""


@dataclass
class Stretch:
    start_s: float
    end_s: float
    voice: int | None
    evidence: Evidence

    @property
    def weight(self) -> float:
        return (self.evidence.log_odds - SUSPICIOUS) * self.evidence.seconds


class Timeline:
    def __init__(self) -> None:
        self._step_s = 2
        self._points: dict[int, tuple[float, int]] = {}
        """By interval: the highest log-odds, and their voice or 0."""
        self._stretches: list[Stretch] = []
        self._open: Stretch | None = None

    def plot(self, segment: Segment, voice: int | None) -> None:
        self._reach(segment.end_s)
        point, inset_s = (segment.evidence.log_odds, voice or 0), segment.seconds / 4
        first, last = (int(at // self._step_s) for at in (segment.start_s + inset_s, segment.end_s - inset_s))
        for index in range(first, last + 1):
            self._points[index] = max(self._points.get(index, point), point)

    def add(self, segment: Segment, voice: int | None) -> None:
        self.plot(segment, voice)
        if segment.evidence.log_odds <= SUSPICIOUS:
            self._open = None
        elif self._open and self._open.voice == voice and segment.start_s - self._open.end_s <= GAP_S:
            self._open.end_s = segment.end_s
            self._open.evidence += segment.evidence
        else:
            if len(self._stretches) == 4 * MOST_STRETCHES:
                self._stretches.remove(min(self._stretches, key=lambda stretch: stretch.weight))
            self._open = Stretch(segment.start_s, segment.end_s, voice, segment.evidence)
            self._stretches.append(self._open)

    def fields(self, audio_s: float, suspected: Container[int | None]) -> dict[str, Any]:
        """Stretches are listed only for the voices that are `suspected`."""
        self._reach(audio_s)
        points = [self._points.get(index) for index in range(math.ceil(round(audio_s, 2) / self._step_s))]
        found = [stretch for stretch in self._stretches if stretch.voice in suspected]
        least = min(max((each.evidence.log_odds for each in found), default=0) - NEARLY, 2 * NEARLY)
        found = sorted((each for each in found if each.evidence.log_odds >= least), key=lambda s: -s.weight)
        return {
            "stretches": [
                {
                    "start_s": round(stretch.start_s, 1),
                    "end_s": round(min(stretch.end_s, audio_s), 1),
                    "p_spoof": p_spoof(stretch.evidence),
                    "voice": stretch.voice,
                }
                for stretch in sorted(found[:MOST_STRETCHES], key=lambda stretch: stretch.start_s)
            ],
            "timeline": {
                "step_s": self._step_s,
                "percent": [round(100 * probability(point[0])) if point else None for point in points],
                "voice": [point[1] or None if point else None for point in points],
            },
        }

    def _reach(self, at_s: float) -> None:
        while at_s > MOST_POINTS * self._step_s:
            self._step_s *= 2
            by_height = sorted(self._points.items(), key=lambda item: item[1])
            self._points = {index // 2: point for index, point in by_height}
