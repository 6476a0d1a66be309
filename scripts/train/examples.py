"""Keeps a pool of fresh training examples in a file, for any number of trainers to draw from.

An example is one window of a corpus voice, after random surroundings, a random telephone channel and the
daemon's own front end. Real codecs are far slower than a GPU, so each example is drawn several times.

    python -m scripts.train.examples PACK GATE.onnx POOL &
"""

import argparse
import multiprocessing
import os
import signal
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from multiprocessing import connection
from pathlib import Path

import numpy as np
import soxr
from numpy.random import Generator
from numpy.typing import NDArray

from agent.detect.runtime import Model
from agent.detect.window import LAST_STEP, STEP_ENDS, Windows
from agent.media.audio import RATE, Samples
from agent.media.frontend import FrontEnd
from agent.offline.channels import Route, random_route
from scripts.networks import BAND_HZ
from scripts.train import augment
from scripts.train.pack import Clip, read_pack

WINDOW = STEP_ENDS[-1]
SPEEDS = (1.0, 0.9, 1.1)
SPOKEN = int(5.5 * augment.CORPUS_RATE)
ROW = np.dtype([("ready", "i4"), ("clip", "i4"), ("speed", "i4"), ("spoof", "i4"), ("audio", "i2", WINDOW)])
Rows = NDArray[np.void]


def has_speaker(clip: Clip) -> bool:
    return clip.speaker not in ("", "-")


def shares(clips: Sequence[Clip]) -> NDArray[np.float64]:
    """How often each clip is drawn. A large source or generator counts for less than its size.

    Each class gets half, and within a source or a voice the rarer class is drawn more, so that
    recognising the recording or the speaker tells little.
    """
    spoof = np.array([clip.label == "spoof" for clip in clips])
    sources = Counter((clip.label, clip.source) for clip in clips)
    kinds = Counter((clip.label, clip.source, clip.generator) for clip in clips)
    sizes = np.array([sources[c.label, c.source] * kinds[c.label, c.source, c.generator] for c in clips])
    weights = sizes**-0.15 * [clip.split == "train" for clip in clips]
    everything = [""] * len(clips)
    for names, strength in (
        (everything, 0.5),
        ([clip.source for clip in clips], 0.3),
        ([clip.speaker for clip in clips], 0.3),
        (everything, 0.5),
    ):
        group = np.unique(names, return_inverse=True)[1]
        fake, real = np.bincount(group, weights * spoof)[group], np.bincount(group, weights * ~spoof)[group]
        ratio = np.divide(fake, real, out=np.ones(len(clips)), where=fake * real > 0)
        weights = weights * ratio ** np.where(spoof, -strength, strength)
    return np.asarray(weights / weights.sum())


class Maker:
    def __init__(self, clips: list[Clip], gate: Path) -> None:
        self.clips = clips
        self._gate = Model(gate)
        self._cumulative = np.cumsum(shares(clips))
        self._backgrounds = [clip.samples for clip in clips if not clip.label]
        self._voices: dict[tuple[str, ...], list[Clip]] = defaultdict(list)
        for clip in filter(has_speaker, clips):
            self._voices[self._voice(clip)].append(clip)

    @staticmethod
    def _voice(clip: Clip) -> tuple[str, ...]:
        return clip.split, clip.label, clip.source, clip.generator, clip.speaker

    def heard(self, samples: Samples, route: Route, rng: Generator) -> NDArray[np.int16] | None:
        """The first window as the daemon would hear it, repeated if short. None if there is too little."""
        audio = route.transmit(soxr.resample(samples, augment.CORPUS_RATE, RATE), rng)
        speech = FrontEnd(self._gate, BAND_HZ).whole(audio)
        if len(speech) < RATE:
            return None
        window = next(w for w in Windows({}).feed(np.resize(speech, WINDOW)) if w.step == LAST_STEP)
        return np.asarray(window.speech * 32767, dtype=np.int16)

    def example(self, rng: Generator) -> tuple[int, int, NDArray[np.int16] | None]:
        """A clip's index, its speed's index, and what is heard of it."""
        index = int(np.searchsorted(self._cumulative, rng.random() * self._cumulative[-1]))
        clip, speed = self.clips[index], int(rng.choice(len(SPEEDS), p=(0.6, 0.2, 0.2)))
        samples, same = clip.samples, self._voices.get(self._voice(clip), [clip])
        while len(samples) < SPOKEN:
            samples = np.concatenate([samples, same[rng.integers(len(same))].samples])
        samples = augment.retune(augment.excerpt(samples, SPOKEN, rng), SPEEDS[speed])
        if rng.random() < 0.15:
            samples = augment.lossy_file(samples, rng)
        # Harsh codecs erase most of the evidence, so the subtler cues are learned on plain lines.
        route = (
            random_route(rng) if rng.random() < 0.55 else Route.parse(rng.choice(["pcmu", "pcma", "clean"]))
        )
        return index, speed, self.heard(augment.surroundings(samples, self._backgrounds, rng), route, rng)


