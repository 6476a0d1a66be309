"""The two kinds of detector. Both give the raw log-odds that a growing prefix of speech is synthetic."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import soxr

from agent.detect.runtime import Model
from agent.media.audio import RATE, Samples

Scorer = Callable[[Samples], float]
"""Call it with ever longer prefixes of the same speech."""


class Detector(Protocol):
    def start(self) -> Scorer: ...


class SharedEncoder:
    """An encoder without state that serves several heads. Each thread remembers its latest blocks' frames."""

    REMEMBERED = 16

    def __init__(self, model: Model) -> None:
        self._model = model
        self._own = threading.local()

    def zero_state(self) -> list[Samples]:
        return []

    def __call__(self, *inputs: Samples) -> list[Samples]:
        recent: dict[bytes, list[Samples]] = vars(self._own).setdefault("recent", {})
        if (key := inputs[0].tobytes()) not in recent:
            if len(recent) == self.REMEMBERED:
                del recent[next(iter(recent))]
            recent[key] = self._model(*inputs)
        return recent[key]


@dataclass(frozen=True)
class StreamingDetector:
    """Encodes each block of speech once, keeps the frames, and reruns only the head."""

    encoder: Model | SharedEncoder
    head: Model
    block: int
    overlap: int
    warmup_frames: int = 0
    fill_frames: int = 0

    def start(self) -> Scorer:
        state = self.encoder.zero_state()
        encoded: list[Samples] = []
        latest = 0.0  # No frames yet is no evidence either way.

        def score(speech: Samples) -> float:
            nonlocal state, latest
            starts = range(len(encoded) * self.block, len(speech) - self.block - self.overlap + 1, self.block)
            for start in starts:
                frames, *state = self.encoder(speech[None, start : start + self.block + self.overlap], *state)
                encoded.append(frames[0])
            if starts and len(frames := np.concatenate(encoded)[self.warmup_frames :]):
                filled = np.resize(frames, (1, max(len(frames), self.fill_frames), *frames.shape[1:]))
                latest = self.head(filled)[0].item()
            return latest

        return score


@dataclass(frozen=True)
class WindowDetector:
    """Runs a waveform-to-score model on the whole prefix, repeated to fill the model's window."""

    model: Model
    window: int | None = None
    """Samples that the model takes. Without it, the model gets the prefix as it is."""
    spoof_output: int | None = 0
    bonafide_output: int | None = None
    """The score is the first output's value at `spoof_output`, less that at `bonafide_output`."""
    rate_hz: int = RATE
    speech_rate: int = RATE
    """The model takes `rate_hz`, and the speech comes at the bundle's rate."""

    def start(self) -> Scorer:
        return self.score

    def score(self, speech: Samples) -> float:
        if self.rate_hz != self.speech_rate:
            speech = soxr.resample(speech, self.speech_rate, self.rate_hz)
        values = self.model(np.resize(speech, (1, self.window or len(speech))))[0].ravel()
        spoof, bonafide = (0 if i is None else values[i] for i in (self.spoof_output, self.bonafide_output))
        return float(spoof - bonafide)
