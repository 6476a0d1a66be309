"""Builds whole calls out of a list of clips: a late clone, a mono mix, echo, prompts and long calls."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import cycle

import numpy as np

from agent.errors import InputError
from agent.media.audio import RATE, Audio, Channel, Samples
from agent.offline.channels import Route
from agent.offline.cliplist import Clip
from agent.offline.trials import Trial

FAKE_S = 10.0
LONG_S = 600.0
FEWEST_CLIPS = 3
"""A person is a genuine speaker with so many clips. They are repeated, in changing order, to fill a call."""
MOST_CLIPS = 60
MOST_CLIP_S = 30
TURNS = 5
TURN_S = (3.0, 7.0)
PAUSE_S = (0.3, 0.9)
ECHO_DB = (-25.0, -15.0)
ECHO_DELAY_S = (0.04, 0.4)

Voice = tuple[Clip, ...]


class Kind(Enum):
    ALONE = "A fake alone"
    LATE_20 = "10 s of a fake, 20 s into a person's call"
    LATE_120 = "10 s of a fake, 2 minutes into a person's call"
    LATE_600 = "10 s of a fake, 10 minutes into a person's call"
    MIX = "A mono mix of an agent and a fake caller"
    UNDER_ECHO = "A fake caller with the agent's echo"
    ECHO_PAIRED = "A person with a synthetic greeting's echo, both directions known"
    ECHO_ALONE = "A person with a synthetic greeting's echo, one direction known"
    PROMPT = "A person after a registered synthetic greeting"
    HANDOVER = "One person, then another"
    LONG = "A person for 10 minutes"


LATE_S = {Kind.LATE_20: 20.0, Kind.LATE_120: 120.0, Kind.LATE_600: LONG_S}
FAKE_KINDS = (*LATE_S, Kind.MIX, Kind.UNDER_ECHO)
GREETING_KINDS = (Kind.ECHO_PAIRED, Kind.ECHO_ALONE, Kind.PROMPT)


def people(clips: Sequence[Clip]) -> list[Voice]:
    """In a fixed, mixed order."""
    found: dict[tuple[str, str], list[Clip]] = defaultdict(list)
    for clip in clips:
        if clip.speaker and not clip.spoof:
            found[clip.source, clip.speaker].append(clip)
    voices = [tuple(own[:MOST_CLIPS]) for own in found.values() if len(own) >= FEWEST_CLIPS]
    if len(voices) < 2:
        raise InputError(
            f"whole calls need a `speaker` column, and two genuine speakers with {FEWEST_CLIPS} clips each"
        )
    return [voices[index] for index in np.random.default_rng(0).permutation(len(voices))]


def fakes(clips: Sequence[Clip]) -> list[Voice]:
    """One clip each, since lists seldom say whom a fake imitates. In a fixed, mixed order."""
    spoofs = [clip for clip in clips if clip.spoof]
    return [(spoofs[index],) for index in np.random.default_rng(0).permutation(len(spoofs))]


@dataclass(frozen=True)
class ComposedCall:
    kind: Kind
    person: Voice
    other: Voice
    """The fake, the greeting or the second person."""
    route: Route
    seed: int = 0
    long_s: float = LONG_S

    def greeting(self) -> Audio:
        """The other voice's ten seconds, before any channel. They are the same in every kind of call."""
        return Audio(_talk(self.other, FAKE_S, np.random.default_rng(0)), RATE, Channel("L16"))

    def audio(self) -> tuple[list[Audio], float]:
        """The channels, the judged one first, and when the other voice begins."""
        rng = np.random.default_rng(self.seed)
        channels, onset_s = self._channels(rng)
        return [self.route.transmit(samples, rng) for samples in channels], onset_s

    def _channels(self, rng: np.random.Generator) -> tuple[list[Samples], float]:
        def person(seconds: float) -> Samples:
            return _talk(self.person, seconds, rng)

        if self.kind is Kind.LONG:
            return [person(self.long_s)], 0
        if self.kind is Kind.HANDOVER:
            return [_in_turn([person(30), _talk(self.other, 30, rng)], rng)], 30
        other, echo = self.greeting().samples, np.float32(10 ** (rng.uniform(*ECHO_DB) / 20))
        if self.kind is Kind.ALONE:
            return [other], 0
        if self.kind in LATE_S:
            before = _in_turn([person(LATE_S[self.kind])], rng)
            return [_in_turn([np.concatenate([before, other]), person(10)], rng)], len(before) / RATE
        if self.kind in (Kind.MIX, Kind.UNDER_ECHO):
            ends = np.cumsum(rng.uniform(*TURN_S, TURNS) * RATE).astype(int)
            agent = person(ends[-1] / RATE) * (echo if self.kind is Kind.UNDER_ECHO else 1)
            sides = np.split(agent, ends[:-1]), np.split(np.resize(other, ends[-1]), ends[:-1])
            return [_in_turn([turn for both in zip(*sides, strict=True) for turn in both], rng)], ends[
                0
            ] / RATE
        if self.kind is Kind.PROMPT:
            return [_in_turn([other, person(15)], rng)], 0
        near = _in_turn([np.pad(other * echo, (int(rng.uniform(*ECHO_DELAY_S) * RATE), 0)), person(15)], rng)
        far = np.pad(other, (0, len(near) - len(other)))
        return ([near, far] if self.kind is Kind.ECHO_PAIRED else [near]), 0


def compose(
    kind: Kind, persons: Sequence[Voice], others: Sequence[Voice], route: Route
) -> list[ComposedCall]:
    """One call for each of the others."""
    pairs = zip(cycle(persons), others)
    return [ComposedCall(kind, person, other, route, seed) for seed, (person, other) in enumerate(pairs)]


def _talk(voice: Voice, seconds: float, rng: np.random.Generator) -> Samples:
    read: dict[int, Samples] = {}
    pieces, count = [], 0
    while count < seconds * RATE:
        for index in rng.permutation(len(voice)).tolist():
            if index not in read:
                read[index] = Trial((voice[index],), None).opening(MOST_CLIP_S)
            pieces.append(_in_turn([read[index]], rng))
            if (count := count + len(pieces[-1])) >= seconds * RATE:
                break
    return np.concatenate(pieces)[: round(seconds * RATE)]


def _in_turn(turns: list[Samples], rng: np.random.Generator) -> Samples:
    """With a pause after each."""
    return np.concatenate([np.pad(turn, (0, int(rng.uniform(*PAUSE_S) * RATE))) for turn in turns])
