"""Test clips as they sound over babble or music, or played from a loudspeaker in a room.

The rooms are made by the image-source method, which training's own echoes are not.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import PurePosixPath

import numpy as np
from numpy.random import Generator
from scipy import signal

from scripts.train import augment

from . import seeding
from .audio import RATE, Samples
from .halves import COLUMNS
from .store import Corpus, Row, Stage

CONDITIONS = ("babble", "room", "music")
BELOW_SPEECH_DB = {"babble": 15, "music": 5, "room": 35}
ROOMS = 40
TALKERS = 6
CLIPS = {"calibrate": 500, "report": 700}
LONGEST_S = 8


@cache
def room_response(half: str, number: int) -> Samples:
    """A loudspeaker 0.2 to 1 m from the telephone, with a reverberation time of 0.25 to 0.6 s."""
    import pyroomacoustics

    rng = seeding.generator(half, str(number))
    size = rng.uniform([3, 3, 2.4], [7, 6, 3.2])
    absorption, order = pyroomacoustics.inverse_sabine(rng.uniform(0.25, 0.6), size)
    room = pyroomacoustics.ShoeBox(
        size, RATE, materials=pyroomacoustics.Material(absorption), max_order=min(order, 25)
    )
    source, angle = np.append(rng.uniform(1.2, size[:2] - 1.2), 1.0), rng.uniform(0, 2 * np.pi)
    room.add_source(source)
    room.add_microphone(source + rng.uniform(0.2, 1) * np.array([np.cos(angle), np.sin(angle), 0.1]))
    room.compute_rir()
    return np.asarray(room.rir[0][0], dtype=np.float32)


def played(samples: Samples, half: str, rng: Generator) -> Samples:
    small = signal.butter(2, (rng.uniform(150, 400), 6000), "bandpass", fs=RATE, output="sos")
    driven = np.tanh(augment.at_level(signal.sosfilt(small, samples), 0.2))
    return np.asarray(signal.fftconvolve(driven, room_response(half, rng.integers(ROOMS))), dtype=np.float32)


def mixture(corpus: Corpus, rows: Sequence[Row], count: int, length: int, rng: Generator) -> Samples:
    parts = (augment.excerpt(corpus.load(augment.one_of(rows, rng)), length, rng) for _ in range(count))
    return np.asarray(sum(augment.at_level(part, 1) for part in parts))


def build(corpus: Corpus) -> None:
    """Writes the lists `calibrate_CONDITION` and `report_CONDITION`. `tables` holds all for calibration."""
    music = corpus.rows("music")
    for half, count in CLIPS.items():
        rows = [row for row in corpus.rows(half) if row["kind"] in ("clones", "older", "read", "spontaneous")]
        talkers = [row for row in rows if row["kind"] == "read"]
        for condition in CONDITIONS:
            draw = condition if half == "calibrate" else ""  # Calibration gains from other clips in each.
            with Stage(corpus, f"{half}_{condition}", COLUMNS) as stage:
                for row in sorted(rows, key=lambda row: seeding.rank(draw, row["path"]))[:count]:
                    if (key := f"{row['source']}/{PurePosixPath(row['path']).stem}") in stage:
                        continue
                    rng, samples = seeding.generator(condition, key), corpus.load(row)[: LONGEST_S * RATE]
                    if condition == "room":
                        samples = played(samples, half, rng)
                        rest = augment.coloured_noise(len(samples), rng)
                    else:
                        sounds, many = (talkers, TALKERS) if condition == "babble" else (music, 1)
                        rest = mixture(corpus, sounds, many, len(samples), rng)
                    rest = augment.at_level(rest, 0.05 * augment.decibels(-BELOW_SPEECH_DB[condition]))
                    stage.add(key, augment.at_level(samples, 0.05) + rest, row)
    names = ["calibrate", *(f"calibrate_{condition}" for condition in CONDITIONS)]
    corpus.publish("tables", COLUMNS, [row for name in names for row in corpus.rows(name)])
