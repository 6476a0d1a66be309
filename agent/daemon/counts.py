"""Running totals of what the daemon has seen, which the metrics give whole and health looks back over."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable

from agent.events.types import CallRefused, Commit, Defer, Event, SourceError

WINDOW_S = 65.0
"""A little over a minute, so that a fault that is reported once a minute is always in it."""

Key = tuple[str, str]
"""What is counted, such as `defers`, and its label, such as the reason."""


class Counts:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._totals: Counter[Key] = Counter()
        self._snapshots: deque[tuple[float, Counter[Key]]] = deque([(clock(), Counter())])

    def add(self, name: str, label: str) -> None:
        with self._lock:
            self._totals[name, label] += 1

    def set(self, name: str, label: str, total: int) -> None:
        """For a total that something else keeps."""
        with self._lock:
            self._totals[name, label] = total

    def note(self, event: Event) -> None:
        self.add("events", event.name())
        if isinstance(event, Commit):
            self.add("commits", event.verdict)
        elif isinstance(event, Defer):
            self.add("defers", event.reason)
        elif isinstance(event, CallRefused):
            self.add("calls_refused", event.reason)
        elif isinstance(event, SourceError):
            self.add("source_errors", "peer" if event.peer else "source")

    def totals(self) -> Counter[Key]:
        with self._lock:
            return self._totals.copy()

    def recent(self) -> Counter[Key]:
        """What was counted in the last `WINDOW_S`. It must be asked for every second or so."""
        with self._lock:
            now, snapshots = self._clock(), self._snapshots
            if now - snapshots[-1][0] >= 1:
                snapshots.append((now, self._totals.copy()))
            while len(snapshots) > 1 and now - snapshots[1][0] >= WINDOW_S:
                snapshots.popleft()
            return self._totals - snapshots[0][1]
