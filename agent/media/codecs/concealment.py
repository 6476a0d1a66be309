"""Loss concealment for codecs that have none of their own, after ITU-T G.711 Appendix I.

The last pitch period is repeated, then the last two, then three. The sound fades from 10 ms on and is gone at
60 ms. Unlike the appendix, this works at any sample rate and delays nothing.
"""

from abc import abstractmethod
from collections import deque

import numpy as np

from agent.media.audio import Samples
from agent.media.codecs.base import Decoded, Decoder, Pcm

SHORTEST_PERIOD_S = 0.005
LONGEST_PERIOD_S = 0.015
MATCH_S = 0.02
HISTORY_S = 0.05
STAGE_S = 0.01
SILENT_AFTER_S = 0.06
RECOVERY_S = 0.004


class WaveformDecoder(Decoder):
    """A decoder whose losses are filled from its own output. While nothing is lost, that costs nothing."""

    def __init__(self, rate: int) -> None:
        self.rate = rate
        self._recent: deque[Pcm] = deque(maxlen=10)  # Enough history even from 5 ms packets.
        self._filler: Samples | None = None  # What is left to play in the present gap.

    @abstractmethod
    def _expand(self, payload: bytes) -> Pcm:
        """Decode into a new, writable array."""

    def decode(self, payload: bytes) -> Decoded:
        pcm = self._expand(payload)
        if self._filler is not None:
            overlap = min(len(pcm), round(RECOVERY_S * self.rate))
            pcm[:overlap] = _crossfade(self._play(overlap), pcm[:overlap].astype(np.float32))
            self._filler = None
        self._recent.append(pcm)
        return Decoded(pcm, 8 * len(payload))

    def conceal(self, samples: int) -> Pcm:
        pcm = self._play(samples).astype(np.int16)
        self._recent.append(pcm)
        return pcm

    def _play(self, samples: int) -> Samples:
        if self._filler is None:
            size = round(HISTORY_S * self.rate)
            history = np.concatenate([np.zeros(size, np.int16), *self._recent])[-size:]
            self._filler = _continuation(history.astype(np.float32), self.rate)
        played = np.zeros(samples, np.float32)
        played[: len(self._filler)] = self._filler[:samples]
        self._filler = self._filler[samples:]
        return played


def _continuation(history: Samples, rate: int) -> Samples:
    period = _pitch_period(history, rate)
    overlap, stage, length = period // 4, round(STAGE_S * rate), round(SILENT_AFTER_S * rate)
    step = history[-1] - history[-period - 1]  # Spread over the overlap, it makes no click.
    time = np.arange(length)
    sound = np.zeros(length, np.float32)
    for periods in (1, 2, 3):
        cycle = history[-periods * period :].copy()
        cycle[-overlap:] = _crossfade(cycle[-overlap:], history[-periods * period - overlap :][:overlap])
        start = (periods - 1) * stage
        repeated = cycle[time[start:] % len(cycle)]
        before = sound[start : start + overlap] if start else repeated[:overlap] + step
        repeated[:overlap] = _crossfade(before, repeated[:overlap])
        sound[start:] = repeated
    sound[stage:] *= np.linspace(1, 0, length - stage, dtype=np.float32)
    return sound.clip(-32768, 32767)


def _pitch_period(history: Samples, rate: int) -> int:
    match, shortest, longest = (round(s * rate) for s in (MATCH_S, SHORTEST_PERIOD_S, LONGEST_PERIOD_S))
    earlier = history[-match - longest : -shortest]
    energy = np.correlate(earlier * earlier, np.ones(match, np.float32))
    return longest - int(np.argmax(np.correlate(earlier, history[-match:]) / np.sqrt(energy + 1)))


def _crossfade(old: Samples, new: Samples) -> Samples:
    weight = np.arange(1, len(old) + 1, dtype=np.float32) / np.float32(len(old) + 1)
    mixed: Samples = old + (new - old) * weight
    return mixed
