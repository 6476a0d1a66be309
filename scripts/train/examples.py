"""Keeps a pool of fresh training examples in a file, for any number of trainers to draw from.

An example is two seconds of a corpus voice, after random surroundings, a random telephone channel and the
daemon's own front end. Making one costs about as much as learning from it, so each is drawn several times.

    python -m scripts.train.examples PACK GATE.onnx POOL &
"""

import argparse
import itertools
import math
import multiprocessing
import os
import signal
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from agent.detect.runtime import Model
from agent.media.audio import Samples
from agent.media.frontend import FrontEnd, Leveller
from agent.offline.channels import CODECS, Route, random_route
from scripts.networks import BAND_HZ
from scripts.train import augment
from scripts.train.augment import CORPUS_RATE
from scripts.train.corpus.listed import MORE
from scripts.train.pack import Clip, read_list, read_pack

WINDOW = 2 * CORPUS_RATE
WATCHED = 4 * CORPUS_RATE
SPOKEN = int(2.9 * CORPUS_RATE)
SPEEDS = (1.0, 0.9, 1.1)
LABELS = [("ready", "i4"), ("clip", "i4"), ("speed", "i4"), ("spoof", "i4"), ("damage", "f4", 3)]
ROW, WATCHED_ROW = (np.dtype([*LABELS, ("audio", "i2", length)]) for length in (WINDOW, WATCHED))
TRANSPARENT_BPS = 32_000
USUAL_ROUTES = (*("pcmu", "pcma", "clean") * 3, "g729", "pcmu+gsm", "amr-nb+pcma")
Rows = NDArray[np.void]


def has_speaker(clip: Clip) -> bool:
    return clip.speaker not in ("", "-")


def emphasis(clip: Clip) -> float:
    """Today's clones matter most. Vocoder copies are many, and of few kinds."""
    if clip.generator.startswith("copy-"):
        return 0.7 if clip.generator == "copy-mimi" else 0.45
    return 1.8 if clip.label == "spoof" and clip.source in recent_sources() else 1.0


@cache
def recent_sources() -> set[str]:
    return {row["source"] for row in read_list(MORE)}


def shares(clips: Sequence[Clip]) -> NDArray[np.float64]:
    """How often each clip is drawn. A large source or generator counts for less than its size.

    Each class gets half, and within a source or a voice the rarer class is drawn more, so that
    recognising the recording or the speaker tells little.
    """
    spoof = np.array([clip.label == "spoof" for clip in clips])
    sources = Counter((clip.label, clip.source) for clip in clips)
    kinds = Counter((clip.label, clip.source, clip.generator) for clip in clips)
    sizes = np.array([sources[c.label, c.source] * kinds[c.label, c.source, c.generator] for c in clips])
    weights = sizes**-0.2 * [clip.split == "train" for clip in clips]
    weights *= [emphasis(clip) for clip in clips]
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


def coding_damage(route: Route) -> float:
    """From 0 for G.711 to about 1 for the lowest bitrates."""
    lowest = min(hop.bitrate_bps or CODECS[hop.codec].usual_bps for hop in route.hops)
    return max(math.log(TRANSPARENT_BPS / lowest) / 2, 0) + max(hop.loss_percent for hop in route.hops) / 100


class Example(NamedTuple):
    clip: int
    speed: int
    spoof: bool
    damage: tuple[float, float, float]
    """By noise, a room and coding."""
    audio: NDArray[np.int16]


