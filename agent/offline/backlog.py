"""Lets one reader keep many threads busy: each leg's work runs in order, beside that of other legs."""

import math
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import CancelledError, Executor
from typing import Any

from agent.engine import Engine
from agent.leg import Event, Leg, LegInfo
from agent.media.audio import Audio

READ_AHEAD_BYTES = 16 << 20
STEP_BYTES = 1000
"""What a step weighs besides its audio."""

_Step = Callable[[], list[Event] | None]


class Backlog:
    """The consumer of one file. Unlike the daemon's, it makes the reader wait rather than drop audio."""

    resting = False

    def __init__(self, engine: Engine, workers: Executor, cancelled: threading.Event) -> None:
        self._engine, self._workers, self._cancelled = engine, workers, cancelled
        self._changed = threading.Condition()
        self._waiting_bytes = 0
        self._failure: Exception | None = None
        self._events: list[list[Event]] = []

    def open(self, info: LegInfo) -> "_QueuedLeg":
        self._events.append([])
        return _QueuedLeg(self, self._engine.open(info), self._events[-1])

    def report(self, event: Event) -> None:
        self._events.append([event])

    def finish(self) -> list[Event]:
        """Wait for all the work. The events come leg by leg, in the order that the legs began."""
        with self._changed:
            self._changed.wait_for(lambda: not self._waiting_bytes)
        self.check()
        return [event for events in self._events for event in events]

    def check(self) -> None:
        if self._failure:
            raise self._failure
        if self._cancelled.is_set():
            raise CancelledError

    def add(self, leg: "_QueuedLeg", step: _Step, audio_bytes: int = 0) -> None:
        self.check()
        with self._changed:
            if self._waiting_bytes > READ_AHEAD_BYTES:
                self._changed.wait_for(lambda: self._waiting_bytes < READ_AHEAD_BYTES * 3 // 4)
            self._waiting_bytes += STEP_BYTES + audio_bytes
            leg.steps.append((step, STEP_BYTES + audio_bytes))
            if len(leg.steps) == 1:
                self._workers.submit(self._work, leg)

    def _work(self, leg: "_QueuedLeg") -> None:
        while True:
            step, weight = leg.steps[0]
            try:
                self.check()
                leg.events += step() or []
            except Exception as error:  # The reader raises it.
                self._failure = error
            with self._changed:
                leg.steps.popleft()
                self._waiting_bytes -= weight
                if self._waiting_bytes < READ_AHEAD_BYTES * 3 // 4:
                    self._changed.notify()
                if not leg.steps:
                    return


class _QueuedLeg:
    def __init__(self, backlog: Backlog, leg: Leg, events: list[Event]) -> None:
        self._backlog, self._leg = backlog, leg
        self.events = events
        self.steps: deque[tuple[_Step, int]] = deque()

    @property
    def resting(self) -> bool:
        """Only a rest without end counts. Skipping a shorter one would make results depend on timing."""
        return self._leg.resting_s == math.inf

    def feed(self, audio: Audio) -> None:
        self._backlog.add(self, lambda: self._leg.feed(audio), audio.samples.nbytes)

    def skip(self, seconds: float) -> None:
        self._backlog.add(self, lambda: self._leg.skip(seconds))

    def abandon(self, reason: str, **fields: Any) -> None:
        self._backlog.add(self, lambda: self._leg.abandon(reason, **fields))

    def end(self, *, packets: int = 0, lost: int = 0) -> None:
        self._backlog.add(self, lambda: self._leg.end(packets=packets, lost=lost))
