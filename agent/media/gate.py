"""The speech gate: keeps speech, and drops silence, tones, noise and music."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from agent.media.audio import Samples

FRAMES_PER_S = 50
SPAN_S = 0.032
BINS = slice(4, 116)
"""125 to 3,600 Hz, which every telephone codec carries."""
FEATURES = BINS.stop - BINS.start + 1
STATE = 96
LOOKAHEAD = 10
"""The network judges each frame once it has heard this many more."""
FLOOR_DB = -76.0
RANGE_DB = 38.0
"""Frames below the floor, or this far below the recent peak, are all the same silence."""
PEAK_DECAY_DB = 0.1
SURE = 4.5
"""A run of likely speech passes only once its log-odds reach this. Voice-like instruments fall short."""
MOST_UNSURE = 50
"""Frames that are kept while waiting for that."""
SUSTAINED = 1.0
"""It also passes while the last second's log-odds average this, as those of speech over music do."""
UNLIKELY = -2.0
"""No frame counts for less in that average."""

Network = Callable[[Samples, Samples], Sequence[Samples]]
"""Takes [frames, FEATURES] and a state, and gives each frame's log-odds of speech and the next state."""


@cache
def taper(rate: int) -> Samples:
    window = np.hanning(round(SPAN_S * rate))
    return np.asarray(window * np.sqrt(2 / len(window) / np.sum(window**2)), np.float32)


def band_powers(audio: Samples, rate: int) -> Samples:
    """[frames, bins], scaled so that a row sums to the frame's mean square within the band."""
    window, hop, size = taper(rate), rate // FRAMES_PER_S, audio.itemsize
    shape = (len(audio) - len(window)) // hop + 1, len(window)
    frames: Samples = np.ndarray(shape, audio.dtype, audio, strides=(hop * size, size))
    spectrum = np.fft.rfft(frames * window)[:, BINS]
    return np.asarray(spectrum.real**2 + spectrum.imag**2, dtype=np.float32)


def features(powers: Samples, peak_db: float = FLOOR_DB) -> tuple[Samples, float]:
    """Each frame's spectral shape and its level below the recent peak, so that gain changes nothing."""
    total = powers.sum(axis=1) + 1e-12
    level_db = 10 * np.log10(total)
    decay = PEAK_DECAY_DB * np.arange(1, len(powers) + 1)
    peaks_db = np.maximum(np.maximum.accumulate(level_db + decay), peak_db) - decay
    shape = np.log10(powers / total[:, None] + 1e-5) / 2 + 1.5
    rows = np.column_stack([shape, (level_db - peaks_db) / 12 + 2])
    rows[level_db < np.maximum(peaks_db - RANGE_DB, FLOOR_DB)] = -2
    return rows.astype(np.float32), float(peaks_db[-1])


class Gate:
    """One leg's gate. Audio comes out `LOOKAHEAD` frames after it goes in."""

    def __init__(self, network: Network, rate: int) -> None:
        self._network = network
        self._rate, self._hop = rate, rate // FRAMES_PER_S
        self._state = np.zeros(STATE, np.float32)
        self._peak_db = FLOOR_DB
        self._waiting = np.zeros(LOOKAHEAD * self._hop, np.float32)
        self._heard = False
        self._unsure: deque[Samples] = deque(maxlen=MOST_UNSURE)
        self._open = False
        self._recent = UNLIKELY

    def feed(self, audio: Samples) -> Samples:
        waiting, hop = np.concatenate([self._waiting, audio]), self._hop
        count = len(waiting) // hop - LOOKAHEAD
        judged, self._waiting = waiting[: count * hop], waiting[count * hop :]
        if count == 0:
            return judged
        powers = band_powers(waiting[(LOOKAHEAD + 1) * hop - len(taper(self._rate)) :], self._rate)
        if not self._heard:  # Silence before the first sound must leave no trace in the state.
            audible = np.flatnonzero(powers.sum(axis=1) >= 10 ** (FLOOR_DB / 10))
            if len(audible) == 0:
                return judged[:0]
            self._heard, powers, judged = True, powers[audible[0] :], judged[audible[0] * hop :]
        rows, self._peak_db = features(powers, self._peak_db)
        odds, self._state = self._network(rows, self._state)
        speech = [judged[:0]]
        for frame, chance in zip(judged.reshape(-1, hop), odds.tolist(), strict=True):
            self._recent += (min(max(chance, UNLIKELY), SURE) - self._recent) / FRAMES_PER_S
            self._open = chance > (0 if self._open or self._recent > SUSTAINED else SURE)
            self._unsure.append(frame)
            if self._open:
                speech += self._unsure
            if self._open or chance <= 0:
                self._unsure.clear()
        return np.concatenate(speech)

    def flush(self) -> Samples:
        return self.feed(np.zeros((LOOKAHEAD + 1) * self._hop, np.float32))
