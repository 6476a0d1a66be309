"""Turns a leg's decoded audio into what the models hear: band-limited speech at a set level."""

from functools import cache

import numpy as np
import soxr

from agent.media.audio import Audio, Samples
from agent.media.gate import Gate, Network

Band = tuple[float, float]
"""The lowest and highest frequency kept, in hertz."""

FILTER_S = 0.016
LEVEL = 0.08
"""The root mean square that speech is brought to."""
DOZE_AFTER_S = 1.0
DOZE_S = 0.4
"""After a while without speech, audio is gathered into pieces this long, which cost far less a second."""


@cache
def band_pass(band: Band, rate: int) -> Samples:
    edges, taps = np.array(band)[:, None] * 2 / rate, round(FILTER_S * rate) - 1
    low_passes = np.sinc(edges * (np.arange(taps) - taps // 2)) * np.kaiser(taps, 8)
    low_passes /= low_passes.sum(axis=1, keepdims=True)
    return np.asarray(low_passes[1] - low_passes[0], dtype=np.float32)


class FrontEnd:
    """Resamples, filters and gates one stretch of one leg. The sample rate may change on the way."""

    def __init__(self, gate: Network, band: Band | None, rate: int) -> None:
        """`rate` is that of the speech which comes out."""
        self._gate = Gate(gate, rate)
        self._filter = band_pass(band, rate) if band else np.ones(1, np.float32)
        self._history = np.zeros(len(self._filter) - 1, np.float32)
        self._rate = self._speech_rate = rate
        self._resampler: soxr.ResampleStream | None = None
        self._gathered = np.zeros(0, np.float32)
        self._quiet_s = 0.0

    def feed(self, audio: Audio) -> Samples:
        before = self._gathered[:0]
        if audio.rate != self._rate:
            before, self._rate = self._speech(last=True), audio.rate
            rates = audio.rate, self._speech_rate
            self._resampler = soxr.ResampleStream(*rates, 1) if len(set(rates)) > 1 else None
        self._gathered = np.concatenate([self._gathered, audio.samples])
        if self._quiet_s > DOZE_AFTER_S and len(self._gathered) < DOZE_S * self._rate:
            return before
        speech = np.concatenate([before, self._speech()])
        self._quiet_s = 0.0 if len(speech) else self._quiet_s + audio.seconds
        return speech

    def flush(self) -> Samples:
        """The speech that is still held back when the audio ends."""
        return np.concatenate([self._speech(last=True), self._gate.flush()])

    def whole(self, audio: Audio) -> Samples:
        return np.concatenate([self.feed(audio), self.flush()])

    def _speech(self, last: bool = False) -> Samples:
        samples, self._gathered = self._gathered, self._gathered[:0]
        if self._resampler:
            samples = self._resampler.resample_chunk(samples, last=last)
        if len(samples):
            joined = np.concatenate([self._history, samples])
            self._history = joined[len(samples) :]
            samples = np.convolve(joined, self._filter, "valid").astype(np.float32, copy=False)
        return self._gate.feed(samples)


class Leveller:
    """Scales each new piece by the level of all the speech so far, gliding from the last gain."""

    def __init__(self) -> None:
        self._energy = 0.0
        self._count = 0
        self._gain = 0.0

    def __call__(self, speech: Samples) -> Samples:
        self._energy += float(np.dot(speech, speech))
        self._count += len(speech)
        gain = LEVEL / (np.sqrt(self._energy / self._count) + 1e-7)
        glide = np.minimum(np.arange(len(speech), dtype=np.float32) / 400, 1)
        start, self._gain = self._gain or gain, gain
        return np.asarray(np.clip(speech * (start + (gain - start) * glide), -1, 1), dtype=np.float32)


def levelled(speech: Samples) -> Samples:
    """A whole stretch at once."""
    return Leveller()(speech)
