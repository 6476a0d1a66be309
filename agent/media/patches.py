"""Recognises the same sound after codecs, noise and a change of level, by half seconds of its spectrogram."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from agent.media.audio import Samples

HOP_S = 0.02
SPAN_S = 0.064
BANDS = 24
EDGES_HZ = np.geomspace(300 + 700, 3400 + 700, BANDS + 1) - 700
"""Mel bands across the telephone band."""
PATCH_FRAMES = 25
COMPRESSION = 0.2
"""Powers are raised to this. Unlike a logarithm, it leaves little weight on the noise between sounds."""


@cache
def _analysis(rate: int) -> tuple[Samples, Samples]:
    """The taper, and the matrix that sums a power spectrum into bands."""
    taper = np.hanning(round(SPAN_S * rate))
    band = np.searchsorted(EDGES_HZ, np.fft.rfftfreq(len(taper), 1 / rate), "right") - 1
    sums = (band[:, None] == np.arange(BANDS)) * 2 / len(taper) / np.sum(taper**2)
    return taper.astype(np.float32), sums.astype(np.float32)


def band_powers(samples: Samples, rate: int, frames: int) -> Samples:
    """[frames, BANDS], for the last so many hops of the samples. What came before them counts as silence."""
    taper, sums = _analysis(rate)
    starts = np.round(np.arange(frames) * HOP_S * rate).astype(int)
    needed = starts[-1] + len(taper)
    recent = samples[-needed:]
    if len(recent) < needed:
        recent = np.concatenate([np.zeros(needed - len(recent), np.float32), recent])
    spectra = np.fft.rfft(sliding_window_view(recent, len(taper))[starts] * taper)
    return np.asarray((spectra.real**2 + spectra.imag**2) @ sums, dtype=np.float32)


def patches(powers: Samples) -> Samples:
    """A view of every run of `PATCH_FRAMES` frames, as [patch, BANDS, frame]."""
    return sliding_window_view(powers, PATCH_FRAMES, axis=0)


def shapes(powers: Samples) -> Samples:
    """Each patch as a unit vector, without its level and steady spectrum. Dot products are correlations."""
    loudness = powers**COMPRESSION
    flat = (loudness - loudness.mean(axis=2, keepdims=True)).reshape(len(powers), BANDS * PATCH_FRAMES)
    return np.asarray(flat / (np.linalg.norm(flat, axis=1, keepdims=True) + 1e-9), dtype=np.float32)


def unexplained(heard: Samples, source: Samples) -> float:
    """The share of one patch's energy that no filtering of the other could give, such as a second voice's."""
    explained = np.sqrt(heard * source).sum(axis=1) ** 2 / (source.sum(axis=1) + 1e-20)
    return float(1 - explained.sum() / (heard.sum() + 1e-20))


def distinctive(powers: Samples) -> np.typing.NDArray[np.bool_]:
    """Whether sound fills enough of each patch. Any two beginnings or ends of a word look alike."""
    frames = powers.sum(axis=1)
    filled = frames > np.maximum(frames.max(axis=1, keepdims=True) / 300, 1e-8)
    return np.asarray(filled.mean(axis=1) >= 0.6)
