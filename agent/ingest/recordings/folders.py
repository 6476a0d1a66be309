"""Finds files in folders, in a fixed order, passing over hidden ones."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from agent.errors import InputError
from agent.ingest.recordings.formats import SUFFIXES


def _fail(error: OSError) -> None:
    raise error


def files_in(top: str, on_error: Callable[[OSError], None] = _fail) -> Iterator[str]:
    for folder, folders, names in os.walk(top, onerror=on_error):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (f"{folder.rstrip('/')}/{name}" for name in sorted(names) if not name.startswith("."))


def recordings_in(path: Path) -> list[Path]:
    """The file itself, or the recordings in a folder."""
    if not path.is_dir():
        return [path]
    if not (found := [file for file in map(Path, files_in(str(path))) if file.suffix.lower() in SUFFIXES]):
        raise InputError(f"{path} holds no recordings")
    return found
