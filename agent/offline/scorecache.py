"""Remembers detectors' scores, so that a long job can stop and go on, and no speech is scored twice."""

import hashlib
import struct
from dataclasses import dataclass
from pathlib import Path

from agent.detect.detectors import Detector, Scorer
from agent.media.audio import Samples

RECORD = struct.Struct("<12sf")


class ScoreCache:
    """Processes may share one file: each appends whole records."""

    def __init__(self, path: Path | None) -> None:
        self._file = path.open("ab", buffering=0) if path else None
        saved = path.read_bytes() if path else b""
        self.scores: dict[bytes, float] = dict(RECORD.iter_unpack(saved[: len(saved) // 16 * 16]))

    def add(self, key: bytes, score: float) -> None:
        record = RECORD.pack(key, score)
        self.scores[key] = RECORD.unpack(record)[1]
        if self._file:
            self._file.write(record)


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
            if key not in self.cache.scores:
                self.cache.add(key, score(speech))
            return self.cache.scores[key]

        return remembered
