"""Lists of labelled clips: a table with a header row, or an ASVspoof protocol file."""

import csv
import io
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from agent.errors import InputError

MOST_BYTES = 200_000_000
HEADER_WITHIN = 50
"""Rows of titles and notes that may stand above the header."""
PATH_COLUMNS = ("path", "file", "filename", "file name", "clip", "recording")
IS_SPOOF = dict.fromkeys(("spoof", "fake", "synthetic"), True) | dict.fromkeys(
    ("bonafide", "bona fide", "bona-fide", "genuine", "real", "human"), False
)

Row = tuple[int, dict[str, str]]


@dataclass(frozen=True)
class Clip:
    path: Path
    spoof: bool
    speaker: str
    """Empty where unknown."""
    source: str
    generator: str


def read_clips(path: Path, audio: Path | None = None, where: tuple[str, ...] = ()) -> list[Clip]:
    """Clips' paths are taken from `audio`, or the list's folder. `where` holds COLUMN=VALUE filters."""
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is over the limit of {MOST_BYTES // 10**6} MB")
    try:
        text = path.read_text(encoding="utf-8-sig")
        rows = list(_table(text) or _protocol(text))
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f'{path} is not a text table in UTF-8: save it as "CSV UTF-8" ({error})') from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    for condition in where:
        column, _, value = (part.strip().lower() for part in condition.partition("="))
        if rows and column not in rows[0][1]:
            raise InputError(f"{path} has no column {column!r}")
        rows = [(line, row) for line, row in rows if row[column].lower() == value]
    if not rows:
        raise InputError(f"{path} lists no clips{' with ' + ' and '.join(where) if where else ''}")
    clips = [_clip(row, audio or path.parent, f"{path}, line {line}") for line, row in rows]
    labels: dict[Path, bool] = {}
    for (line, _), clip in zip(rows, clips, strict=True):
        if labels.setdefault(clip.path, clip.spoof) != clip.spoof:
            raise InputError(f"{path}, line {line}: an earlier line gives {clip.path} the other label")
    return clips


def _clip(row: dict[str, str], folder: Path, place: str) -> Clip:
    if (label := " ".join(row["label"].lower().split())) not in IS_SPOOF:
        raise InputError(f"{place}: the label {row['label']!r} is neither bonafide nor spoof")
    if not os.path.isfile(file := folder / row["path"].replace("\\", "/")):  # noqa: PTH113 (it never raises)
        raise InputError(f"{place}: there is no file {file}. If the clips are elsewhere, give --audio")
    speaker, source, generator = (row.get(name, "-") for name in ("speaker", "source", "generator"))
    return Clip(file, IS_SPOOF[label], "" if speaker == "-" else speaker, source or "-", generator or "-")


def _table(text: str) -> Iterator[Row] | None:
    """The separator is whichever one reveals a header with a path and a label."""
    for separator in "\t,;|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        for _, cells in zip(range(HEADER_WITHIN), reader, strict=False):
            header = [cell.strip().lower() for cell in cells]
            named = next((name for name in PATH_COLUMNS if name in header), None)
            if named and "label" in header:
                header[header.index(named)] = "path"
                return _records(header, ((reader.line_num, cells) for cells in reader))
    return None


def _records(header: list[str], lines: Iterator[tuple[int, list[str]]]) -> Iterator[Row]:
    if twice := {name for name in header if name and header.count(name) > 1}:
        raise InputError(f"the header names {', '.join(sorted(twice))} more than once")
    for line, cells in lines:
        values = [cell.strip() for cell in cells]
        if any(values[len(header) :]):
            raise InputError(f"line {line} has more cells than the header")
        if any(values):
            yield line, dict(zip(header, values + [""] * len(header), strict=False))


def _protocol(text: str) -> Iterator[Row]:
    """In every edition the speaker and the file come first, and the attack just before the label."""
    for line, words in enumerate(map(str.split, text.splitlines()), 1):
        at = next((i for i in range(len(words) - 1, 3, -1) if words[i] in ("spoof", "bonafide")), None)
        if at is not None:
            at -= words[at - 1] == "bonafide"  # Later editions give it as the attack too.
            attack = words[at - 1] if words[at] == "spoof" else "-"
            yield (
                line,
                {"path": f"{words[1]}.flac", "label": words[at], "speaker": words[0], "generator": attack},
            )
        elif words:
            raise InputError(f"no header row names a `path` and a `label`, and line {line} is not ASVspoof's")
