"""Finds the recordings and captures among some files and folders."""

import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from agent.ingest.capture import files
from agent.ingest.recordings.folders import files_in
from agent.ingest.recordings.formats import SUFFIXES


@dataclass(frozen=True)
class Target:
    path: str
    """As it was given, to be the call id."""
    size: int = 0
    error: str | None = None


@dataclass
class Survey:
    targets: list[Target] = field(default_factory=list)
    passed_over: int = 0
    """Files in folders whose names are not those of recordings or captures."""


def survey(paths: Iterable[str]) -> Survey:
    """The files to scan, once each: those named, and those in the folders named, hidden ones aside."""
    found = Survey()
    for path in paths:
        inside = list(_walk(path, found)) if Path(path).is_dir() else [_target(path)]
        found.targets += inside or [Target(path, error="the folder holds no recordings or captures")]
    found.targets = list(dict.fromkeys(found.targets))
    return found


def _walk(top: str, found: Survey) -> Iterator[Target]:
    errors: list[OSError] = []
    for path in files_in(top, errors.append):
        if Path(path).suffix.lower() in SUFFIXES or files.is_capture_name(Path(path).name):
            yield _target(path)
        else:
            found.passed_over += 1
    yield from (Target(error.filename, error=error.strerror) for error in errors)


def _target(path: str) -> Target:
    try:
        status = Path(path).stat()
    except OSError as error:
        return Target(path, error=error.strerror)
    return Target(path, status.st_size, None if stat.S_ISREG(status.st_mode) else "not a regular file")
