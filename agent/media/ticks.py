"""Recuts audio into tenths of a second, so that nothing downstream depends on packet sizes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from agent.media.audio import Audio


class Ticks:
    def __init__(self) -> None:
        self._rest: Audio | None = None

    def feed(self, audio: Audio) -> Iterator[Audio]:
        samples = audio.samples
        if self._rest is not None and self._rest.rate == audio.rate:
            samples = np.concatenate([self._rest.samples, samples])
        else:
            yield from self.flush()
        size = max(audio.rate // 10, 1)
        whole = len(samples) // size * size
        self._rest = replace(audio, samples=samples[whole:])
        for start in range(0, whole, size):
            yield replace(audio, samples=samples[start : start + size])

    def flush(self) -> Iterator[Audio]:
        rest, self._rest = self._rest, None
        if rest is not None and len(rest.samples):
            yield rest
