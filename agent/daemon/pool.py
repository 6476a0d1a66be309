"""A fixed number of threads that run every leg's models, so that no source ever waits for one."""

import itertools
import logging
import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from agent.daemon.analysis import Abandon, Analysis, End, NoMedia, Skip, Step
from agent.daemon.load import Load
from agent.engine import Engine
from agent.leg import Event, LegInfo
from agent.media.audio import Audio

BACKLOG_SAMPLES = 1_000_000
"""The most audio that waits for one leg: a minute at 16 kHz. More is counted, but not analysed."""
SHED_SHARE = 0.3
"""A re-examination that has begun is dropped only if a turn of it waits for this share of `max_wait_s`."""
PUT_OFF_S = 1.0
"""How long a leg rests before it asks again to be re-examined."""
GATHER_S = 0.005
HELP_AFTER_S = 0.02
"""The first thread to wake lets the source finish its round, and the others join in only if work is left.
Threads that share light work spend most of their time passing the interpreter's lock to and fro."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PoolSettings:
    """The [pool] table."""

    threads: int = field(default_factory=lambda: min(len(os.sched_getaffinity(0)), 4))
    max_legs: int = 500
    max_wait_s: float = 5.0
    no_media_s: float = 10.0

    def __post_init__(self) -> None:
        for key, value in vars(self).items():
            if not value > 0:
                raise ValueError(f"{key} must be above 0, not {value}")
        if self.threads > 256:
            raise ValueError(f"threads must be at most 256, not {self.threads}")


class PooledLeg:
    """A source's handle on a leg. It notes steps for a worker to take, under the pool's lock."""

    def __init__(self, pool: "Pool", analysis: Analysis, serial: int) -> None:
        self._pool = pool
        self.analysis = analysis
        self.serial = serial
        self.steps: list[Step] = []
        self.samples = 0
        self.silent_since: float | None = time.monotonic()
        self.ended = False
        self.urgent = True
        self.admitted = True
        """Whether it may go on listening after its first answer, until its next rest."""
        self.rest_s = 0.0

    @property
    def resting(self) -> bool:
        return self.rest_s > 0

    @property
    def listening(self) -> bool:
        return self.rest_s < float("inf")

    def align(self, clock_s: float) -> None: ...

    def feed(self, audio: Audio) -> None:
        with self._pool.lock:
            if audio.seconds <= self.rest_s or self.samples >= BACKLOG_SAMPLES:
                self.skip(audio.seconds)
            else:
                self.silent_since = None
                self.rest_s = 0.0
                self.samples += len(audio.samples)
                self.ask(audio)

    def skip(self, seconds: float) -> None:
        with self._pool.lock:
            self.silent_since = None
            self.rest_s -= seconds
            if self.steps and isinstance(last := self.steps[-1], Skip):
                self.steps[-1] = Skip(last.seconds + seconds)
            elif not self.ended:
                self.steps.append(Skip(seconds))  # It needs no turn of its own.

    def abandon(self, reason: str, **fields: Any) -> None:
        with self._pool.lock:
            self.silent_since = None
            self.rest_s = float("inf")
            self.ask(Abandon(reason, fields))

    def end(self, *, packets: int = 0, lost: int = 0) -> None:
        with self._pool.lock:
            self.report_silence()
            self.ask(End(packets, lost))
            self.ended = True

    def report_silence(self) -> None:
        """Give `defer` for a leg that has had no audio, once."""
        if self.silent_since is not None:
            self.silent_since = None
            self.ask(NoMedia())

    def ask(self, step: Step) -> None:
        if not self.ended:
            self.steps.append(step)
            self._pool.queue(self)


class Pool:
    """Serves legs that await a first verdict before others, the oldest first.

    Under overload the oldest calls are therefore judged in time, and the newest wait. A leg that has waited
    for `max_wait_s` gives up its audio, which costs next to nothing, so no queue outgrows that wait.
    """

    def __init__(self, engine: Engine, publish: Callable[[Event], None], settings: PoolSettings) -> None:
        self.lock = threading.Condition()
        self.engine = engine
        """That of new legs."""
        self.threads = settings.threads
        self.busy_s = 0.0
        self._publish = publish
        self._settings = settings
        self._serials = itertools.count()
        self._legs: set[PooledLeg] = set()
        self._waiting: dict[PooledLeg, float] = {}  # Since when, in that order.
        self._running: dict[PooledLeg, float] = {}  # Likewise.
        self._load = Load(settings.threads, settings.max_wait_s / 2)
        self._closing = False
        self._asleep = 0
        self._threads = [
            threading.Thread(target=self._work, name="pool", daemon=True) for _ in range(settings.threads)
        ]
        for thread in self._threads:
            thread.start()

    @property
    def legs(self) -> int:
        return len(self._legs)

    @property
    def resting(self) -> bool:
        """Whether no leg is listening or at work."""
        with self.lock:
            return not (self._waiting or self._running) and all(leg.resting for leg in self._legs)

    def wait_s(self) -> float:
        with self.lock:
            now = time.monotonic()
            return now - next(iter(self._waiting.values()), now)

    def oldest_turn(self) -> float:
        """When the longest of the turns that are running began, or now."""
        with self.lock:
            return next(iter(self._running.values()), time.monotonic())

    def open(self, info: LegInfo) -> PooledLeg:
        with self.lock:
            leg = PooledLeg(self, Analysis(self.engine, info), next(self._serials))
            if len(self._legs) >= self._settings.max_legs:
                leg.abandon("overload")
            self._legs.add(leg)
        return leg

    def queue(self, leg: PooledLeg) -> None:
        if leg not in self._running and leg not in self._waiting:
            self._waiting[leg] = time.monotonic()
            self.lock.notify()

    def check_media(self) -> None:
        """Report the legs whose audio has not come. To be called every second or so."""
        overdue = time.monotonic() - self._settings.no_media_s
        with self.lock:
            for leg in self._legs:
                if leg.silent_since is not None and leg.silent_since < overdue:
                    leg.report_silence()

    def close(self) -> None:
        """End the legs that are still open, and return once all their events are out."""
        with self.lock:
            for leg in self._legs:
                leg.end()
            self._closing = True
            self.lock.notify_all()
        for thread in self._threads:
            thread.join()

    def _work(self) -> None:
        while self._await_work():
            with self.lock:
                if not self._waiting:
                    continue
                leg = self._next()
                waited = (time.monotonic() - self._waiting.pop(leg)) / self._settings.max_wait_s
                steps, leg.steps, leg.samples = leg.steps, [], 0
                self._running[leg] = time.monotonic()
                if not leg.urgent:
                    leg.admitted = waited < SHED_SHARE and (leg.admitted or self._admits(steps))
            try:
                for event in leg.analysis.run(steps, spare=leg.admitted, late=waited > 1):
                    self._publish(event)
            except Exception:  # The other legs still need this thread.
                log.exception("a leg's events were lost")
            with self.lock:
                self._settle(leg, steps)

    def _await_work(self) -> bool:
        """Returns False once the pool has closed, and nothing is left to do."""
        with self.lock:
            if self._waiting or self._closing:
                return bool(self._waiting)
            self._asleep += 1
            self.lock.wait()
            first = self._asleep == self.threads
            self._asleep -= 1
        time.sleep(GATHER_S if first else HELP_AFTER_S)
        return True

    def _next(self) -> PooledLeg:
        first, since = next(iter(self._waiting.items()))
        if time.monotonic() - since > self._settings.max_wait_s:
            return first
        return min((leg for leg in self._waiting if leg.urgent), key=lambda leg: leg.serial, default=first)

    def _admits(self, steps: list[Step]) -> bool:
        return any(isinstance(step, Audio) for step in steps) and self._load.admit()

    def _settle(self, leg: PooledLeg, done: list[Step]) -> None:
        worked_s = time.monotonic() - self._running.pop(leg)
        self.busy_s += worked_s
        self._load.add(worked_s)
        leg.urgent = leg.analysis.urgent
        arrived_s = sum(step.seconds for step in leg.steps if isinstance(step, Audio | Skip))
        resting_s = leg.analysis.resting_s
        leg.rest_s = (resting_s or (0 if leg.admitted else PUT_OFF_S)) - arrived_s
        leg.admitted = leg.urgent or (leg.admitted and not resting_s)
        if isinstance(done[-1], End):
            self._legs.remove(leg)
        elif not all(isinstance(step, Skip) for step in leg.steps):
            self.queue(leg)
