"""Signs of life from each source: that its thread runs, and that calls come in."""

import threading
import time

from agent.daemon.counts import Counts
from agent.events.types import Event
from agent.ingest.source import Consumer, OpenLeg
from agent.leg import LegInfo


class PolledStop(threading.Event):
    """A source's stop flag, which notes when it was last polled. A source that is not stuck keeps polling."""

    def __init__(self) -> None:
        super().__init__()
        self.polled_at = time.monotonic()

    def poll(self) -> bool:
        self.polled_at = time.monotonic()
        return super().is_set()

    is_set = poll

    def wait(self, timeout: float | None = None) -> bool:
        super().wait(timeout)
        return self.poll()


class SourceWatch:
    """The consumer that one source is given. It passes everything on, and notes each new leg."""

    def __init__(self, name: str, consumer: Consumer, counts: Counts) -> None:
        self.name = name
        self.stop = PolledStop()
        self._consumer = consumer
        self._counts = counts
        self._opened_at = time.monotonic()

    @property
    def quiet_s(self) -> float:
        """Since its latest new leg, or else since the start."""
        return time.monotonic() - self._opened_at

    def open(self, info: LegInfo) -> OpenLeg:
        self._opened_at = time.monotonic()
        self._counts.add("legs_opened", self.name)
        return self._consumer.open(info)

    def report(self, event: Event) -> None:
        self._consumer.report(event)
