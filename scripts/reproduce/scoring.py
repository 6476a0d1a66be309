"""Scores clips as the papers do: with no speech gate.

Only the project's own models get their band limit and levelling, since they never heard audio without.
"""

import zlib
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import soxr

from agent.detect.bundle import Bundle
from agent.detect.window import STEP_ENDS
from agent.errors import InputError
from agent.media.audio import RATE, Samples
from agent.media.frontend import band_pass, levelled
from agent.offline.channels import Route
from agent.offline.cliplist import Clip
from agent.offline.scorecache import CachedDetector, ScoreCache
from agent.offline.trials import Trial

CLEAN = Route.parse("clean")

loaded = cache(Bundle)
_remembered = cache(ScoreCache)


def seeded(clip: Clip, purpose: str) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(f"{clip.path.name} {purpose}".encode(errors="replace")))


def heard(clip: Clip, route: Route, change: Callable[[Samples], Samples] = np.asarray) -> Samples:
    """The clip after a change and a channel, at 16 kHz. The same packets are lost each time."""
    audio = Trial((clip,), None).audio()
    audio = route.transmit(change(soxr.resample(audio.samples, audio.rate, RATE)), seeded(clip, str(route)))
    return np.asarray(soxr.resample(audio.samples, audio.rate, RATE))


def sample(clips: Sequence[Clip], count: int | None) -> list[Clip]:
    """Half of each class, or all the clips. A larger sample holds the smaller ones, so scores are reused."""
    if count is None:
        return list(clips)
    shuffled = sorted(clips, key=lambda clip: zlib.crc32(clip.path.name.encode(errors="replace")))
    classes = [[clip for clip in shuffled if clip.spoof == spoof] for spoof in (False, True)]
    return [clip for members in classes for clip in members[: count // 2]]


@dataclass(frozen=True)
class Judge:
    """One detector of a bundle."""

    bundle: Path
    name: str
    cache_file: Path | None = None

    def scores(self, samples: Samples, ends: Sequence[int] = STEP_ENDS) -> list[float]:
        """Log-odds of spoof for each prefix, as far as the first that holds the whole clip."""
        bundle = loaded(self.bundle)
        if self.name not in bundle.detectors:
            raise InputError(f"{self.bundle} has no detector {self.name}, only {', '.join(bundle.detectors)}")
        detector, checksum = bundle.detectors[self.name], bundle.checksums[self.name]
        score = CachedDetector(detector, checksum, _remembered(self.cache_file)).start()
        speech = soxr.resample(samples, RATE, bundle.rate)
        if bundle.band:
            speech = levelled(np.convolve(speech, band_pass(bundle.band, bundle.rate), "same"))
        return [
            score(speech[: end * bundle.rate // RATE]) for end in ends[: bisect_left(ends, len(samples)) + 1]
        ]

    def whole(self, samples: Samples) -> float:
        return self.scores(samples, STEP_ENDS[-1:])[0]
