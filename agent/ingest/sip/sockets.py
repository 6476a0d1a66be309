"""Keeps a worker within PJSIP's table of sockets. Its size is fixed at compile time, and overflow aborts."""

import os
import time
from collections import deque

KEPT_S = 0.7
"""PJSIP keeps a closed socket's place for half a second."""


class SocketBudget:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._granted = 0
        self._history = deque([(time.monotonic(), _open_files(), 0)])

    def count(self) -> None:
        """To be called whenever sockets may have been opened or closed."""
        now = time.monotonic()
        self._history.append((now, _open_files(), self._granted))
        while len(self._history) > 1 and self._history[1][0] < now - KEPT_S:
            self._history.popleft()

    def grant(self, sockets: int) -> bool:
        """Whether there is room, even if all that were lately open or granted still hold a place."""
        self.count()
        taken = max(files + self._granted - granted for _, files, granted in self._history)
        if taken + sockets > self._limit:
            return False
        self._granted += sockets
        return True


def _open_files() -> int:
    return len(os.listdir("/proc/self/fd"))  # noqa: PTH208 - a Path for each would be the main cost
