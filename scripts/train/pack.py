"""Packs lists of clips into compact shards: what training reads, and what travels to a GPU machine.

python -m scripts.train.pack CORPUS OUT LIST...
"""

import argparse
import csv
import json
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from agent.media.audio import Samples
from scripts.train.augment import CORPUS_RATE

SHARD_SAMPLES = 20 * 60 * CORPUS_RATE
PEAK = 2**11
"""Twelve bits are finer than G.711 at any level that it carries well, and pack a third smaller than 16."""
FRAME = 160


@dataclass(frozen=True)
class Clip:
    pcm: NDArray[np.int16]
    label: str
    """`bonafide` or `spoof`, or empty for music and noise."""
    speaker: str
    generator: str
    source: str
    split: str

    @property
    def samples(self) -> Samples:
        return np.asarray(self.pcm / np.float32(PEAK), dtype=np.float32)


def read_list(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def read_clip(path: Path) -> Samples:
    samples, rate = soundfile.read(path, dtype="float32")
    return np.asarray(soxr.resample(samples, rate, CORPUS_RATE), dtype=np.float32)


def frame_levels_db(samples: Samples) -> Samples:
    frames = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)
    return np.asarray(10 * np.log10(frames.var(axis=1) + 1e-12), dtype=np.float32)


def trimmed(samples: Samples, seconds: float) -> NDArray[np.int16]:
    """At most this long, with a little of the silence at either end."""
    levels = frame_levels_db(samples)
    loud = np.flatnonzero(levels > levels.max() - 25)
    kept = samples[max(loud[0] - 10, 0) * FRAME : (loud[-1] + 10) * FRAME][: int(seconds * CORPUS_RATE)]
    return np.asarray(np.round(kept * (PEAK - 1) / (np.abs(kept).max() + 1e-9)), dtype=np.int16)


def write_shard(stem: Path, clips: list[tuple[dict[str, str], NDArray[np.int16]]]) -> None:
    soundfile.write(stem.with_suffix(".flac"), np.concatenate([pcm for _, pcm in clips]), CORPUS_RATE)
    fields = ("label", "speaker", "generator", "source", "split")
    index = [[len(pcm), *(row.get(name, "") for name in fields)] for row, pcm in clips]
    stem.with_suffix(".json").write_text(json.dumps(index))


def read_shard(index: Path) -> list[Clip]:
    rows = json.loads(index.read_text())
    pcm = soundfile.read(index.with_suffix(".flac"), dtype="int16")[0]
    pieces = np.split(pcm, np.cumsum([row[0] for row in rows])[:-1])
    return [Clip(piece, *row[1:]) for piece, row in zip(pieces, rows, strict=True)]


def read_pack(folder: Path) -> list[Clip]:
    with ThreadPoolExecutor() as pool:
        return [clip for shard in pool.map(read_shard, sorted(folder.rglob("*.json"))) for clip in shard]


def thinned(rows: Iterable[dict[str, str]], per_voice: int) -> Iterable[dict[str, str]]:
    """Keep no more than so many clips of one known speaker from one generator."""
    seen: Counter[tuple[str, ...]] = Counter()
    for row in rows:
        voice = row["source"], row.get("generator", "-"), row.get("speaker", "-")
        seen[voice] += 1
        if voice[2] == "-" or seen[voice] <= per_voice:
            yield row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("lists", type=Path, nargs="+")
    parser.add_argument("--split", default="train", help="`test` packs clips to watch training with")
    parser.add_argument("--seconds", type=float, default=8, help="cut clips to this")
    parser.add_argument("--per-voice", type=int, default=200)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    for path in args.lists:
        rows = [row for row in read_list(path) if row.get("split", args.split) == args.split]
        clips, size, shards = [], 0, 0
        for row in thinned(rows, args.per_voice):
            clips.append((row, trimmed(read_clip(args.corpus / row["path"]), args.seconds)))
            size += len(clips[-1][1])
            if size > SHARD_SAMPLES:
                write_shard(args.out / f"{path.stem}-{shards:03}", clips)
                clips, size, shards = [], 0, shards + 1
        if clips:
            write_shard(args.out / f"{path.stem}-{shards:03}", clips)


if __name__ == "__main__":
    main()
