"""Changes a file of named entries, such as the enrolled people or the prompts, one whole step at a time."""

import fcntl
import os
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from agent.errors import InputError

MOST_NAME = 100

Entry = TypeVar("Entry")


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split()))


def checked_name(name: str) -> str:
    if not (name := _composed(name)) or len(name) > MOST_NAME or not name.isprintable():
        raise InputError(f"a name needs 1 to {MOST_NAME} printable characters")
    return name


def spellings(name: str, names: Iterable[str]) -> list[str]:
    """Those that read the same as this one. A store may hold an accent in either of Unicode's forms."""
    return [other for other in names if _composed(other) == _composed(name)]


@contextmanager
def changing(
    store: Path, load: Callable[[Path], dict[str, Entry]], save: Callable[[Path, Mapping[str, Entry]], None]
) -> Iterator[dict[str, Entry]]:
    """Yield the entries to change. One change runs at a time, so none is lost."""
    store = Path(os.path.realpath(store))  # Replacing a link would leave the old entries in its target.
    store.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = os.open(store.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        entries = load(store) if store.exists() else {}
        yield entries
        save(store, entries)
    finally:
        os.close(folder)
