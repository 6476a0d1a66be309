"""What must outlast the process. It is written in the background, so a slow or full disk stops nothing."""

import errno
import fcntl
import logging
import os
import sqlite3
import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from agent.errors import InputError

FORMAT = 1
WRITE_EVERY_S = 0.2
RETRY_S = 2.0
"""How often a disk that was full is tried again."""
RESERVE_BYTES = 4_000_000
"""Free space inside the file, which is used while the disk is full. Its last quarter is for urgent texts."""
DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
DISK_ERRORS = ("disk is full", "disk I/O error", "unable to open", "readonly", "locked")
"""SQLite's messages that say nothing of the file's contents. Python 3.10 does not give their codes."""
TABLE = "CREATE TABLE IF NOT EXISTS kept (shelf TEXT, key TEXT, text TEXT, UNIQUE (shelf, key))"

Place = tuple[str, str]
"""A shelf and a key."""

log = logging.getLogger(__name__)


class SpoolInUse(InputError):
    pass


class Spool(Protocol):
    """Texts by shelf and key."""

    @property
    def error(self) -> str | None:
        """Why it cannot be written at present."""

    def kept(self, shelf: str) -> dict[str, str]:
        """What the last process left there, oldest first. It is given once."""

    def write(self, shelf: str, key: str, text: str, *, urgent: bool = False) -> None:
        """An urgent text goes to the disk at once, and others within `WRITE_EVERY_S`."""

    def remove(self, shelf: str, key: str) -> None: ...

    def transaction(self) -> AbstractContextManager[object]:
        """The changes made inside it reach the disk together."""

    def close(self) -> None:
        """Write what is left."""


class NullSpool:
    """Keeps nothing."""

    error = None

    def kept(self, shelf: str) -> dict[str, str]:
        return {}

    def write(self, shelf: str, key: str, text: str, *, urgent: bool = False) -> None: ...

    def remove(self, shelf: str, key: str) -> None: ...

    def transaction(self) -> AbstractContextManager[object]:
        return nullcontext()

    def close(self) -> None: ...


class _Change(NamedTuple):
    text: str | None
    """None for a removal."""
    urgent: bool = False


