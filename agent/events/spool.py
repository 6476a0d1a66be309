"""What must outlast the process. It is written behind, so that a slow or full disk stops nothing."""

import fcntl
import logging
import os
import sqlite3
import threading
from contextlib import ExitStack, closing
from pathlib import Path

from agent.errors import InputError

FORMAT = 1
WRITE_EVERY_S = 0.2
MAX_UNWRITTEN = 100_000

log = logging.getLogger(__name__)


class SpoolInUse(InputError):
    pass


class Spool:
    """Texts by shelf and key. This one keeps nothing."""

    def kept(self, shelf: str) -> dict[str, str]:
        """What the last process left there, oldest first. It is given once."""
        return {}

    def write(self, shelf: str, key: str, text: str | None) -> None:
        """None removes the key."""

    def close(self) -> None:
        """Write what is left."""


class DiskSpool(Spool):
    def __init__(self, folder: Path) -> None:
        self._path = folder / "spool.sqlite3"
        self._kept: dict[str, dict[str, str]] = {}
        with ExitStack() as opened:
            try:
                folder.mkdir(0o700, parents=True, exist_ok=True)
                opened.callback(os.close, lock := os.open(folder, os.O_RDONLY))
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._database = opened.enter_context(closing(self._open_or_replace()))
            except BlockingIOError:
                raise SpoolInUse(f"events.spool: another Ringtrue is running, with {folder}") from None
            except (OSError, sqlite3.Error) as error:
                raise InputError(f"events.spool: cannot keep events in {folder}: {error}") from None
            self._opened = opened.pop_all()
        self._unwritten: dict[tuple[str, str], str | None] = {}
        self._lock = threading.Lock()
        self._failing = False
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_writing, name="spool", daemon=True)
        self._thread.start()

    def kept(self, shelf: str) -> dict[str, str]:
        return self._kept.pop(shelf, {})

    def write(self, shelf: str, key: str, text: str | None) -> None:
        with self._lock:
            self._unwritten[shelf, key] = text
            if len(self._unwritten) > MAX_UNWRITTEN:
                del self._unwritten[next(iter(self._unwritten))]

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._opened.close()

    def _open_or_replace(self) -> sqlite3.Connection:
        try:
            return self._open()
        except sqlite3.OperationalError:  # The disk or the permissions, and not the file's contents.
            raise
        except sqlite3.DatabaseError as error:
            aside = self._path.replace(self._path.with_suffix(".damaged"))
            log.error("the spool is damaged (%s): it is now %s, and a new one is begun", error, aside)
            return self._open()

    def _open(self) -> sqlite3.Connection:
        self._path.touch(0o600)
        with ExitStack() as opened:
            database = opened.enter_context(closing(sqlite3.connect(self._path, check_same_thread=False)))
            if (found := database.execute("PRAGMA user_version").fetchone()[0]) not in (0, FORMAT):
                raise InputError(f"{self._path} has spool format {found}, and this Ringtrue reads {FORMAT}")
            database.executescript(
                f"PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA user_version={FORMAT};"
                "CREATE TABLE IF NOT EXISTS kept (shelf TEXT, key TEXT, text TEXT, UNIQUE (shelf, key))"
            )
            for shelf, key, text in database.execute("SELECT * FROM kept ORDER BY rowid").fetchall():
                self._kept.setdefault(shelf, {})[key] = text
            opened.pop_all()
        return database

    def _keep_writing(self) -> None:
        while not self._closing.wait(WRITE_EVERY_S):
            self._flush()
        self._flush()

    def _flush(self) -> None:
        with self._lock:
            changes, self._unwritten = self._unwritten, {}
        try:
            with self._database as database:
                for place, text in changes.items():
                    if text is None:
                        database.execute("DELETE FROM kept WHERE shelf = ? AND key = ?", place)
                    else:
                        database.execute("REPLACE INTO kept VALUES (?, ?, ?)", (*place, text))
            self._failing = False
        except sqlite3.Error as error:
            if not self._failing:
                log.error(
                    "cannot write %s (%s): waiting events will not survive a restart", self._path, error
                )
            self._failing = True
            with self._lock:
                self._unwritten = changes | self._unwritten
