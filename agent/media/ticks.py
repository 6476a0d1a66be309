"""Recuts audio into blocks of a set length, so that nothing downstream depends on packet sizes."""

from collections.abc import Iterator

import numpy as np

from agent.media.audio import Audio

TICK_S = 0.1


class Ticks:
    def __init__(self, seconds: float = TICK_S) -> None:
        self.seconds = seconds
        """The length of the next block. It may be changed between blocks."""
        self._waiting: list[Audio] = []
        self._count = 0

    def feed(self, audio: Audio) -> Iterator[Audio]:
        if self._waiting and self._waiting[0].rate != audio.rate:
            yield from self.flush()
        self._waiting.append(audio)
        self._count += len(audio.samples)
        while self._count >= (size := max(round(audio.rate * self.seconds), 1)):
            samples = joined(self._waiting).samples
            self._count -= size
            self._waiting = [Audio(samples[size:], audio.rate, audio.channel)] if self._count else []
            yield Audio(samples[:size], audio.rate, audio.channel)

    def flush(self) -> Iterator[Audio]:
        waiting, count, self._waiting, self._count = self._waiting, self._count, [], 0
        if count:
            yield joined(waiting)


def joined(pieces: list[Audio]) -> Audio:
    """Pieces of one sample rate, with the channel of the last."""
    last = pieces[-1]
    if len(pieces) == 1:
        return last
    return Audio(np.concatenate([piece.samples for piece in pieces]), last.rate, last.channel)
