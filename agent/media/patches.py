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
BINS = round(3500 * SPAN_S)
PATCH_FRAMES = 25
HARMONIC_BINS = slice(round(250 * SPAN_S), round(2500 * SPAN_S))
COMPRESSION = 0.2
"""Powers are raised to this. Unlike a logarithm, it leaves little weight on the noise between sounds."""

_BAND_OF_BIN = np.searchsorted(EDGES_HZ, np.arange(BINS) / SPAN_S, "right") - 1
_BAND_SUMS = np.equal.outer(_BAND_OF_BIN, np.arange(BANDS)).astype(np.float32)


@cache
def _taper(rate: int) -> Samples:
    """Scaled so that powers are the same at every sample rate."""
    taper = np.hanning(round(SPAN_S * rate))
    return np.asarray(taper * np.sqrt(2 / len(taper) / np.sum(taper**2)), np.float32)


def spectrogram(samples: Samples, rate: int, frames: int) -> Samples:
    """[frames, BINS] of power, for the last so many hops. What came before the samples counts as silence."""
    taper = _taper(rate)
    starts = np.round(np.arange(frames) * HOP_S * rate).astype(int)
    needed = starts[-1] + len(taper)
    recent = samples[-needed:]
    if len(recent) < needed:
        recent = np.concatenate([np.zeros(needed - len(recent), np.float32), recent])
    spectra = np.fft.rfft(sliding_window_view(recent, len(taper))[starts] * taper)[:, :BINS]
    return np.asarray(spectra.real**2 + spectra.imag**2, dtype=np.float32)


def in_bands(powers: Samples) -> Samples:
    """A spectrogram as [frames, BANDS]."""
    return powers @ _BAND_SUMS[: powers.shape[1]]


def harmonics(powers: Samples) -> Samples:
    """How a spectrogram's fine structure moves, as a unit vector. It follows the voice's pitch."""
    loudness = powers[:, HARMONIC_BINS] ** COMPRESSION
    ripple = loudness[:, 3:-3] - (loudness[:, :-6] + loudness[:, 6:]) / 2
    flat = (ripple - ripple.mean(axis=0)).ravel()
    return np.asarray(flat / (np.linalg.norm(flat) + 1e-9), dtype=np.float32)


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
