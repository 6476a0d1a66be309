"""Plays labelled clips through a channel and the daemon's own pipeline, on every core."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import chain
from pathlib import Path

import numpy as np
import soxr

from agent.decide.decision import Decision
from agent.decide.identity import Resemblance, Speakers
from agent.decide.prompts import Prompts
from agent.decide.speech import SpeechFinder
from agent.decide.stopping import StepScores, StoppingRule
from agent.decide.tables import Tables
from agent.detect.bundle import Bundle
from agent.detect.window import STEP_SECONDS, Window
from agent.engine import load_prompts, load_speakers
from agent.errors import InputError
from agent.events.record import Fields
from agent.ingest.recordings import open_recording
from agent.leg import BLOCK_S, Leg, LegInfo
from agent.media.audio import RATE, Audio, Samples
from agent.media.levels import LevelSorter, Talker
from agent.media.ticks import Ticks, joined
from agent.offline import playback
from agent.offline.channels import Route
from agent.offline.cliplist import Clip
from agent.offline.diarization import has_two_voices
from agent.offline.parallel import on_every_core
from agent.offline.scorecache import CachedDetector, ScoreCache
from agent.settings import ModelSettings, Policy

LINE_LEVEL = 0.05
"""Clips enter a simulated channel at −26 dBFS, the nominal level of telephone speech."""
PART_S = 240
"""A longer clip is read, levelled and transmitted in parts, so that memory does not grow with its length."""
VOICE_S = 2.0
"""The speech that is embedded for ISS: about what a first answer has."""
CHECKED_S = 30.0
"""The speech in which a second person is looked for."""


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

    @property
    def clip(self) -> Clip:
        return self.clips[0]

    def audio(self) -> Audio:
        """The whole of a call that has one channel."""
        return joined([_only(self.clip, part) for part in self.parts()])

    def opening(self, seconds: float) -> Samples:
        """The start of the clip at 16 kHz and line level, before any channel."""
        audio = _only(self.clip, next(_parts(self.clip)))
        return at_line_level([replace(audio, samples=audio.samples[: int(seconds * audio.rate)])])[0].samples

    def parts(self) -> Iterator[list[Audio]]:
        """The call's audio in long blocks, each with every channel."""
        if len(self.clips) > 1 or self.seconds:
            yield self._transmitted([self._repeated()], 0)
        elif self.route is None and not (self.gain_db or self.silence_s):
            yield from _parts(self.clip)
        else:
            yield from (self._transmitted(at_line_level(part), n) for n, part in enumerate(_parts(self.clip)))

    def _repeated(self) -> Audio:
        pieces: list[Audio] = []
        for audio in (_only(clip, part) for clip in self.clips for part in _parts(clip)):
            pieces += at_line_level([audio])
            if self.seconds and sum(piece.seconds for piece in pieces) >= self.seconds:
                break
        whole = joined(pieces)
        return replace(whole, samples=np.resize(whole.samples, int((self.seconds or whole.seconds) * RATE)))

    def _transmitted(self, part: list[Audio], index: int) -> list[Audio]:
        gain = min(10 ** (self.gain_db / 20), 0.99 / max(np.abs(each.samples).max() + 1e-9 for each in part))
        silence = int(self.silence_s * RATE) * (index == 0)
        wide = [np.pad((each.samples * gain).astype(np.float32), (silence, 0)) for each in part]
        if self.route is None:
            return [Audio(samples, RATE, part[0].channel) for samples in wide]
        seed = zlib.crc32(f"{self.clip.path.name} {self.route}".encode(errors="replace"))
        return [self.route.transmit(samples, np.random.default_rng(seed + index)) for samples in wide]


def at_line_level(part: list[Audio]) -> list[Audio]:
    """At 16 kHz. All channels get the gain of the loudest, so that an echo stays an echo."""
    wide = [soxr.resample(each.samples, each.rate, RATE) for each in part]
    gain = LINE_LEVEL / (max(samples.std() for samples in wide) + 1e-9)
    return [Audio(samples * gain, RATE, part[0].channel) for samples in wide]


def _parts(clip: Clip) -> Iterator[list[Audio]]:
    """Channels that are all the same count as one."""
    try:
        with open_recording(clip.path) as recording:
            if clip.channel and clip.channel > recording.channels:
                raise InputError(f"there is no channel {clip.channel}")
            cutters = [Ticks(PART_S) for _ in range(1 if clip.channel else recording.channels)]
            twins = None
            for block in chain(recording, [None]):
                if block is None:
                    cut = [list(cutter.flush()) for cutter in cutters]
                else:
                    kept = [block[clip.channel - 1]] if clip.channel else block
                    cut = [list(cutter.feed(audio)) for cutter, audio in zip(cutters, kept, strict=True)]
                for part in zip(*cut, strict=True):
                    if twins is None:
                        twins = all(np.array_equal(other.samples, part[0].samples) for other in part[1:])
                    yield list(part[:1] if twins else part)
    except InputError as error:
        raise InputError(f"{clip.path}: {error}") from None


def _only(clip: Clip, part: list[Audio]) -> Audio:
    if len(part) > 1:
        raise InputError(
            f"{clip.path} has {len(part)} different channels, and one label: choose one with "
            "--audio-channel, or in a column named audio_channel"
        )
    return part[0]


