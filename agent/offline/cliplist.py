"""Lists of labelled clips: a table with a header row, or an ASVspoof protocol file."""

import csv
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TextIO

from agent.errors import InputError

MOST_BYTES = 200_000_000
MOST_CLIPS = 200_000
END = "\N{END OF TEXT}"
"""Read after the last row. A quote that is still open swallows it."""
HEADER_WITHIN = 50
"""Rows of titles and notes that may stand above the header."""
PATH_COLUMNS = ("path", "file", "filename", "file name", "clip", "recording")
IS_SPOOF = dict.fromkeys(("spoof", "fake", "synthetic"), True) | dict.fromkeys(
    ("bonafide", "bona fide", "bona-fide", "genuine", "real", "human"), False
)

Row = tuple[int, dict[str, str]]


@dataclass(frozen=True, slots=True)
class Clip:
    path: Path
    spoof: bool
    speaker: str
    """Empty where unknown."""
    source: str
    generator: str
    channel: int | None = None
    """The one channel to use, counted from 1."""


def read_clips(
    path: Path, audio: Path | None = None, where: tuple[str, ...] = (), channel: int | None = None
) -> list[Clip]:
    """Clips' paths are taken from `audio`, or the list's folder. `where` holds COLUMN=VALUE filters.

    A file that is listed more than once counts once.
    """
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is over the limit of {MOST_BYTES // 10**6} MB")
    clips: dict[tuple[str, int | None], Clip] = {}
    try:
        with path.open(encoding="utf-8-sig") as file:
            for line, row in _chosen(_table(file) or _protocol(file), where):
                clip = _clip(row, audio or path.parent, channel, line)
                if clips.setdefault((os.path.realpath(clip.path), clip.channel), clip).spoof != clip.spoof:
                    raise InputError(f"line {line}: an earlier line gives {clip.path} the other label")
                if len(clips) > MOST_CLIPS:
                    raise InputError(f"it lists over {MOST_CLIPS:,} clips: split it, or choose with --where")
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f'{path} is not a text table in UTF-8: save it as "CSV UTF-8" ({error})') from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if not clips:
        raise InputError(f"{path} lists no clips{' with ' + ' and '.join(where) if where else ''}")
    return list(clips.values())


def _chosen(rows: Iterator[Row], where: tuple[str, ...]) -> Iterator[Row]:
    conditions = [[part.strip().lower() for part in condition.partition("=")] for condition in where]
    for line, row in rows:
        if absent := [column for column, _, _ in conditions if column not in row]:
            raise InputError(f"it has no column {absent[0]!r}")
        if all(row[column].lower() == value for column, _, value in conditions):
            yield line, row


def _clip(row: dict[str, str], folder: Path, channel: int | None, line: int) -> Clip:
    if (label := " ".join(row["label"].lower().split())) not in IS_SPOOF:
        raise InputError(f"line {line}: the label {row['label']!r} is neither bonafide nor spoof")
    if not os.path.isfile(file := folder / row["path"].replace("\\", "/")):  # noqa: PTH113 (it never raises)
        raise InputError(f"line {line}: there is no file {file}. If the clips are elsewhere, give --audio")
    if own := row.get("audio_channel"):
        if not re.fullmatch("[1-9][0-9]?", own):
            raise InputError(f"line {line}: audio_channel counts from 1, and cannot be {own!r}")
        channel = int(own)
    speaker, source, generator = (
        sys.intern(row.get(name, "-")) for name in ("speaker", "source", "generator")
    )
    speaker = "" if speaker == "-" else speaker
    return Clip(file, IS_SPOOF[label], speaker, source or "-", generator or "-", channel)


def _table(file: TextIO) -> Iterator[Row] | None:
    """The separator is whichever one reveals a header with a path and a label."""
    for line, text in zip(range(1, HEADER_WITHIN + 1), file, strict=False):
        for separator in "\t,;|":
            header = [cell.strip().lower() for cell in _cells(text, separator)]
            named = next((name for name in PATH_COLUMNS if name in header), None)
            if named and "label" in header:
                header[header.index(named)] = "path"
                return _records(header, _rows(file, separator, line))
    file.seek(0)
    return None


def _cells(text: str, separator: str) -> list[str]:
    return next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])


def _rows(file: TextIO, separator: str, before: int) -> Iterator[tuple[int, list[str]]]:
    """A quoted cell may run over several lines, as a note does, but not over what reads as another row."""
    reader = csv.reader(chain(file, ["\n", END]), delimiter=separator, skipinitialspace=True)
    line = before + 1
    try:
        for cells in reader:
            if cells == [END]:
                return
            inner = (
                cell for cell in cells for text in cell.split("\n")[1:] for cell in text.split(separator)
            )
            if any(cell == END or cell.strip(' "').lower() in IS_SPOOF for cell in inner):
                raise InputError(f"line {line} opens a quote that it does not close")
            yield line, cells
            line = before + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"line {line} cannot be read, and may have a quote that is not closed: {error}"
        ) from None


def _records(header: list[str], lines: Iterator[tuple[int, list[str]]]) -> Iterator[Row]:
    if twice := {name for name in header if name and header.count(name) > 1}:
        raise InputError(f"the header names {', '.join(sorted(twice))} more than once")
    for line, cells in lines:
        values = [cell.strip() for cell in cells]
        if any(values[len(header) :]):
            raise InputError(f"line {line} has more cells than the header")
        if any(values):
            yield line, dict(zip(header, values + [""] * len(header), strict=False))


def _protocol(file: TextIO) -> Iterator[Row]:
    """In every edition the speaker and the file come first, and the attack just before the label."""
    for line, words in enumerate(map(str.split, file), 1):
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
