"""Remembers detectors' scores, so that a long job can stop and go on, and no speech is scored twice."""

import hashlib
import sqlite3
from dataclasses import dataclass
from pathlib import Path

from agent.detect.detectors import Detector, Scorer
from agent.errors import InputError
from agent.media.audio import Samples

APPLICATION_ID = int.from_bytes(b"RtS1", "big")
"""SQLite keeps this in the file's header. The last letter is the format's version."""


class ScoreCache:
    """An SQLite file, which processes may share. Without a path, it lasts as long as the process."""

    def __init__(self, path: Path | None) -> None:
        try:
            if path and path.is_file() and path.stat().st_size == 1:  # SQLite takes that for an empty file.
                raise sqlite3.DatabaseError("file is not a database")
            self._db = sqlite3.connect(path or "", timeout=60, isolation_level=None)
            self._db.execute("BEGIN IMMEDIATE")
            if not self._db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
                self._db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                self._db.execute("CREATE TABLE scores (key BLOB PRIMARY KEY, score REAL) WITHOUT ROWID")
            self._db.execute("COMMIT")
            if self._db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
                raise sqlite3.DatabaseError("it is another program's database")
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF")
        except sqlite3.Error as error:
            raise InputError(f"{path} cannot be used as a score cache ({error}): name a new file") from None

    def get(self, key: bytes) -> float | None:
        row = self._db.execute("SELECT score FROM scores WHERE key = ?", (key,)).fetchone()
        return row[0] if row else None

    def add(self, key: bytes, score: float) -> None:
        self._db.execute("INSERT OR IGNORE INTO scores VALUES (?, ?)", (key, score))

    def close(self) -> None:
        self._db.close()


@dataclass(frozen=True)
class CachedDetector:
    detector: Detector
    checksum: str
    cache: ScoreCache

    def start(self) -> Scorer:
        score = self.detector.start()
        digest, digested = hashlib.sha256(self.checksum.encode()), 0

        def remembered(speech: Samples) -> float:
            nonlocal digested
            digest.update(speech[digested:].tobytes())
            digested, key = len(speech), digest.digest()[:12]
            if (known := self.cache.get(key)) is None:
                self.cache.add(key, known := score(speech))
            return known

        return remembered