@dataclass(frozen=True, slots=True)
class Result:
    trial: Trial
    steps: list[StepScores]
    """The steps of the first window, whatever was decided on the way. A whole call keeps only the last."""
    events: list[Fields]
    """What the daemon would have sent, in brief. Empty where only the first window was scored."""
    voice: Resemblance | None = None
    two_voices: bool = False

    @property
    def answer(self) -> Fields:
        """The first `commit` or `defer`."""
        return self.events[0]

    def answered(self, tables: Tables, policy: Policy) -> "Result":
        """With the first answer that these tables give for its steps. No audio is needed."""
        rule = StoppingRule(tables, policy)
        for scored in self.steps:
            (rule.step if rule.wants(scored.step) else rule.weigh)(scored)
            if rule.verdict:
                break
        fields = Decision.of(rule.evidence, self.voice, tables, policy).fields()
        return replace(self, events=[{"event": "commit" if rule.verdict else "defer", **fields}])


def main_speech(bundle: Bundle, parts: Iterable[Audio], seconds: float) -> Samples:
    """About so much of the first talker's speech, found just as a leg finds it."""
    finder, ticks = SpeechFinder(bundle, None, LevelSorter()), Ticks(BLOCK_S)
    blocks = chain((block for part in parts for block in ticks.feed(part)), ticks.flush())
    pieces = chain((piece for block in blocks for piece in finder.feed(block, 0)), finder.flush(0))
    found, found_s = [np.zeros(0, np.float32)], 0.0
    for piece in pieces:
        if piece.talker is not Talker.FAINT:
            found.append(piece.samples)
            if (found_s := found_s + piece.seconds) >= seconds:
                break
    return np.concatenate(found)


BRIEF = ("event", "verdict", "reason", "p_spoof", "p_peak", "iss", "iss_scores", "scores", "speech_s")
"""The fields that figures are made from."""


@dataclass(frozen=True)
class Rig:
    """What trials are played against."""

    models: ModelSettings
    policy: Policy = field(default_factory=Policy)
    cache_file: Path | None = None

    def bundle(self) -> Bundle:
        """For what it says of itself. Only the workers need its models."""
        return Bundle(self.models.bundle, warm=False)

    def loaded(self) -> Bundle:
        """This process's own models."""
        return _loaded(self)[0]

    def open(self, tables: Tables, info: LegInfo, prompts: Prompts | None = None) -> Leg:
        bundle, speakers, registered = _loaded(self)
        return Leg(info, bundle, tables, self.policy, speakers, prompts or registered)

    def play(
        self, trials: Sequence[Trial], tables: Tables | None = None, *, count_voices: bool = False
    ) -> list[Result]:
        """Whole calls against these tables. Without any, only each first window is scored."""
        job = partial(self._whole_call, tables) if tables else partial(self._labelled_clip, count_voices)
        return on_every_core(job, trials)

    def _labelled_clip(self, count_voices: bool, trial: Trial) -> Result:
        audio = _only(trial.clip, next(trial.parts()))
        speech = main_speech(self.loaded(), [audio], CHECKED_S if count_voices else STEP_SECONDS[-1])
        two_voices = count_voices and has_two_voices(self.loaded(), speech)
        return replace(self._first_window(trial, audio, speech), two_voices=two_voices)

    def _first_window(self, trial: Trial, audio: Audio, speech: Samples, every_step: bool = True) -> Result:
        bundle, speakers, _ = _loaded(self)
        window = Window(bundle.detectors, bundle.rate)
        steps = [
            StepScores(step, window.scores(), audio.channel) for step in window.feed(speech) if every_step
        ]
        if window.step < 0:
            return Result(trial, [], [])
        opening = window.speech[: int(VOICE_S * bundle.rate)]
        voice = speakers.resemblance(bundle.embed(opening)) if speakers else None
        return Result(trial, steps or [StepScores(window.step, window.scores(), audio.channel)], [], voice)

    def _whole_call(self, tables: Tables, trial: Trial) -> Result:
        """A call of several channels is judged by its most suspicious one."""
        parts = trial.parts()
        first = next(parts)
        legs = playback.play(
            in_blocks(chain([first], parts)), str(trial.clip.path), partial(self.open, tables)
        )
        index = max(range(len(legs)), key=lambda index: _suspicion(legs[index].events[-1]))
        speech = main_speech(self.loaded(), [first[index]], STEP_SECONDS[-1])
        events = [{key: event[key] for key in BRIEF if key in event} for event in legs[index].events]
        return replace(self._first_window(trial, first[index], speech, every_step=False), events=events)


def in_blocks(parts: Iterable[list[Audio]]) -> Iterator[list[Audio]]:
    """In seconds, as a recording is read, so that the channels stay abreast."""
    for part in parts:
        for start in range(0, len(part[0].samples), size := part[0].rate):
            yield [Audio(each.samples[start : start + size], each.rate, each.channel) for each in part]


def _suspicion(end: Fields) -> tuple[bool, bool, bool, float]:
    return (
        end["verdict"] == "spoof",
        end["p_spoof"] is not None,
        end["verdict"] == "deferred",
        end["p_spoof"] or 0,
    )


@cache
def _loaded(rig: Rig) -> tuple[Bundle, Speakers | None, Prompts | None]:
    """Once in each worker."""
    bundle = Bundle(rig.models.bundle, rig.models.provider)
    if rig.cache_file:
        scores = ScoreCache(rig.cache_file)
        for name, detector in bundle.detectors.items():
            bundle.detectors[name] = CachedDetector(detector, bundle.checksums[name], scores)
    return bundle, load_speakers(rig.models, bundle, None, rig.policy), load_prompts(rig.models)