def fill(clips: list[Clip], gate: Path, pool: Path, worker: int, workers: int) -> None:
    """First this worker's share of the watched clips, over plain G.711, then examples without end."""
    maker, rng = Maker(clips, gate), np.random.default_rng()
    watched = [index for index, clip in enumerate(clips) if clip.split == "test"]
    rows = np.memmap(pool.with_suffix(".watch"), ROW)
    for slot in range(worker, len(watched), workers):
        clip = clips[watched[slot]]
        if (audio := maker.heard(augment.at_level(clip.samples, 0.05), Route.parse("pcmu"), rng)) is not None:
            rows[slot] = 1, watched[slot], 0, clip.label == "spoof", audio
    rows, slot = np.memmap(pool, ROW), worker
    while True:
        index, speed, audio = maker.example(rng)
        if audio is not None:
            rows[slot % len(rows)] = 0, index, speed, clips[index].label == "spoof", audio
            rows["ready"][slot % len(rows)] = 1
            slot += workers


class Pool:
    """A trainer's view of the pool."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._rng = np.random.default_rng()
        self._rows: Rows = np.memmap(path, ROW, "r")
        self._filled = 0

    def draw(self, count: int, length: int) -> tuple[dict[str, NDArray[np.int32]], NDArray[np.int16]]:
        """Random examples' labels, and a stretch of each. Often that is the start, as in a short call."""
        while True:
            while self._filled < len(self._rows) and self._rows["ready"][self._filled]:
                self._filled += 1
            if self._filled >= count:
                break
            time.sleep(0.2)
        slots = self._rng.integers(self._filled, size=count)
        starts = self._rng.integers(WINDOW - length + 1, size=count) * (self._rng.random(count) < 0.8)
        audio = np.asarray(self._rows["audio"])
        labels = {name: self._rows[name][slots] for name in ("clip", "speed", "spoof")}
        return labels, np.stack(
            [audio[slot, start : start + length] for slot, start in zip(slots, starts, strict=True)]
        )

    def watched(self) -> Rows:
        rows = np.fromfile(self._path.with_suffix(".watch"), ROW)
        return np.asarray(rows[rows["ready"] == 1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("pack", "gate", "pool"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--size", type=int, default=100_000, help="examples kept, at 129 kB each")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    args = parser.parse_args()
    clips = read_pack(args.pack)
    watched = sum(clip.split == "test" for clip in clips)
    for path, size in ((args.pool.with_suffix(".watch"), watched + 1), (args.pool, args.size)):
        np.memmap(path, ROW, "w+", shape=size).flush()
    workers = [
        multiprocessing.get_context("fork").Process(
            target=fill, args=(clips, args.gate, args.pool, worker, args.workers), daemon=True
        )
        for worker in range(args.workers)
    ]
    for process in workers:
        process.start()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Exit in order, which ends the workers too.
    connection.wait([process.sentinel for process in workers])
    raise SystemExit("a worker failed")


if __name__ == "__main__":
    main()
