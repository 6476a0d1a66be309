"""A fixed number of threads that run every leg's models, so that no source ever waits for one."""

import itertools
import logging
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from agent.daemon.queued import QueuedLeg, Step
from agent.engine import Engine
from agent.events.types import Defer, Event
from agent.leg import LegInfo, Phase
from agent.media.audio import Audio
from agent.settings import PoolSettings

BACKLOG_SAMPLES = 32_000_000
"""The audio that may wait for all legs together, 128 MB. Beyond it, each leg is held to an equal share."""
SAMPLE_S = 6.0
"""The most audio in one turn. A leg that has had its first answer, and waits this long for a turn, keeps only
so much of its latest audio."""
STALE_S = 0.2
"""Less audio than is worth a turn gets one anyway, once no more has come for this long."""
MOST_STEPS = 200
"""A leg with so many steps waiting gets a turn, even if none of them is audio."""
GATHER_S = 0.005
HELP_AFTER_S = 0.02
"""The first thread to wake lets the source finish its round, and the others join in only if work is left.
Threads that share light work spend most of their time passing the interpreter's lock to and fro."""

log = logging.getLogger(__name__)


@dataclass
class Totals:
    """Counts since the start."""

    opened: int = 0
    refused: int = 0
    """Legs whose first audio found no place under `max_legs`."""
    overloaded: int = 0
    """Legs that were deferred for overload, those refused included."""
    failed: int = 0
    """Legs whose analysis ended in an error."""
    audio_s: float = 0.0
    """The audio that was offered for analysis."""
    unheard_s: float = 0.0
    """The part of it that was dropped for want of room or CPU."""
    unplaced: int = 0
    """Legs that are without a place now."""


