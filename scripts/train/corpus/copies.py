"""Vocoder copies of genuine training clips, which put the same speakers and rooms in both classes."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np
from tqdm import tqdm

from . import seeding
from .audio import RATE, Samples, loudest, resample
from .store import UNKNOWN, Corpus, Row, Stage

Vocoder = Callable[[Samples, np.random.Generator], Samples]

COPY_S = 4.0
SHORTEST_S = 1.5


@dataclass(frozen=True)
class Recipe:
    name: str
    share: float  # a source of n clips gives share × √n copies, so that no source swamps the rest
    keeps_voice: bool = True


def originals(rows: list[Row], recipe: Recipe, label: str = "bonafide") -> list[Row]:
    """Choose the clips to copy, in an order whose every beginning covers the sources evenly."""
    barred = {row["speaker"] for row in rows if row["split"] == "test"} - {UNKNOWN}
    sources: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        if (row["split"], row["label"]) == ("train", label) and row["speaker"] not in barred:
            sources[row["source"]].append(row)
    placed = []
    for clips in sources.values():
        count = math.ceil(recipe.share * math.sqrt(len(clips)))
        chosen = sorted(clips, key=lambda row: seeding.rank(recipe.name, row["path"]))[:count]
        placed += [((index + 0.5) / len(chosen), row) for index, row in enumerate(chosen)]
    return [row for _, row in sorted(placed, key=lambda pair: pair[0])]


def build(corpus: Corpus, recipe: Recipe, vocoder: Vocoder, rows: list[Row]) -> None:
    with Stage(corpus, f"copy_{recipe.name}") as stage:
        for row in tqdm(originals(rows, recipe), recipe.name, disable=None):
            key = f"{row['source']}/{PurePosixPath(row['path']).stem}"
            if key in stage:
                continue
            samples = loudest(corpus.load(row), COPY_S)
            if len(samples) < SHORTEST_S * RATE:
                continue
            copy = _copy(samples, int(row["rate"]), vocoder, seeding.generator(recipe.name, key))
            labels = {
                "label": "spoof",
                "generator": f"copy-{recipe.name}",
                "speaker": row["speaker"] if recipe.keeps_voice else UNKNOWN,
                "labelled": "generated",
            }
            stage.add(key, copy, {**row, **labels})


def _copy(samples: Samples, rate: int, vocoder: Vocoder, rng: np.random.Generator) -> Samples:
    """Vocode at a level that vocoders know, then restore the original's level and bandwidth."""
    copy = vocoder(samples * np.float32(rng.uniform(0.4, 0.9) / max(np.abs(samples).max(), 1e-6)), rng)
    if rate < RATE:
        copy = resample(resample(copy, RATE, rate), rate)
    return copy * np.float32(samples.std() / max(copy.std(), 1e-9))
