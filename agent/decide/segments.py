"""After the first answer, speech is scored in segments of about two seconds, which end at pauses."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from agent.decide.evidence import Evidence
from agent.decide.tables import Tables
from agent.detect.bundle import Bundle
from agent.detect.window import LAST_STEP
from agent.media.audio import Channel, Samples
from agent.media.frontend import levelled
from agent.media.levels import Speech

LONGEST_S = 2.0
SHORTEST_S = 1.25
"""A pause ends a segment that is this long, since the next words may be another person's."""
GRID_S = 0.5
"""A detector may hear only whole blocks, so a segment is filled to a multiple of this with its start."""
SILENCE_S = 2.5
ADJACENT_S = 0.6
"""Pieces that end within this of each other come from consecutive blocks of audio."""


@dataclass(slots=True)
class Segment:
    speech: Samples
    """Levelled."""
    seconds: float
    start_s: float
    end_s: float
    channel: Channel
    evidence: Evidence = field(default_factory=Evidence)
    scores: dict[str, float] = field(default_factory=dict)
    """Those of the detectors that have run on it."""

    @classmethod
    def of(cls, pieces: list[Speech], speech: Samples, seconds: float) -> "Segment":
        first = last = pieces[-1]
        for piece in reversed(pieces):  # A word from before a long silence does not stretch it over that.
            if first.end_s - piece.end_s > SILENCE_S:
                break
            first = piece
        return cls(speech, seconds, first.end_s - first.seconds, last.end_s, last.channel)


class Segmenter:
    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._pieces: list[Speech] = []
        self._seconds = 0.0
        self._previous: list[Speech] = []

    def follow(self, pieces: list[Speech]) -> None:
        """Note speech that was scored elsewhere, just before what comes next."""
        self._previous = pieces

    def feed(self, piece: Speech) -> Iterator[Segment]:
        adjacent = bool(self._pieces) and piece.end_s - self._pieces[-1].end_s < ADJACENT_S
        if not adjacent and self._seconds >= SHORTEST_S:
            yield self._cut([])
        while (room := round((LONGEST_S - self._seconds) * self._rate)) < len(piece.samples):
            self._add(replace(piece, samples=piece.samples[:room], seconds=room / self._rate))
            yield self._cut([])
            piece = replace(piece, samples=piece.samples[room:], seconds=piece.seconds - room / self._rate)
        self._add(piece)
        if self._seconds >= (SHORTEST_S if adjacent and piece.before_pause else LONGEST_S - 1e-6):
            yield self._cut([])

    def flush(self) -> Iterator[Segment]:
        """A short remainder is scored together with the speech before it."""
        context: list[Speech] = []
        while self._previous and self._seconds + sum(piece.seconds for piece in context) < SHORTEST_S:
            context.insert(0, self._previous.pop())
        if self._pieces and self._seconds + sum(piece.seconds for piece in context) >= SHORTEST_S:
            yield self._cut(context)
        self._pieces, self._seconds, self._previous = [], 0.0, []

    def _add(self, piece: Speech) -> None:
        self._pieces.append(piece)
        self._seconds += piece.seconds

    def _cut(self, context: list[Speech]) -> Segment:
        speech = levelled(np.concatenate([piece.samples for piece in (*context, *self._pieces)]))
        grid = round(GRID_S * self._rate)
        segment = Segment.of(
            self._pieces, np.resize(speech, math.ceil(len(speech) / grid) * grid), self._seconds
        )
        self._previous, self._pieces, self._seconds = self._pieces, [], 0.0
        return segment


class Cascade:
    """Scores a segment with the cheap first stage, and with the other detectors only if it is worth it.

    Segments are calibrated as whole windows are, because decisions rest on the mean of two or more.
    """

    def __init__(self, bundle: Bundle, tables: Tables) -> None:
        self._bundle, self._tables = bundle, tables

    def screen(self, segment: Segment) -> None:
        bundle, tables, fitted = self._bundle, self._tables, self._tables.monitoring
        self._run(segment, [bundle.first_stage, *(bundle.detectors.keys() - tables.weights.keys())])
        # As if every detector agreed with the first stage.
        agreed = segment.scores | dict.fromkeys(tables.weights, segment.scores[bundle.first_stage])
        odds, table = tables.weigh(agreed, segment.channel, LAST_STEP)
        segment.evidence = Evidence(
            segment.seconds, fitted.screen_slope * odds + fitted.screen_offset, None, table.name
        )
        if segment.evidence.log_odds >= fitted.screen_threshold:
            self.score(segment)

    def score(self, segment: Segment) -> None:
        if segment.evidence.scores is None:
            self._run(segment, list(self._bundle.detectors))
            odds, table = self._tables.weigh(segment.scores, segment.channel, LAST_STEP)
            segment.evidence = Evidence(segment.seconds, odds, segment.scores, table.name, segment.seconds)

    def _run(self, segment: Segment, names: list[str]) -> None:
        for name in names:
            if name not in segment.scores:
                segment.scores[name] = self._bundle.detectors[name].start()(segment.speech)
                if not math.isfinite(segment.scores[name]):
                    raise ValueError(f"the score of {name} is not a number")
