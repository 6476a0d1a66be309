"""The SQLite file: its format, its transactions and its backups."""

import os
import secrets
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from agent.errors import InputError
from agent.stored import check_writable

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"Rtru", "big")
BUSY_TIMEOUT_S = 4.0
"""How long a write waits for another. It is under the time that a gateway waits for its webhook."""

Parameters = Sequence[Any] | Mapping[str, Any]


class Database:
    """Threads can share it, since each gets a connection of its own. So can processes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._local = threading.local()
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            _create_private(path)
        try:
            self._check_format()
        except sqlite3.DatabaseError as error:
            raise InputError(f"cannot use {path} as the console's database: {error}") from None

    def execute(self, sql: str, parameters: Parameters = ()) -> sqlite3.Cursor:
        return self._connection.execute(sql, parameters)

    def value(self, sql: str, parameters: Parameters = ()) -> Any:
        """The first column of the first row, or None without a row."""
        with closing(self.execute(sql, parameters)) as rows:
            return next(rows, [None])[0]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Once the block is left, its changes are on disk. After an exception, none of them are."""
        self.execute("BEGIN IMMEDIATE")
        with self._connection:
            yield

    def secret(self, name: str) -> str:
        """A random value that is made on first use, and then kept."""
        select = "SELECT value FROM secrets WHERE name = ?"
        if not self.value(select, [name]):
            self.execute("INSERT OR IGNORE INTO secrets VALUES (?, ?)", [name, secrets.token_hex(32)])
        return str(self.value(select, [name]))

    def scrub(self) -> bool:
        """Empty the write-ahead log, where deleted rows linger. False if a reader kept it from that."""
        return not self.value("PRAGMA wal_checkpoint(TRUNCATE)")

    def back_up(self, target: Path) -> None:
        """A consistent copy, taken while the console runs. It gets its name only once it is whole."""
        check_writable(target)
        if target.exists():
            raise InputError(f"{target} exists already: give the backup a new name")
        draft = target.with_name(f".{target.name}.draft")
        draft.unlink(missing_ok=True)
        _create_private(draft)
        try:
            self.execute("VACUUM INTO ?", [str(draft.absolute())])
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            draft.rename(target)
        finally:
            draft.unlink(missing_ok=True)

    def close(self) -> None:
        """Closes the calling thread's connection."""
        if connection := vars(self._local).pop("connection", None):
            connection.close()

    @property
    def _connection(self) -> sqlite3.Connection:
        if not hasattr(self._local, "connection"):
            opened = sqlite3.connect(self.path, BUSY_TIMEOUT_S, isolation_level=None)
            opened.row_factory = sqlite3.Row
            opened.executescript("PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON; PRAGMA secure_delete=ON")
            self._local.connection = opened
        connection: sqlite3.Connection = self._local.connection
        return connection

    def _check_format(self) -> None:
        if not self.value("SELECT count(*) FROM sqlite_master"):
            schema = Path(__file__).with_name("schema.sql").read_text("utf-8")
            stamp = f"PRAGMA application_id={APPLICATION_ID}; PRAGMA user_version={FORMAT};"
            self._connection.executescript(f"BEGIN IMMEDIATE; {schema} {stamp} COMMIT")
        if self.value("PRAGMA application_id") != APPLICATION_ID:
            raise InputError(f"{self.path} is another program's database")
        if (found := self.value("PRAGMA user_version")) != FORMAT:
            raise InputError(f"{self.path} has format {found}, and this Ringtrue reads format {FORMAT}")
        self.value("PRAGMA journal_mode=WAL")


def _create_private(path: Path) -> None:
    path.touch(0o600)
    if os.geteuid() == 0:  # The service's user must be able to open what `sudo` makes for it.
        folder = path.parent.stat()
        os.chown(path, folder.st_uid, folder.st_gid, follow_symlinks=False)
