"""A sequential change detector for one voice: has its speech begun to sound synthetic?

A CUSUM says when a suspicious run begins and ends. Within the run, every possible starting point is tried, as
in a window-limited likelihood ratio test. Its false alarms per hour are the same however long a call lasts.
"""

import math
from collections import deque

import numpy as np

from agent.decide.evidence import Evidence
from agent.decide.monitoring import Monitoring

SUSPICIOUS = 1.25
"""The CUSUM's reference value, in log-odds."""
MOST_SEGMENTS = 16
FEWEST_S = 3.0
"""An accusation needs this much suspicious speech, so that no single segment can make one."""
FAMILIAR_S = (2.0, 6.0)
"""A voice grows familiar between these amounts of speech before a run. A segment may hold two voices."""


class ChangeDetector:
    def __init__(self, fitted: Monitoring) -> None:
        self._fitted = fitted
        self._run: deque[Evidence] = deque(maxlen=MOST_SEGMENTS)
        self._heard_s = 0.0
        self.peak = -math.inf
        """The highest spoof threshold, in log-odds, that the latest segment makes the voice pass."""
        self.evidence = Evidence()
        """The part of the run that passes it."""
        self.doubted = False

    @property
    def running(self) -> bool:
        return bool(self._run)

    def reset(self) -> None:
        self._run.clear()

    def add(self, segment: Evidence) -> None:
        self._heard_s += segment.seconds
        self._run.append(segment)
        self.peak = -math.inf
        if sum((each.log_odds - SUSPICIOUS) * each.seconds for each in self._run) <= 0:
            self.reset()
        fitted, tail, suspicious_s = self._fitted, Evidence(), 0.0
        for each in reversed(self._run):
            tail = each + tail
            suspicious_s += each.seconds * (each.log_odds > SUSPICIOUS)
            brevity = fitted.brevity / tail.seconds
            self.doubted |= tail.log_odds - brevity >= fitted.doubt
            familiar = float(np.interp(self._heard_s - tail.seconds, FAMILIAR_S, (0, 1)))
            peak = tail.log_odds - max(fitted.margin + brevity + fitted.familiarity * familiar, 0)
            if suspicious_s >= FEWEST_S and peak > self.peak:
                self.peak, self.evidence = peak, tail