class Pool:
    """Serves legs that await a first answer before all others, the oldest first.

    The others are served in rounds, each in a new random order. So under overload every leg is sampled
    evenly, and a caller cannot tell which seconds will be heard.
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
        self._totals = Totals()
        self._legs: set[QueuedLeg] = set()
        self._placed: dict[QueuedLeg, float] = {}  # Each of these holds since when, in that order.
        self._waiting: dict[QueuedLeg, float] = {}
        self._running: dict[QueuedLeg, float] = {}
        self._unplaced: set[QueuedLeg] = set()
        self._first: set[QueuedLeg] = set()  # The waiting legs that go before the round.
        self._round: list[QueuedLeg] = []
        self._samples = 0
        """An estimate of the audio that waits, which `check_media` corrects."""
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
    def idle(self) -> bool:
        with self.lock:
            return not (self._waiting or self._running)

    def totals(self) -> Totals:
        with self.lock:
            return replace(self._totals, unplaced=len(self._unplaced))

    def wait_s(self) -> float:
        with self.lock:
            now = time.monotonic()
            return now - next(iter(self._waiting.values()), now)

    def oldest_turn(self) -> float:
        """When the longest of the turns that are running began, or now."""
        with self.lock:
            return next(iter(self._running.values()), time.monotonic())

    def open(self, info: LegInfo) -> QueuedLeg:
        leg = QueuedLeg(self, self.engine.open(info), next(self._serials))
        with self.lock:
            self._legs.add(leg)
            self._totals.opened += 1
        return leg

    def offer(self, leg: QueuedLeg, audio: Audio) -> bool:
        """Whether there is room for this audio. If not, it is counted as missed."""
        self._totals.audio_s += audio.seconds
        if leg in self._placed or self._place(leg):
            if self._samples < BACKLOG_SAMPLES or leg.samples < BACKLOG_SAMPLES / len(self._placed):
                self._samples += len(audio.samples)
                return True
            if not leg.urgent:  # It keeps its latest seconds, and an urgent leg its first.
                self._totals.unheard_s += leg.shed(max(leg.seconds - audio.seconds, 0))
                return True
        self._totals.unheard_s += audio.seconds
        leg.add_gap(audio.seconds, missed=True)
        return False

    def request(self, leg: QueuedLeg) -> None:
        if leg not in self._running and leg not in self._waiting:
            self._waiting[leg] = time.monotonic()
            if leg.urgent:
                self._first.add(leg)
            self.lock.notify()

    def check_media(self) -> None:
        """See to the legs whose audio has not come, has paused, or has waited long. Call it every 0.25 s."""
        with self.lock:
            now = time.monotonic()
            for leg in self._legs:
                if not leg.has_media and now - leg.opened_at > self._settings.no_media_s:
                    leg.report_no_media()
                elif (leg.samples and now - leg.fed_at > STALE_S) or len(leg.steps) > MOST_STEPS:
                    self.request(leg)
            for leg, since in self._waiting.items():
                if leg.urgent or now - since < SAMPLE_S:
                    continue
                overdue = (leg.ended or leg.abandoned) and now - since > self._settings.max_wait_s
                self._totals.unheard_s += leg.shed(0 if overdue else SAMPLE_S)
                if overdue:
                    self._first.add(leg)
            self._samples = sum(leg.samples for leg in self._legs)

    def close(self) -> None:
        """End the legs that are still open, and return once all their events are out."""
        with self.lock:
            for leg in self._legs:
                leg.end()
            self._closing = True
            self.lock.notify_all()
        for thread in self._threads:
            thread.join()

    def _place(self, leg: QueuedLeg) -> bool:
        """A new leg may take the place of one that has had its answer, or has had time to speak."""
        if len(self._placed) >= self._settings.max_legs:
            if leg in self._unplaced and not leg.refused:
                return False
            spoken_by = time.monotonic() - self._settings.no_media_s
            others = [other for other, since in self._placed.items() if not other.urgent or since < spoken_by]
            if not others:
                if not leg.refused:
                    leg.refused = True
                    self._totals.refused += 1
                    self._unplaced.add(leg)
                    self.request(leg)
                return False
            del self._placed[displaced := random.choice(others)]
            if displaced.listening:
                self._unplaced.add(displaced)
        leg.refused = False
        self._unplaced.discard(leg)
        self._placed[leg] = time.monotonic()
        return True

    def _work(self) -> None:
        while self._await_work():
            with self.lock:
                if not self._waiting:
                    continue
                leg, steps = self._next_turn()
            for step in steps:
                try:
                    for event in leg.apply(step):
                        self._count(event)
                        self._publish(event)
                except Exception:  # The other legs still need this thread.
                    log.exception("a leg's events were lost")
            with self.lock:
                self._settle(leg)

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

    def _next_turn(self) -> tuple[QueuedLeg, list[Step]]:
        if self._first:
            self._first.remove(leg := min(self._first, key=lambda leg: leg.serial))
        else:
            leg = self._next_of_round()
        now = self._running[leg] = time.monotonic()
        if now - self._waiting.pop(leg) > self._settings.max_wait_s and leg.urgent:
            self._totals.unheard_s += leg.shed(0)
        before = leg.samples
        steps = leg.take(SAMPLE_S / 3 if leg.urgent else SAMPLE_S)
        self._samples -= before - leg.samples
        return leg, steps

    def _next_of_round(self) -> QueuedLeg:
        while True:
            if not self._round:
                self._round = random.sample(list(self._waiting), len(self._waiting))
            if (leg := self._round.pop()) in self._waiting:
                return leg

    def _count(self, event: Event) -> None:
        if isinstance(event, Defer):
            with self.lock:
                self._totals.overloaded += event.reason == "overload"
                self._totals.failed += event.reason == "error"

    def _settle(self, leg: QueuedLeg) -> None:
        self.busy_s += time.monotonic() - self._running.pop(leg)
        if not leg.leg.listening:
            self._placed.pop(leg, None)
            self._unplaced.discard(leg)
        if leg.leg.phase is Phase.ENDED:
            self._legs.remove(leg)
        elif leg.due or (leg.steps and callable(leg.steps[-1])):
            self.request(leg)