class Maker:
    def __init__(self, clips: list[Clip], gate: Path) -> None:
        self.clips = clips
        self._gate = Model(gate)
        self._cumulative = np.cumsum(shares(clips))
        real = [clip for clip in clips if (clip.label, clip.split) == ("bonafide", "train")]
        self._backgrounds = augment.Backgrounds(
            [clip.samples for clip in clips if not clip.label], [clip.samples for clip in real[::8]]
        )
        self._voices: dict[tuple[str, ...], list[Clip]] = defaultdict(list)
        for clip in filter(has_speaker, clips):
            self._voices[self._voice(clip)].append(clip)

    @staticmethod
    def _voice(clip: Clip) -> tuple[str, ...]:
        return clip.split, clip.label, clip.source, clip.generator, clip.speaker

    def heard(self, samples: Samples, route: Route, length: int, rng: Generator) -> NDArray[np.int16] | None:
        """The first speech as the daemon would hear it, repeated if short. None if there is too little."""
        speech = FrontEnd(self._gate, BAND_HZ, CORPUS_RATE).whole(route.transmit(samples, rng, CORPUS_RATE))
        if len(speech) < 1.2 * CORPUS_RATE:
            return None
        steps = np.resize(speech, length).reshape(-1, CORPUS_RATE // 4)
        return np.asarray(np.concatenate(list(map(Leveller(), steps))) * 32767, dtype=np.int16)

    def example(self, rng: Generator) -> Example:
        while True:
            index = int(np.searchsorted(self._cumulative, rng.random() * self._cumulative[-1]))
            clip, speed = self.clips[index], int(rng.choice(len(SPEEDS), p=(0.6, 0.2, 0.2)))
            samples, same = clip.samples, self._voices.get(self._voice(clip), [clip])
            while len(samples) < SPOKEN:
                samples = np.concatenate([samples, augment.one_of(same, rng).samples])
            samples = augment.retune(augment.excerpt(samples, SPOKEN, rng), SPEEDS[speed])
            if rng.random() < 0.07:
                samples = augment.lossy_file(samples, rng)
            # Harsh codecs erase most of the evidence, so the subtler cues are learned on plain lines.
            usual = Route.parse(augment.one_of(USUAL_ROUTES, rng))
            route = random_route(rng) if rng.random() < 0.25 else usual
            scene = augment.surroundings(samples, self._backgrounds, rng)
            if (audio := self.heard(scene.samples, route, WINDOW, rng)) is not None:
                damage = scene.noise, scene.room, coding_damage(route)
                return Example(index, speed, clip.label == "spoof", damage, audio)


def fill(clips: list[Clip], args: argparse.Namespace, worker: int) -> None:
    """First this worker's share of the watched clips, over plain G.711, and then its share of the pool."""
    maker, rng = Maker(clips, args.gate), np.random.default_rng()
    watched = [index for index, clip in enumerate(clips) if clip.split == "test"]
    rows = np.memmap(args.pool.with_suffix(".watch"), WATCHED_ROW)
    for slot in range(worker, len(watched), args.workers):
        clip = clips[watched[slot]]
        audio = maker.heard(augment.at_level(clip.samples, 0.05), Route.parse("pcmu"), WATCHED, rng)
        if audio is not None:
            rows[slot] = 1, watched[slot], 0, clip.label == "spoof", 0, audio
    rows = np.memmap(args.pool, ROW)
    first = int(np.argmin(rows["ready"]))
    for slot in itertools.count(first + worker, args.workers):
        if args.once and slot >= len(rows):
            return
        rows[slot % len(rows)] = 0, *maker.example(rng)
        rows["ready"][slot % len(rows)] = 1


class Pool:
    """A trainer's view of the pool."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._rng = np.random.default_rng()
        self._rows: Rows = np.memmap(path, ROW, "r")
        self._filled = 0

    def draw(self, count: int, length: int) -> tuple[dict[str, NDArray[Any]], NDArray[np.int16]]:
        """Random examples' labels, and a stretch of each."""
        while True:
            while self._filled < len(self._rows) and self._rows["ready"][self._filled]:
                self._filled += 1
            if self._filled >= count:
                break
            time.sleep(0.2)
        slots = self._rng.integers(self._filled, size=count)
        starts = self._rng.integers(WINDOW - length + 1, size=count)
        audio = np.asarray(self._rows["audio"])
        labels = {name: self._rows[name][slots] for name in ("clip", "speed", "spoof", "damage")}
        return labels, np.stack(
            [audio[slot, start : start + length] for slot, start in zip(slots, starts, strict=True)]
        )

    def watched(self) -> Rows:
        rows = np.fromfile(self._path.with_suffix(".watch"), WATCHED_ROW)
        return np.asarray(rows[rows["ready"] == 1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("pack", "gate", "pool"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--size", type=int, default=250_000, help="examples kept, at 32 kB each")
    parser.add_argument("--once", action="store_true", help="stop when the pool is full")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    args = parser.parse_args()
    clips = read_pack(args.pack)
    watched = sum(clip.split == "test" for clip in clips)
    np.memmap(args.pool.with_suffix(".watch"), WATCHED_ROW, "w+", shape=watched + 1).flush()
    np.memmap(args.pool, ROW, "r+" if args.pool.exists() else "w+", shape=args.size).flush()
    workers = [
        multiprocessing.get_context("fork").Process(target=fill, args=(clips, args, worker), daemon=True)
        for worker in range(args.workers)
    ]
    for process in workers:
        process.start()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Exit in order, which ends the workers too.
    for process in workers:
        process.join()
        if process.exitcode:
            raise SystemExit("a worker failed")


if __name__ == "__main__":
    main()
