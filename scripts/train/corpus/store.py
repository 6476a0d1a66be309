"""The corpus folder: 16 kHz FLAC clips, and the lists that describe them."""

import csv
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile

from .audio import RATE, Samples

Row = dict[str, str]

SPEECH_COLUMNS = ("path", "label", "speaker", "generator", "split", "source", "licence", "labelled", "rate")
DESCRIBED_COLUMNS = (*SPEECH_COLUMNS, "kind", "language")
UNKNOWN = "-"
PUBLISH_EVERY = 50


def read_table(path: Path) -> list[Row]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, str]]) -> None:
    with _replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, columns, delimiter="\t", lineterminator="\n", extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """Give a draft that takes the place of `path` once whole, so that no reader sees half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


class Corpus:
    def __init__(self, root: Path) -> None:
        self.root = root

    def has(self, name: str) -> bool:
        return self._list(name).exists()

    def rows(self, name: str) -> list[Row]:
        """The rows of a list; none if it has not been built."""
        return read_table(self._list(name)) if self.has(name) else []

    def publish(self, name: str, columns: Sequence[str], rows: Iterable[Row]) -> None:
        write_table(self._list(name), columns, rows)

    def load(self, row: Row) -> Samples:
        samples: Samples = soundfile.read(self.root / row["path"], dtype="float32")[0]
        return samples

    def save(self, path: str, samples: Samples) -> None:
        """Write a clip, turned down where it would clip."""
        peak = max(1.0, float(np.abs(samples).max()) / 0.999)
        with _replacing(self.root / path) as draft:
            soundfile.write(draft, samples / peak, RATE, subtype="PCM_16", format="FLAC")

    def _list(self, name: str) -> Path:
        return self.root / "lists" / f"{name}.tsv"


class Stage:
    """One list in the making. It carries on from the clips that an earlier run left."""

    def __init__(self, corpus: Corpus, name: str, columns: Sequence[str] = SPEECH_COLUMNS) -> None:
        self._corpus, self._name, self._columns = corpus, name, columns
        self._rows = {row["path"]: row for row in corpus.rows(name) if (corpus.root / row["path"]).exists()}

    def __enter__(self) -> "Stage":
        return self

    def __exit__(self, *_: object) -> None:
        self._publish()

    def __contains__(self, key: str) -> bool:
        return self._path(key) in self._rows

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, key: str, samples: Samples, row: Row) -> None:
        path = self._path(key)
        self._corpus.save(path, samples)
        self._rows[path] = {**row, "path": path}
        if len(self._rows) % PUBLISH_EVERY == 0:
            self._publish()

    def _path(self, key: str) -> str:
        return f"{self._name}/{key}.flac"

    def _publish(self) -> None:
        self._corpus.publish(self._name, self._columns, self._rows.values())
