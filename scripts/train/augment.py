"""What happens to a voice before it reaches a codec. Both classes get the same, so none of it is a clue."""

import io
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np
import soundfile
import soxr
from numpy.random import Generator
from scipy import fft, ndimage, signal

from agent.media.audio import NARROW_RATE, Samples

Item = TypeVar("Item")

CORPUS_RATE = NARROW_RATE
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


@cache
def band_filter(order: int, low_hz: int, high_hz: int) -> Samples:
    return np.asarray(signal.butter(order, (low_hz, high_hz), "bandpass", fs=CORPUS_RATE, output="sos"))


def line_filter(samples: Samples, rng: Generator) -> Samples:
    sections = band_filter(rng.integers(2, 7), 30 * rng.integers(2, 12), 50 * rng.integers(62, 80))
    return np.asarray(signal.sosfilt(sections, samples), dtype=np.float32)


def reverberate(samples: Samples, echoes_db: float, rng: Generator) -> Samples:
    """`echoes_db` is the level of the room's echoes against the direct sound."""
    length = int(rng.uniform(0.1, 0.7) * CORPUS_RATE)
    tail = rng.normal(size=length) * 10 ** (-3 * np.arange(length) / length)
    tail *= rng.random(length) < np.linspace(0.03, rng.uniform(1, 8), length)  # Early echoes are sparse.
    tail[: rng.integers(4, 60)] = 0
    tail *= decibels(echoes_db) / (np.linalg.norm(tail) + 1e-9)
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


def loudspeaker(samples: Samples, rng: Generator) -> Samples:
    """A small one: it has no bass, resonates, and distorts."""
    sections = band_filter(rng.integers(2, 5), 50 * rng.integers(2, 12), 100 * rng.integers(32, 40))
    driven = at_level(equalise(signal.sosfilt(sections, samples), rng, 5), rng.uniform(0.05, 0.5))
    return np.asarray(np.tanh(driven + rng.uniform(0, 0.15) * driven**2), dtype=np.float32)


def mask_noise(clean: Samples, noise: Samples, rng: Generator) -> Samples:
    """What a neural suppressor aims at, the ideal mask of the noisy spectrum, with a network's errors."""
    size = int(rng.choice([160, 256, 320]))
    voice, rest = signal.stft(np.pad([clean, noise], ((0, 0), (0, size))), nperseg=size)[2]
    blur = rng.integers(1, 6), rng.integers(1, 3)
    wanted, unwanted = (ndimage.uniform_filter(np.abs(part) ** 2, blur).clip(1e-14) for part in (voice, rest))
    wanted *= np.exp(ndimage.uniform_filter(rng.normal(0, rng.uniform(0, 5), wanted.shape), (5, 3)))
    gain = (wanted / (wanted + unwanted)) ** rng.uniform(0.5, 1.5)
    masked = (voice + rest * rng.uniform(0.3, 1)) * gain  # The better networks also mend the phase.
    return np.asarray(signal.istft(masked)[1][: len(clean)], dtype=np.float32)


class Backgrounds(NamedTuple):
    sounds: Sequence[Samples]
    """Music and noise."""
    voices: Sequence[Samples]
    """Real people, for babble."""

    def draw(self, length: int, rng: Generator) -> Samples:
        kind = rng.random()
        if self.voices and kind < 0.4:
            talkers = [excerpt(one_of(self.voices, rng), length, rng) for _ in range(rng.integers(3, 9))]
            return np.asarray(sum(at_level(talker, 1) for talker in talkers))
        if self.sounds and kind < 0.7:
            return excerpt(one_of(self.sounds, rng), length, rng)
        return coloured_noise(length, rng)


class Scene(NamedTuple):
    """A voice in its surroundings, and how much of each kind of damage it took, from 0 to about 1."""

    samples: Samples
    noise: float
    room: float


def surroundings(samples: Samples, backgrounds: Backgrounds, rng: Generator) -> Scene:
    """A random room, microphone and handset, ending at a random telephone level."""
    noisiness = room = 0.0
    if (place := rng.random()) < 0.25:
        played = place < 0.15
        echoes_db = rng.uniform(-12, 3) if played else rng.uniform(-22, 0)
        samples = reverberate(loudspeaker(samples, rng) if played else samples, echoes_db, rng)
        room = (echoes_db + 22) / 22
    if (treatment := rng.random()) < 0.46:
        masked = treatment < 0.1
        below_db = rng.uniform(0, 22) if masked else rng.triangular(6, 18, 45)
        noise = at_level(backgrounds.draw(len(samples), rng), rms(samples) * decibels(-below_db))
        samples = mask_noise(samples, noise, rng) if masked else samples + noise
        noisiness = 0.0 if masked else max(38 - below_db, 0) / 28
    for chance, effect in ((0.65, equalise), (0.08, suppress_noise), (0.12, squash), (0.3, line_filter)):
        if rng.random() < chance:
            samples = effect(samples, rng)
    level = decibels(rng.triangular(-54, -26, -8))
    return Scene(np.clip(at_level(samples, level) * int(rng.choice([-1, 1])), -1, 1), noisiness, room)
