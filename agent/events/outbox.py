"""A bounded queue in front of each destination, so that a slow or absent one holds up nothing else."""

import logging
import threading
import time
from collections import deque
from typing import NamedTuple, Protocol

from agent.events.record import render, stamp

CAPACITY = 10_000
RETRY_S = 1.0
WARN_EVERY_S = 300.0

log = logging.getLogger(__name__)


class Record(NamedTuple):
    level: str
    time: str
    kind: str
    line: str


class Destination(Protocol):
    name: str

    def send(self, level: str, time: str, kind: str, line: str) -> None:
        """Deliver one event, or raise OSError."""

    def close(self) -> None: ...


class Outbox:
    """Delivers records in order, and retries. When it is full the oldest go, and `events_dropped` says so."""

    def __init__(self, destination: Destination, capacity: int = CAPACITY) -> None:
        self._destination = destination
        self._records: deque[Record] = deque(maxlen=capacity)
        self._dropped = 0
        self._quiet_until = 0.0
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._deliver, name="outbox", daemon=True)
        self._thread.start()

    def put(self, record: Record) -> None:
        with self._changed:
            self._dropped += len(self._records) == self._records.maxlen
            self._records.append(record)
            self._changed.notify()

    def close(self, timeout_s: float = 5.0) -> None:
        """Deliver what is waiting, unless the destination is down."""
        with self._changed:
            self._closing.set()
            self._changed.notify()
        self._thread.join(timeout_s)
        if self._records:
            log.warning("%d events never reached %s", len(self._records), self._destination.name)

    def _deliver(self) -> None:
        while (record := self._next()) and self._send(record):
            pass
        self._destination.close()

    def _next(self) -> Record | None:
        with self._changed:
            self._changed.wait_for(lambda: self._records or self._closing.is_set())
            if self._dropped:
                event = stamp({"event": "events_dropped", "count": self._dropped})
                self._dropped = 0
                return Record("error", event["time"], event["event"], render(event))
            return self._records.popleft() if self._records else None

    def _send(self, record: Record) -> bool:
        """Try until it has gone, or until one try has failed after `close`."""
        while True:
            last_try = self._closing.is_set()
            try:
                self._destination.send(*record)
            except OSError as error:
                if last_try:
                    self.put(record)
                    return False
                if time.monotonic() > self._quiet_until:
                    log.warning(
                        "cannot send events to %s (%s); they will wait", self._destination.name, error
                    )
                    self._quiet_until = time.monotonic() + WARN_EVERY_S
                self._closing.wait(RETRY_S)
            else:
                return True
