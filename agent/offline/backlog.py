"""Lets one reader keep many threads busy: each leg's work runs in order, beside that of other legs."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from typing import Any

from agent.engine import Engine
from agent.events.record import Fields, fields_of
from agent.events.types import Event
from agent.leg import Leg, LegInfo
from agent.media.audio import Audio

READ_AHEAD_BYTES = 16 << 20
STEP_BYTES = 1000
"""What a step weighs besides its audio."""
BATCH_BYTES = 32_000
"""A leg's steps go to a thread once they weigh this much, which is a second of narrowband audio."""
MOST_UNTAKEN_LEGS = 1000

_Step = Callable[[], list[Event] | None]


class Backlog:
    """The consumer of one file. Unlike the daemon's, it makes the reader wait rather than drop audio."""

    def __init__(self, engine: Engine, workers: Executor) -> None:
        self._engine, self._workers = engine, workers
        lock = threading.Lock()
        self._room, self._progress = threading.Condition(lock), threading.Condition(lock)
        self._waiting_bytes = 0
        self._ended: deque[_BacklogLeg] = deque()
        self._closed = False
        self._failure: BaseException | None = None

    def open(self, info: LegInfo) -> "_BacklogLeg":
        return _BacklogLeg(self, self._engine.open(info))

    def close(self) -> None:
        """The reader has ended its last leg."""
        with self._progress:
            self._closed = True
            self._progress.notify()

    def fail(self, error: BaseException) -> None:
        """Drop the work, and raise this in the reader and from `legs`."""
        with self._room:
            self._failure = self._failure or error
            self._room.notify()
            self._progress.notify()

    def check(self) -> None:
        if self._failure:
            raise self._failure

    def legs(self) -> Iterator[list[Fields]]:
        """Each leg's events, in the order that the reader ended them. For a thread other than the reader."""
        while True:
            with self._progress:
                self._progress.wait_for(
                    lambda: self._failure or (not self._ended[0].batches if self._ended else self._closed)
                )
                self.check()
                if not self._ended:
                    return
                leg = self._ended.popleft()
                self._make_room()
            yield leg.events

    def add(self, leg: "_BacklogLeg", steps: list[_Step], weight: int, last: bool) -> None:
        with self._room:
            if self._fullness > 1:
                self._room.wait_for(lambda: self._failure or self._fullness < 0.75)
            self.check()
            self._waiting_bytes += weight
            leg.batches.append((steps, weight))
            if last:
                self._ended.append(leg)
            if len(leg.batches) == 1:
                self._workers.submit(self._work, leg)

    @property
    def _fullness(self) -> float:
        return max(self._waiting_bytes / READ_AHEAD_BYTES, len(self._ended) / MOST_UNTAKEN_LEGS)

    def _make_room(self) -> None:
        if self._fullness < 0.75:
            self._room.notify()

    def _work(self, leg: "_BacklogLeg") -> None:
        while not self._failure:
            steps, weight = leg.batches[0]
            try:
                for step in steps:
                    leg.events += map(fields_of, step() or [])
            except Exception as error:
                self.fail(error)
            with self._room:
                leg.batches.popleft()
                self._waiting_bytes -= weight
                self._make_room()
                if not leg.batches:
                    if self._ended and leg is self._ended[0]:
                        self._progress.notify()
                    return


class _BacklogLeg:
    def __init__(self, backlog: Backlog, leg: Leg) -> None:
        self._backlog, self._leg = backlog, leg
        self._steps: list[_Step] = []
        self._weight = 0
        self.batches: deque[tuple[list[_Step], int]] = deque()
        self.events: list[Fields] = []

    @property
    def listening(self) -> bool:
        """Always, because what is skipped must not depend on how far the threads have come."""
        return True

    def align(self, clock_s: float) -> None:
        """A leg on its own has no use for the time."""

    def feed(self, audio: Audio) -> None:
        self._add(lambda: self._leg.feed(audio), audio.samples.nbytes)

    def skip(self, seconds: float) -> None:
        self._add(lambda: self._leg.skip(seconds))

    def abandon(self, reason: str, **fields: Any) -> None:
        self._add(lambda: self._leg.abandon(reason, **fields))

    def end(self, *, packets: int = 0, lost: int = 0) -> None:
        self._add(lambda: self._leg.end(packets=packets, lost=lost), last=True)

    def _add(self, step: _Step, audio_bytes: int = 0, last: bool = False) -> None:
        self._steps.append(step)
        self._weight += STEP_BYTES + audio_bytes
        if last or self._weight >= BATCH_BYTES:
            steps, weight, self._steps, self._weight = self._steps, self._weight, [], 0
            self._backlog.add(self, steps, weight, last)
