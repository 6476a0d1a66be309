"""What happens to a voice before it reaches a codec. Both classes get the same, so none of it is a clue."""

import io
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import soundfile
import soxr
from numpy.random import Generator
from scipy import fft, ndimage, signal

from agent.media.audio import Samples

Item = TypeVar("Item")

CORPUS_RATE = 8_000
"""The models hear only the telephone band, so the packed corpus keeps no more."""


def one_of(items: Sequence[Item], rng: Generator) -> Item:
    return items[int(rng.integers(len(items)))]


def rms(samples: Samples) -> float:
    return float(np.sqrt(np.mean(np.square(samples)))) + 1e-9


def at_level(samples: Samples, level: float) -> Samples:
    return np.asarray(samples * (level / rms(samples)), dtype=np.float32)


def decibels(gain_db: float) -> float:
    return float(10 ** (gain_db / 20))


def excerpt(samples: Samples, length: int, rng: Generator) -> Samples:
    """A random stretch, looped if the clip is too short."""
    start = rng.integers(max(len(samples) - length, 0) + 1)
    return np.resize(samples[start : start + length], length)


def retune(samples: Samples, speed: float) -> Samples:
    return np.asarray(soxr.resample(samples, CORPUS_RATE * speed, CORPUS_RATE), dtype=np.float32)


def equalise(samples: Samples, rng: Generator, spread_db: float = 4.0) -> Samples:
    """A random microphone: a bumpy, tilted response with minimum phase."""
    knots = rng.normal(0, spread_db, 9) + np.linspace(-1, 1, 9) * rng.normal(0, spread_db)
    log_gain = np.interp(np.sqrt(np.linspace(0, 1, 129)), np.linspace(0, 1, 9), knots) / 8.686
    cepstrum = fft.irfft(log_gain)
    cepstrum[1:128] *= 2
    cepstrum[129:] = 0
    response = fft.irfft(np.exp(fft.rfft(cepstrum)))[:64]
    return np.convolve(samples, response.astype(np.float32))[: len(samples)]


def line_filter(samples: Samples, rng: Generator) -> Samples:
    edges = rng.uniform(60, 350), rng.uniform(3100, 3950)
    sections = signal.butter(rng.integers(2, 7), edges, "bandpass", fs=CORPUS_RATE, output="sos")
    return np.asarray(signal.sosfilt(sections, samples), dtype=np.float32)


def reverberate(samples: Samples, rng: Generator) -> Samples:
    length = int(rng.uniform(0.1, 0.7) * CORPUS_RATE)
    tail = rng.normal(size=length) * 10 ** (-3 * np.arange(length) / length)
    tail *= rng.random(length) < np.linspace(0.03, rng.uniform(1, 8), length)  # Early echoes are sparse.
    tail[: rng.integers(4, 60)] = 0
    tail *= decibels(rng.uniform(-20, 2)) / (np.linalg.norm(tail) + 1e-9)
    tail[0] = 1
    return np.asarray(signal.fftconvolve(samples, tail.astype(np.float32))[: len(samples)], dtype=np.float32)


def coloured_noise(length: int, rng: Generator) -> Samples:
    white = rng.standard_normal(length, dtype=np.float32)
    tilted = signal.lfilter([1], [1, -rng.uniform(-0.3, 0.98)], white).astype(np.float32)
    return equalise(tilted, rng, 6)


def suppress_noise(samples: Samples, rng: Generator) -> Samples:
    """A handset's noise suppressor, whose warble must not pass for synthesis."""
    size = int(rng.choice([128, 256]))
    spectrum = signal.stft(np.pad(samples, (0, size)), nperseg=size)[2]
    power = ndimage.uniform_filter(np.abs(spectrum) ** 2, (rng.integers(1, 4), rng.integers(1, 5)))
    noise = np.quantile(power, 0.2, axis=1, keepdims=True) * rng.uniform(1.5, 6)
    gain = np.clip(1 - noise / (power + 1e-14), decibels(rng.uniform(-30, -8)), 1)
    return np.asarray(signal.istft(spectrum * gain)[1][: len(samples)], dtype=np.float32)


def squash(samples: Samples, rng: Generator) -> Samples:
    """A compressor, or an overdriven input."""
    if rng.random() < 0.6:
        envelope = ndimage.uniform_filter1d(np.abs(samples), int(rng.integers(200, 2000)))
        return np.asarray(samples * (envelope + 0.1 * rms(samples)) ** -rng.uniform(0.2, 0.7), np.float32)
    limit = rms(samples) * rng.uniform(2, 6)
    return np.clip(samples, -limit, limit) if rng.random() < 0.5 else np.tanh(samples / limit)


def lossy_file(samples: Samples, rng: Generator) -> Samples:
    """A past life as an MP3 file, which many demo pages and audiobooks have had."""
    rate = int(rng.choice([8_000, 16_000, 24_000]))
    wide = soxr.resample(at_level(samples, 0.05), CORPUS_RATE, rate)
    file = io.BytesIO()
    soundfile.write(file, wide, rate, format="MP3", compression_level=rng.uniform(0.3, 0.95))
    file.seek(0)
    return np.asarray(soxr.resample(soundfile.read(file, dtype="float32")[0], rate, CORPUS_RATE), np.float32)


def add_noise(samples: Samples, backgrounds: Sequence[Samples], rng: Generator) -> Samples:
    if backgrounds and rng.random() < 0.45:
        noise = excerpt(one_of(backgrounds, rng), len(samples), rng)
    else:
        noise = coloured_noise(len(samples), rng)
    return samples + at_level(noise, rms(samples) * decibels(-rng.triangular(8, 30, 45)))


def surroundings(samples: Samples, backgrounds: Sequence[Samples], rng: Generator) -> Samples:
    """A random room, microphone and handset, ending at a random telephone level."""
    if rng.random() < 0.2:
        samples = reverberate(samples, rng)
    if rng.random() < 0.4:
        samples = add_noise(samples, backgrounds, rng)
    for chance, effect in ((0.7, equalise), (0.15, suppress_noise), (0.15, squash), (0.35, line_filter)):
        if rng.random() < chance:
            samples = effect(samples, rng)
    level = decibels(rng.triangular(-52, -26, -14))
    return np.clip(at_level(samples, level) * int(rng.choice([-1, 1])), -1, 1)
