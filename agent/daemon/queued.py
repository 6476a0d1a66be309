"""A source's handle on a leg of the pool, and the work that waits for it."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from agent.events.types import Event
from agent.leg import Leg, Phase
from agent.media.audio import Audio

MONITORING_TURN_S = 1.0
"""A leg that has had its first answer asks for a turn once this much audio waits."""


@dataclass(slots=True)
class Gap:
    """Audio that is counted but not analysed."""

    seconds: float
    missed: bool
    """Whether it was dropped for want of room or CPU, as opposed to not being needed."""


Step = Audio | Gap | Callable[[], list[Event]]


class Scheduler(Protocol):
    """What a leg needs of its pool. All but `lock` are to be called with the lock held."""

    @property
    def lock(self) -> Any: ...

    def offer(self, leg: "QueuedLeg", audio: Audio) -> bool: ...

    def request(self, leg: "QueuedLeg") -> None: ...


class QueuedLeg:
    """Its public methods note steps under the pool's lock, and `apply` takes them on a worker."""

    def __init__(self, pool: Scheduler, leg: Leg, serial: int) -> None:
        self._pool = pool
        self.leg = leg
        self.serial = serial
        self.steps: deque[Step] = deque()
        self.samples = 0
        self.seconds = 0.0
        """These two measure the audio among the steps."""
        self.opened_at = self.fed_at = time.monotonic()
        self.has_media = self.abandoned = self.ended = self.refused = False

    @property
    def listening(self) -> bool:
        return not (self.abandoned or self.ended) and self.leg.listening

    @property
    def urgent(self) -> bool:
        return self.leg.phase is Phase.OPENING

    @property
    def due(self) -> bool:
        """Whether it is worth a turn."""
        if self.steps and (self.ended or self.abandoned):
            return True
        return self.seconds + 1e-6 >= (self.leg.block_s if self.urgent else MONITORING_TURN_S)

    def feed(self, audio: Audio) -> None:
        with self._pool.lock:
            self.has_media, self.fed_at = True, time.monotonic()
            if not self.listening:
                self.add_gap(audio.seconds, missed=False)
            elif self._pool.offer(self, audio):
                self.steps.append(audio)
                self.samples += len(audio.samples)
                self.seconds += audio.seconds
                if self.due:
                    self._pool.request(self)

    def skip(self, seconds: float) -> None:
        with self._pool.lock:
            self.has_media = True
            self.add_gap(seconds, missed=False)

    def abandon(self, reason: str, **fields: Any) -> None:
        with self._pool.lock:
            if not self.abandoned:
                self.has_media = self.abandoned = True
                self._ask(partial(self.leg.abandon, reason, **fields))

    def end(self, *, packets: int = 0, lost: int = 0) -> None:
        with self._pool.lock:
            self.report_no_media()
            self._ask(partial(self.leg.end, packets=packets, lost=lost))
            self.ended = True

    def report_no_media(self) -> None:
        if not self.has_media:
            self.has_media = True
            self._ask(partial(self.leg.note, "no_media"))

    def add_gap(self, seconds: float, *, missed: bool) -> None:
        """A gap needs no turn of its own."""
        if self.ended:
            return
        if self.steps and isinstance(last := self.steps[-1], Gap) and last.missed == missed:
            last.seconds += seconds
        else:
            self.steps.append(Gap(seconds, missed))

    def take(self, most_s: float) -> list[Step]:
        """The next steps, as far as so much audio."""
        taken: list[Step] = []
        while self.steps and not (most_s <= 0 and isinstance(self.steps[0], Audio)):
            taken.append(step := self.steps.popleft())
            if isinstance(step, Audio):
                most_s -= step.seconds
                self.samples -= len(step.samples)
                self.seconds = self.seconds - step.seconds if self.samples else 0.0
        return taken

    def shed(self, keep_s: float) -> float:
        """Drop the oldest audio until at most so much waits. Returns the seconds dropped."""
        if self.seconds <= keep_s:
            return 0.0
        taken = self.take(self.seconds - keep_s)
        dropped_s = sum(step.seconds for step in taken if isinstance(step, Audio))
        gaps = [step for step in taken if isinstance(step, Gap)]
        self.steps.extendleft(reversed([step for step in taken if callable(step)]))
        if skipped_s := sum(gap.seconds for gap in gaps if not gap.missed):
            self.steps.appendleft(Gap(skipped_s, missed=False))
        self.steps.appendleft(Gap(dropped_s + sum(gap.seconds for gap in gaps if gap.missed), missed=True))
        return dropped_s

    def apply(self, step: Step) -> list[Event]:
        if isinstance(step, Audio):
            return self.leg.feed(step)
        if isinstance(step, Gap):
            return self.leg.miss(step.seconds) if step.missed else self.leg.skip(step.seconds)
        return step()

    def _ask(self, step: Step) -> None:
        if not self.ended:
            self.steps.append(step)
            self._pool.request(self)
