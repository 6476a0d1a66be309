"""Plays labelled clips through a channel and the daemon's own pipeline, on every core."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import soxr

from agent.decide.examination import Look
from agent.decide.identity import Identity, Voice
from agent.decide.policy import Policy
from agent.decide.tables import Tables
from agent.detect.bundle import Bundle
from agent.detect.window import LAST_STEP, Windows
from agent.engine import ModelSettings, load_identity
from agent.errors import InputError
from agent.ingest.recordings import read_recording
from agent.leg import Event, Leg, LegInfo
from agent.media.audio import RATE, Audio
from agent.media.ticks import Ticks
from agent.offline.channels import Route
from agent.offline.cliplist import Clip
from agent.offline.parallel import on_every_core
from agent.offline.scorecache import CachedDetector, ScoreCache

LINE_LEVEL = 0.05
"""Clips enter a simulated channel at −26 dBFS, the nominal level of telephone speech."""


@dataclass(frozen=True)
class Trial:
    """One call: a clip, or several of one speaker joined."""

    clips: tuple[Clip, ...]
    route: Route | None
    """None leaves the audio as it was recorded."""
    seconds: float | None = None
    """Repeat or cut the audio to this length."""
    gain_db: float = 0.0
    silence_s: float = 0.0
    first_answer: bool = False
    """Hang up once there is a `commit` or `defer`."""

    @property
    def clip(self) -> Clip:
        return self.clips[0]

    def audio(self) -> Audio:
        parts = [_mono(clip.path) for clip in self.clips]
        if self.route is None and len(parts) == 1 and not (self.seconds or self.gain_db or self.silence_s):
            return parts[0]
        wide = [soxr.resample(part.samples, part.rate, RATE) for part in parts]
        samples = np.concatenate([part * (LINE_LEVEL / (part.std() + 1e-9)) for part in wide])
        gain = min(10 ** (self.gain_db / 20), 0.99 / (np.abs(samples).max() + 1e-9))
        samples = np.resize(samples * gain, int(self.seconds * RATE) if self.seconds else len(samples))
        samples = np.pad(samples.astype(np.float32), (int(self.silence_s * RATE), 0))
        if self.route is None:
            return Audio(samples, RATE, parts[0].channel)
        seed = zlib.crc32(f"{self.clip.path.name} {self.route}".encode(errors="replace"))
        return self.route.transmit(samples, np.random.default_rng(seed))


@dataclass(frozen=True)
class Result:
    trial: Trial
    looks: list[Look]
    """Every step of the first window, whatever was decided on the way."""
    events: list[Event]
    """What the daemon would have sent. Empty where no tables were given."""
    voice: Voice | None = None

    @property
    def answer(self) -> Event:
        """The first `commit` or `defer`."""
        return self.events[0]


def _mono(path: Path) -> Audio:
    try:
        channels = read_recording(path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if any(not np.array_equal(other.samples, channels[0].samples) for other in channels[1:]):
        raise InputError(f"{path} has {len(channels)} different channels, and one label: split it")
    return channels[0]


def first_window(bundle: Bundle, audio: Audio) -> list[Look]:
    front_end, windows, ticks = bundle.front_end(), Windows(bundle.detectors), Ticks()
    looks = []
    for tick in (*ticks.feed(audio), *ticks.flush(), None):
        for window in windows.feed(front_end.feed(tick) if tick else front_end.flush()):
            looks.append(Look(window.step, window.scores(), audio.channel))
            if window.step == LAST_STEP:
                return looks
    return looks


@dataclass(frozen=True)
class Rig:
    """What trials are played against."""

    models: ModelSettings
    policy: Policy = field(default_factory=Policy)
    cache_file: Path | None = None

    def bundle(self) -> Bundle:
        """For what it says of itself. Only the workers need its models."""
        return Bundle(self.models.bundle, warm=False)

    def open(self, path: Path, codec: str, tables: Tables) -> Leg:
        bundle, identity = _loaded(self)
        return Leg(LegInfo("1", str(path), codec), bundle, tables, self.policy, identity)

    def play(self, trials: Sequence[Trial], tables: Tables | None = None) -> list[Result]:
        return on_every_core(partial(self._play, tables), trials)

    def _play(self, tables: Tables | None, trial: Trial) -> Result:
        audio = trial.audio()
        looks = first_window(_loaded(self)[0], audio)
        if tables is None:
            return Result(trial, looks, [])
        leg, events = self.open(trial.clip.path, audio.channel.codec, tables), []
        for start in range(0, len(audio.samples), size := audio.rate // 10):
            events += leg.feed(replace(audio, samples=audio.samples[start : start + size]))
            if events and trial.first_answer:
                break
        return Result(trial, looks, events + leg.end(), leg.voice)


@cache
def _loaded(rig: Rig) -> tuple[Bundle, Identity | None]:
    """Once in each worker."""
    bundle, scores = Bundle(rig.models.bundle, rig.models.provider), ScoreCache(rig.cache_file)
    for name, detector in bundle.detectors.items():
        bundle.detectors[name] = CachedDetector(detector, bundle.checksums[name], scores)
    return bundle, load_identity(rig.models, bundle, rig.policy)
