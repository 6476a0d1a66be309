"""Named voices, as embeddings: the enrolled people, or the shipped reference speakers. No audio is kept."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from agent import numbers, stored
from agent.detect.bundle import Bundle
from agent.media.audio import Samples

FORMAT = 2
"""Format 1 has no `numbers` and no `baseline`, and is read as if they were empty."""


def unit(vector: Samples) -> Samples:
    return np.asarray(vector / np.linalg.norm(vector), dtype=np.float32)


@dataclass(frozen=True)
class Voiceprint:
    model: str
    """The checksum of the speaker model. Another model's embeddings cannot be compared with it."""
    speech_s: float
    embedding: tuple[float, ...]
    numbers: tuple[str, ...] = ()
    """The person's telephone numbers, bare."""
    baseline: Mapping[str, float] = field(default_factory=dict)
    """Each detector's mean raw score for the person's recordings, by the detector's checksum."""

    def __post_init__(self) -> None:
        if not abs(np.linalg.norm(self.embedding) - 1) < 0.01:
            raise ValueError("an embedding must have length 1")
        if not np.isfinite(list(self.baseline.values())).all() or not all(map(str.strip, self.numbers)):
            raise ValueError("a baseline must hold finite scores, and a number must not be empty")

    def scores(self, bundle: Bundle) -> dict[str, float] | None:
        """The baseline by detector name, if all of this bundle's detectors have scored the person."""
        checksums = {name: bundle.checksums[name] for name in bundle.detectors}
        if not self.baseline.keys() >= set(checksums.values()):
            return None
        return {name: self.baseline[checksum] for name, checksum in checksums.items()}


def load(path: Path) -> dict[str, Voiceprint]:
    with stored.reading(path, "voiceprint", FORMAT) as fields:
        prints = {name: Voiceprint(**entry) for name, entry in fields["speakers"].items()}
        return {
            name: replace(entry, embedding=tuple(entry.embedding), numbers=tuple(entry.numbers))
            for name, entry in prints.items()
        }


def save(path: Path, prints: Mapping[str, Voiceprint], mode: int = 0o600) -> None:
    stored.write(path, FORMAT, {"speakers": {name: vars(entry) for name, entry in prints.items()}}, mode)


class Gallery:
    """The voiceprints that one speaker model can use, ready to be compared with a leg."""

    def __init__(self, prints: Mapping[str, Voiceprint], model: str | None) -> None:
        self.names = [name for name, entry in prints.items() if entry.model == model]
        self.stale = [name for name, entry in prints.items() if entry.model != model]
        self._numbers = [(number, name) for name in self.names for number in prints[name].numbers]
        self._rows = np.array([prints[name].embedding for name in self.names], dtype=np.float32)

    def similarities(self, embedding: Samples) -> Samples:
        return self._rows.reshape(-1, len(embedding)) @ embedding

    def owners(self, number: str) -> list[str]:
        """The people whose number this is."""
        given = numbers.bare(number) if self._numbers else ""
        return [name for own, name in self._numbers if numbers.same(own, given)]
