"""How busy the pool is, smoothed, which decides whether a re-examination may begin."""

import math
import time
from collections.abc import Callable

SPARE_BELOW = 0.75
EXPECTED_S = 0.2
"""Charged when a re-examination begins, since its work comes seconds later. Else all would begin at once."""


class Load:
    def __init__(self, threads: int, memory_s: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._memory_s = memory_s
        self._capacity_s = threads * memory_s
        self._clock = clock
        self._work_s, self._as_of = 0.0, clock()

    def add(self, work_s: float) -> None:
        now = self._clock()
        self._work_s = self._work_s * math.exp((self._as_of - now) / self._memory_s) + work_s
        self._as_of = now

    def admit(self) -> bool:
        self.add(0)
        spare = self._work_s < SPARE_BELOW * self._capacity_s
        self.add(EXPECTED_S * spare)
        return spare
