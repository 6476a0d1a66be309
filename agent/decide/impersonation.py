"""Notices that somebody may be posing as an enrolled person."""

from collections.abc import Iterator, Mapping
from typing import Any

from agent.decide.decision import p_spoof
from agent.decide.identity import Speakers
from agent.decide.monitoring import Monitoring
from agent.decide.tables import probability
from agent.decide.voices import Voice

BASELINE_AFTER_S = 6.0
WRONG_VOICE_AFTER_S = 12.0
FEWEST_S = 2.5
"""The speech that each reason needs during the call, and that either needs at its end."""
LOOSE_LIKENESS = 2.0
"""A voice that is only loosely like the person's may be a stranger's, so its floor is this much higher."""


class Impersonations:
    """For one leg."""

    def __init__(self, speakers: Speakers, fitted: Monitoring, details: Mapping[str, str]) -> None:
        self._speakers, self._fitted = speakers, fitted
        direction = details.get("direction")
        self._owners = [] if direction == "callee" else speakers.enrolled.owners(details.get("caller", ""))
        self._mixed = direction is None
        """Then the first voice may be the called party's, and the caller may be yet to speak."""
        self._reported: set[tuple[str, str]] = set()

    def review(self, voices: list[Voice], *, final: bool) -> Iterator[dict[str, Any]]:
        """The fields of each event that is due."""
        for reason, name, similarity, voice in (
            *self._clones(voices, final),
            *self._strangers(voices, final),
        ):
            if (reason, name) not in self._reported:
                self._reported.add((reason, name))
                baseline = self._speakers.baselines.get(name)
                yield {
                    "reason": reason,
                    "sounds_like": name,
                    "similarity": round(similarity, 3),
                    "p_spoof": p_spoof(voice.accusation or voice.evidence),
                    "baseline": None if baseline is None else round(probability(baseline), 5),
                    "voice": voice.number,
                }

    def _clones(self, voices: list[Voice], final: bool) -> Iterator[tuple[str, str, float, Voice]]:
        for voice in voices:
            if not (voice.resemblance and voice.resemblance.may_imitate):
                continue
            name, similarity = voice.resemblance.may_imitate
            floor = self._fitted.baseline_floor + LOOSE_LIKENESS * (not voice.resemblance.sounds_like)
            baseline = self._speakers.baselines.get(name)
            if voice.accusation:
                yield "synthetic", name, similarity, voice
            elif (
                baseline is not None
                and voice.evidence.seconds >= (FEWEST_S if final else BASELINE_AFTER_S)
                and voice.evidence.log_odds >= max(baseline + self._fitted.baseline_rise, floor)
            ):
                yield "above_baseline", name, similarity, voice

    def _strangers(self, voices: list[Voice], final: bool) -> Iterator[tuple[str, str, float, Voice]]:
        if not (self._owners and voices) or (self._mixed and not final):
            return
        if max(voice.evidence.seconds for voice in voices) < (FEWEST_S if final else WRONG_VOICE_AFTER_S):
            return
        enrolled = self._speakers.enrolled
        pairs = [
            (float(enrolled.similarities(voice.embedding)[enrolled.names.index(name)]), name, voice)
            for voice in voices
            for name in self._owners
        ]
        similarity, name, nearest = max(pairs, key=lambda pair: pair[0])
        if similarity < self._fitted.same_voice:
            yield "wrong_voice", name, similarity, nearest
