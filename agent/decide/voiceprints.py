"""Named voices, as embeddings: the enrolled people, or the shipped reference speakers. No audio is kept."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from agent import stored
from agent.media.audio import Samples

FORMAT = 1
REFERENCE = stored.shipped("calibration_tables") / "prototypes.json"


def default_store() -> Path:
    return Path.home() / ".local/state/ringtrue/enrollments.json"


def unit(vector: Samples) -> Samples:
    return np.asarray(vector / np.linalg.norm(vector), dtype=np.float32)


@dataclass(frozen=True)
class Voiceprint:
    model: str
    """The checksum of the speaker model. Another model's embeddings cannot be compared with it."""
    speech_s: float
    embedding: tuple[float, ...]

    def __post_init__(self) -> None:
        if not abs(np.linalg.norm(self.embedding) - 1) < 0.01:
            raise ValueError("an embedding must have length 1")


def load(path: Path) -> dict[str, Voiceprint]:
    with stored.reading(path, "voiceprint", FORMAT) as fields:
        prints = {name: Voiceprint(**entry) for name, entry in fields["speakers"].items()}
        return {name: replace(entry, embedding=tuple(entry.embedding)) for name, entry in prints.items()}


def save(path: Path, prints: Mapping[str, Voiceprint], mode: int = 0o600) -> None:
    stored.write(path, FORMAT, {"speakers": {name: vars(entry) for name, entry in prints.items()}}, mode)


class Voices:
    """The voiceprints that one speaker model can use, ready to be compared with a leg."""

    def __init__(self, prints: Mapping[str, Voiceprint], model: str | None) -> None:
        self.names = [name for name, entry in prints.items() if entry.model == model]
        self.stale = [name for name, entry in prints.items() if entry.model != model]
        self._rows = np.array([prints[name].embedding for name in self.names], dtype=np.float32)

    def similarities(self, embedding: Samples) -> Samples:
        return self._rows.reshape(-1, len(embedding)) @ embedding