class DiskSpool:
    """An SQLite file. What is removed is overwritten, and no write-ahead log keeps a copy of it."""

    def __init__(self, folder: Path) -> None:
        self.error: str | None = None
        self._path = folder / "spool.sqlite3"
        self._folder_lock: int | None = None
        self._kept: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self._unwritten: dict[Place, _Change] = {}
        self._stored: set[Place] = set()
        """What is on the disk, or is on its way there."""
        self._lock, self._transaction = threading.Lock(), threading.RLock()
        self._hurry, self._closing = threading.Event(), False
        self._database: sqlite3.Connection | None = None
        self._retry_at = 0.0
        try:
            self._claim_folder()
            self._load()
        except InputError:
            self._release()
            raise
        except (OSError, sqlite3.Error) as error:
            if isinstance(error, OSError) and error.errno not in DISK_FULL:
                self._release()
                raise InputError(f"events.spool: cannot keep events in {folder}: {error}") from None
            log.error("cannot read %s (%s): any events in it wait for the next start", self._path, error)
        self._flush(retry=True)
        self._thread = threading.Thread(target=self._keep_writing, name="spool", daemon=True)
        self._thread.start()

    def kept(self, shelf: str) -> dict[str, str]:
        return self._kept.pop(shelf, {})

    def write(self, shelf: str, key: str, text: str, *, urgent: bool = False) -> None:
        with self._lock:
            self._unwritten[shelf, key] = _Change(text, urgent)
        if urgent:
            self._hurry.set()

    def remove(self, shelf: str, key: str) -> None:
        with self._lock:
            if (shelf, key) in self._stored:
                self._unwritten[shelf, key] = _Change(None)
            else:
                self._unwritten.pop((shelf, key), None)

    def transaction(self) -> AbstractContextManager[object]:
        return self._transaction

    def close(self) -> None:
        self._closing = True
        self._hurry.set()
        self._thread.join()
        if lost := sum(change.text is not None for change in self._unwritten.values()):
            log.error("%d undelivered events are lost, since %s cannot be written", lost, self._path)
        self._release()

    def _release(self) -> None:
        if self._database:
            self._database.close()
        if self._folder_lock is not None:
            os.close(self._folder_lock)

    def _claim_folder(self) -> None:
        if self._folder_lock is None:
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._folder_lock = lock_folder(self._path.parent)
        os.close(os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600))

    def _load(self) -> None:
        """From a damaged file, every row that can still be read goes into a new one."""
        rows: dict[Place, str] = {}
        try:
            with closing(sqlite3.connect(self._path)) as database:
                database.text_factory = lambda data: data.decode(errors="replace")
                database.execute("PRAGMA locking_mode=EXCLUSIVE")  # A write-ahead log then needs no new file.
                if (found := _ask(database, "user_version")) not in (0, FORMAT):
                    raise InputError(f"{self._path} has spool format {found}; this Ringtrue reads {FORMAT}")
                if _ask(database, "schema_version"):
                    for shelf, key, text in database.execute("SELECT shelf, key, text FROM kept NOT INDEXED"):
                        rows[str(shelf), str(key)] = str(text)
                if database.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
                    raise sqlite3.DatabaseError("it fails SQLite's integrity check")
            self._stored = set(rows)
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:  # The message may quote the damage.
            if any(words in str(error) for words in DISK_ERRORS):
                raise
            aside = self._path.replace(self._path.with_suffix(".damaged"))
            log.error(
                "the spool is damaged (%s). %d entries are saved; it is now %s", error, len(rows), aside
            )
            self._unwritten = {place: _Change(text) for place, text in rows.items()}
        for (shelf, key), text in rows.items():
            self._kept[shelf][key] = text

    def _keep_writing(self) -> None:
        while not self._closing:
            self._hurry.wait(WRITE_EVERY_S)
            self._hurry.clear()
            self._flush(retry=bool(self.error) and time.monotonic() > self._retry_at)
        self._flush(retry=bool(self.error))

    def _flush(self, *, retry: bool) -> None:
        """With `retry`, the disk is tried even if it has been failing or there is nothing to write."""
        with self._transaction, self._lock:
            changes = dict(self._unwritten)
            new = changes.keys() - self._stored
            self._stored |= new
        if not (changes or retry):
            return
        committed = (retry or not self.error) and self._commit_safely(changes)
        written = changes if committed else self._commit_in_place(changes)
        with self._lock:
            for place, change in written.items():
                if self._unwritten.get(place) is change:
                    del self._unwritten[place]
                if change.text is None:
                    self._stored.discard(place)
            for place in new - written.keys():
                self._stored.discard(place)
                if self._unwritten[place].text is None:
                    del self._unwritten[place]

    def _fail(self, error: Exception) -> None:
        if not self.error:
            log.error("cannot write %s (%s): waiting events may not survive a restart", self._path, error)
        self.error, self._retry_at = str(error), time.monotonic() + RETRY_S

    def _connect(self) -> sqlite3.Connection:
        if not self._database:
            self._claim_folder()
            self._database = sqlite3.connect(self._path, check_same_thread=False)
        return self._database

    def _commit(self, changes: Iterable[tuple[Place, _Change]], journal: str = "TRUNCATE") -> None:
        database = self._connect()
        database.executescript(
            f"PRAGMA journal_mode={journal}; PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON"
        )
        with database:
            database.execute("BEGIN")
            database.execute(TABLE)
            database.execute(f"PRAGMA user_version={FORMAT}")
            for place, change in changes:
                if change.text is None:
                    database.execute("DELETE FROM kept WHERE shelf = ? AND key = ?", place)
                else:
                    database.execute("REPLACE INTO kept VALUES (?, ?, ?)", (*place, change.text))

    def _commit_safely(self, changes: dict[Place, _Change]) -> bool:
        try:
            self._commit(changes.items())
        except (OSError, sqlite3.Error, InputError) as error:
            self._fail(error)
            return False
        self._replenish()
        return True

    def _commit_in_place(self, changes: dict[Place, _Change]) -> dict[Place, _Change]:
        """Needs no new space on the disk, but a crash during the write could damage the file.

        Returns the changes that were written: all that fit in the reserve, or at least the removals.
        """
        removals = {place: change for place, change in changes.items() if change.text is None}
        urgent = {place: change for place, change in changes.items() if change.urgent or place in removals}
        with suppress(OSError, sqlite3.Error, InputError):
            needed = 2 * sum(len(change.text or "") for change in changes.values())
            roomy = _free_bytes(self._connect()) - needed > RESERVE_BYTES // 4
            for part in filter(None, (changes if roomy else urgent, removals)):
                with suppress(sqlite3.OperationalError):
                    self._commit(part.items(), "MEMORY")
                    return part
        return {}

    def _replenish(self) -> None:
        """Pages that were once written and then freed stay in the file."""
        try:
            database = self._connect()
            if _free_bytes(database) < RESERVE_BYTES * 3 // 4:
                with database:
                    database.execute("INSERT INTO kept VALUES ('', '', zeroblob(?))", [RESERVE_BYTES])
                    database.execute("DELETE FROM kept WHERE shelf = ''")
            self.error = None
        except sqlite3.Error as error:
            self._fail(error)


def lock_folder(folder: Path) -> int:
    """The descriptor that holds the lock."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise SpoolInUse(f"events.spool: another Ringtrue is running, with {folder}") from None
    return descriptor


def _ask(database: sqlite3.Connection, pragma: str) -> int:
    return int(database.execute(f"PRAGMA {pragma}").fetchone()[0])


def _free_bytes(database: sqlite3.Connection) -> int:
    return _ask(database, "freelist_count") * _ask(database, "page_size")
