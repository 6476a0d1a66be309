"""Speech is judged in windows of 4.04 s, each growing by steps of 0.25 s."""

from collections.abc import Iterator, Mapping

import numpy as np

from agent.detect.detectors import Detector
from agent.media.audio import RATE, Samples
from agent.media.frontend import Leveller

STEP_ENDS = (*range(4_000, 64_000, 4_000), 64_600)
STEP_SECONDS = tuple(end / RATE for end in STEP_ENDS)
LAST_STEP = len(STEP_ENDS) - 1


class Window:
    """One window's levelled speech. The detectors run only when scores are asked for."""

    def __init__(self, detectors: Mapping[str, Detector]) -> None:
        self._scorers = {name: detector.start() for name, detector in detectors.items()}
        self._level = Leveller()
        self.speech = np.zeros(0, np.float32)
        self.step = -1

    @property
    def wanted(self) -> int:
        """Samples in the next step."""
        return STEP_ENDS[self.step + 1] - len(self.speech)

    def extend(self, speech: Samples) -> None:
        self.speech = np.concatenate([self.speech, self._level(speech)])
        self.step += 1

    def scores(self) -> dict[str, float]:
        return {name: score(self.speech) for name, score in self._scorers.items()}


class Windows:
    """Deals a stream of speech into one window after another."""

    def __init__(self, detectors: Mapping[str, Detector]) -> None:
        self._detectors = detectors
        self._waiting = np.zeros(0, np.float32)
        self._previous = self._waiting
        self.current = Window(detectors)

    def recent_speech(self) -> Samples:
        """The current window's, after that of the one before."""
        return np.concatenate([self._previous, self.current.speech])

    def feed(self, speech: Samples) -> Iterator[Window]:
        """Yield the current window each time that it has grown by a step."""
        self._waiting = np.concatenate([self._waiting, speech])
        while True:
            if self.current.step == LAST_STEP:
                self._previous, self.current = self.current.speech, Window(self._detectors)
            wanted = self.current.wanted
            if len(self._waiting) < wanted:
                return
            self.current.extend(self._waiting[:wanted])
            self._waiting = self._waiting[wanted:]
            yield self.current
