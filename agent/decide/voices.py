"""The voices within one leg, told apart by the speaker model, each with its own evidence."""

import base64

import numpy as np

from agent.decide.change import ChangeDetector
from agent.decide.evidence import Evidence
from agent.decide.identity import Resemblance
from agent.decide.monitoring import Monitoring
from agent.decide.voiceprints import unit
from agent.media.audio import Samples

MOST_VOICES = 6


class Voice:
    def __init__(self, number: int | None, fitted: Monitoring) -> None:
        self.number = number
        """None where speech is not told apart by voice."""
        self.evidence = Evidence()
        """Of all the speech that was matched to this voice."""
        self.change = ChangeDetector(fitted)
        self.resemblance: Resemblance | None = None
        self.accusation: Evidence | None = None
        """What it was found synthetic on."""
        self.heard_at_s = 0.0
        """How much of the leg's speech had been analysed when it last spoke."""
        self._embeddings: Samples = np.zeros(1, np.float32)

    @property
    def embedding(self) -> Samples:
        return unit(self._embeddings)

    def include(self, embedding: Samples, seconds: float) -> None:
        self._embeddings = self._embeddings + embedding * np.float32(seconds)

    def voiceprint(self) -> str:
        scaled = self._embeddings * (127 / np.abs(self._embeddings).max())
        return base64.b64encode(scaled.round().astype(np.int8).tobytes()).decode()


class Voices:
    def __init__(self, fitted: Monitoring) -> None:
        self._fitted = fitted
        self._numbered = 0
        self.all: list[Voice] = []

    def match(self, embedding: Samples) -> Voice:
        """The nearest voice, or a new one. The least important makes room, so that memory stays bounded."""
        likeness = [float(voice.embedding @ embedding) for voice in self.all]
        if likeness and max(likeness) >= self._fitted.same_voice:
            return self.all[likeness.index(max(likeness))]
        if len(self.all) == MOST_VOICES:
            self.all.remove(min(self.all, key=_importance))
        self._numbered += 1
        self.all.append(Voice(self._numbered, self._fitted))
        return self.all[-1]


def _importance(voice: Voice) -> tuple[bool, bool, float]:
    return bool(voice.accusation), voice.change.running, voice.evidence.seconds
