"""Where every source's legs come in."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from agent.daemon.filter import LegFilter
from agent.daemon.pool import Pool
from agent.ingest.source import OpenLeg
from agent.leg import Event, LegInfo
from agent.media.audio import Audio

TEXT_LIMIT = 200
"""Characters kept of each text that a peer chose, so that an event fits a syslog message."""
REPORTS_PER_S = 50
"""A scanner that is refused again and again must not push verdicts out of the queues."""


class _Ignored:
    """A leg that the filter leaves out. It costs nothing and gives no event."""

    resting = True
    listening = False

    def align(self, clock_s: float) -> None: ...

    def feed(self, audio: Audio) -> None: ...

    def skip(self, seconds: float) -> None: ...

    def abandon(self, reason: str, **fields: Any) -> None: ...

    def end(self, *, packets: int = 0, lost: int = 0) -> None: ...


class Intake:
    def __init__(
        self,
        pool: Pool,
        leg_filter: LegFilter,
        publish: Callable[[Event], None],
        opened: Callable[[LegInfo], None] = lambda _: None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._pool = pool
        self._filter = leg_filter
        self._publish = publish
        self._opened = opened
        self._clock = clock
        self._lock = threading.Lock()
        self._counted_since = clock()
        self._reports = 0

    @property
    def resting(self) -> bool:
        return self._pool.resting

    def open(self, info: LegInfo) -> OpenLeg:
        details = {key: text[:TEXT_LIMIT] for key, text in info.details.items() if text}
        if not self._filter.admits(details):
            return _Ignored()
        call_id, codec = info.call_id[:TEXT_LIMIT], info.codec[:TEXT_LIMIT]
        info = replace(info, call_id=call_id, codec=codec, details=details)
        self._opened(info)
        return self._pool.open(info)

    def report(self, event: Event) -> None:
        with self._lock:
            self._reports += 1
            if self._reports <= REPORTS_PER_S:
                self._publish({key: _short(value) for key, value in event.items()})

    def summarise(self) -> None:
        """Say how many reports were over the limit. To be called several times a second."""
        with self._lock:
            if self._clock() - self._counted_since >= 1:
                if self._reports > REPORTS_PER_S:
                    self._publish({"event": "events_dropped", "count": self._reports - REPORTS_PER_S})
                self._counted_since, self._reports = self._clock(), 0


def _short(value: object) -> object:
    return value[:TEXT_LIMIT] if isinstance(value, str) else value
