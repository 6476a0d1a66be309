"""A leg's first answer comes from a window of speech that grows to 4.04 s, by steps of 0.25 s."""

from collections.abc import Iterator, Mapping

import numpy as np

from agent.detect.detectors import Detector
from agent.media.audio import Samples
from agent.media.frontend import Leveller

STEP_RATE = 16_000
STEP_ENDS = (*range(4_000, 64_000, 4_000), 64_600)
"""In samples at `STEP_RATE`."""
STEP_SECONDS = tuple(end / STEP_RATE for end in STEP_ENDS)
LAST_STEP = len(STEP_ENDS) - 1


def step_ends(rate: int) -> tuple[int, ...]:
    return tuple(end * rate // STEP_RATE for end in STEP_ENDS)


class Window:
    """One window's levelled speech. The detectors run only when scores are asked for."""

    def __init__(self, detectors: Mapping[str, Detector], rate: int = STEP_RATE) -> None:
        self._scorers = {name: detector.start() for name, detector in detectors.items()}
        self._ends = step_ends(rate)
        self._level = Leveller()
        self.speech = np.zeros(0, np.float32)
        self.step = -1
        self.waiting = self.speech
        """Speech, not yet levelled, that no step has taken."""

    def feed(self, speech: Samples) -> Iterator[int]:
        """Yield each step that the window grows to, up to the last."""
        self.waiting = np.concatenate([self.waiting, speech])
        while self.step < LAST_STEP and len(self.waiting) >= (
            size := self._ends[self.step + 1] - len(self.speech)
        ):
            self.speech = np.concatenate([self.speech, self._level(self.waiting[:size])])
            self.waiting = self.waiting[size:]
            self.step += 1
            yield self.step

    def scores(self) -> dict[str, float]:
        return {name: score(self.speech) for name, score in self._scorers.items()}
