"""Made-up sounds that a phone line carries besides speech."""

import numpy as np
from numpy.random import Generator

from agent.media.audio import Samples
from scripts.train.augment import CORPUS_RATE, coloured_noise

PROGRESS_HZ = ((440, 480), (400, 450), (425,), (350, 440), (480, 620), (400,), (1100,), (2100,), (1000,))
DTMF_HZ = ((697, 770, 852, 941), (1209, 1336, 1477, 1633))


def _partials(hertz: list[float], gains: list[float], length: int, rng: Generator) -> Samples:
    turns = np.outer(hertz, np.arange(length) / CORPUS_RATE) + rng.random((len(hertz), 1))
    audible = np.array(gains) * (np.array(hertz) < CORPUS_RATE / 2)
    return np.asarray(audible @ np.sin((2 * np.pi * (turns % 1)).astype(np.float32)), dtype=np.float32)


def tones(length: int, rng: Generator) -> Samples:
    """Ringback, busy, fax and answer tones, key presses and beeps, in any cadence."""
    kind = rng.integers(3)
    on, off = (int(np.exp(rng.uniform(np.log(0.04), np.log(top))) * CORPUS_RATE) for top in (3, 2))
    steady = PROGRESS_HZ[rng.integers(len(PROGRESS_HZ))]
    sound = np.zeros(length, np.float32)
    for start in range(0, length, on + off):
        keys, beep = [rng.choice(row) for row in DTMF_HZ], rng.uniform(200, 3400, rng.integers(1, 4))
        hertz = [float(value) for value in (steady, keys, list(beep))[kind]]
        sound[start : start + on] = _partials(hertz, [1] * len(hertz), min(on, length - start), rng)
    return sound


def hum(length: int, rng: Generator) -> Samples:
    """Mains hum, or the buzz of a motor."""
    base, count = rng.choice([50, 60, 100, 120, 217, rng.uniform(70, 400)]), rng.integers(2, 40)
    orders = np.arange(1, count, rng.integers(1, 3))
    gains = orders ** -rng.uniform(0, 2) * rng.uniform(0.3, 1, len(orders))
    return _partials(list(base * orders), list(gains), length, rng)


def modem(length: int, rng: Generator) -> Samples:
    """Frequency- or phase-shift keying, as a fax sends, or a sweep or siren."""
    symbol, time = int(CORPUS_RATE / rng.choice([45, 300, 1200, 2400])), np.arange(length) / CORPUS_RATE
    symbols = np.repeat(rng.integers(4, size=length // symbol + 1), symbol)[:length]
    wobble = np.sin(2 * np.pi * time * np.exp(rng.uniform(-3, 2)))
    turns = (
        np.cumsum(rng.choice([980, 1200, 1650]) + 200 * (symbols % 2)) / CORPUS_RATE,
        1800 * time + symbols / 4,
        np.cumsum(rng.uniform(300, 2000) * (1 + rng.uniform(0.05, 0.9) * wobble)) / CORPUS_RATE,
    )[rng.integers(3)]
    return np.asarray(np.sin(2 * np.pi * turns), dtype=np.float32)


def tune(length: int, rng: Generator) -> Samples:
    """A hold tune from a cheap synthesiser."""
    beat, root = int(rng.uniform(0.1, 0.7) * CORPUS_RATE), rng.uniform(110, 440)
    orders = np.arange(1, rng.integers(2, 12))
    timbre = list(orders ** -rng.uniform(0.3, 2))
    envelope = np.exp(-np.linspace(0, rng.uniform(0, 5), beat))
    sound = np.zeros(length + beat, np.float32)
    for _ in range(rng.integers(1, 4)):
        for start in range(0, length, beat):
            pitch = root * 2 ** (rng.integers(-5, 15) / 12)
            sound[start : start + beat] += envelope * _partials(list(pitch * orders), timbre, beat, rng)
    return sound[:length]


def rustle(length: int, rng: Generator) -> Samples:
    """Noise that is steady, swells, or comes in clicks."""
    swells = rng.random(int(length / CORPUS_RATE * rng.uniform(1, 20)) + 2) ** rng.choice([0, 0, 1, 4, 30])
    envelope = np.interp(np.linspace(0, len(swells) - 1, length), np.arange(len(swells)), swells)
    return np.asarray(coloured_noise(length, rng) * envelope, dtype=np.float32)


MAKERS = (tones, tones, hum, modem, tune, rustle, rustle)
