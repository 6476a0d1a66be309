"""A bounded queue in front of each destination, so that a slow or absent one holds up nothing else."""

import json
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from agent.events.destination import Destination, Record, Refused
from agent.events.record import moment_of
from agent.events.spool import Spool

CHECK_S = 0.5
FIRST_PAUSE_S = 0.5
LONGEST_PAUSE_S = 8.0
WARN_EVERY_S = 300.0
DROPPED = "dropped"
"""The key in the spool of the count that has yet to be reported."""

log = logging.getLogger(__name__)


class Outbox:
    """Delivers records in order, and retries. When it is full the oldest go, and `events_dropped` says so."""

    def __init__(
        self, destination: Destination, report: Callable[[dict[str, Any]], None], spool: Spool, capacity: int
    ) -> None:
        self.destination = destination
        self.failing = False
        self.dropped = 0
        """Since the start."""
        self._report = report
        self._spool = spool if destination.durable else Spool()
        self._capacity = capacity
        kept = self._spool.kept(destination.name)
        self._unreported = int(kept.pop(DROPPED, 0))
        self._waiting = deque(Record.of(json.loads(line)) for line in kept.values())
        self._unconfirmed: deque[tuple[float, Record]] = deque()
        self._pause_s = FIRST_PAUSE_S
        self._quiet_until = 0.0
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._deliver, name="outbox", daemon=True)

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def start(self) -> None:
        self._thread.start()

    def put(self, record: Record) -> None:
        with self._changed:
            self._spool.write(self.destination.name, record.id, record.line)
            self._waiting.append(record)
            self._trim()
            self._changed.notify()

    def close(self, timeout_s: float = 5.0) -> None:
        """Deliver what is waiting, unless the destination is down."""
        with self._changed:
            self._closing.set()
            self._changed.notify()
        self._thread.join(timeout_s)
        if self._waiting:
            log.warning("%d events have not reached %s", len(self._waiting), self.destination.name)

    def _deliver(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closing.is_set(), CHECK_S)
            last_try = self._closing.is_set()
            try:
                self.destination.check()
                self._confirm(time.monotonic() - self.destination.resend_s)
                if self._waiting:
                    self._send()
                elif last_try:
                    self.destination.finish()
                    self._confirm(time.monotonic())
                    return
            except Exception as error:  # Whatever it was, later events still need this thread.
                self._rewind()
                self._warn(error)
                if last_try:
                    return
                self._closing.wait(self._pause_s)
                self._pause_s = min(2 * self._pause_s, LONGEST_PAUSE_S)
            self._report_drops()

    def _send(self) -> None:
        with self._changed:
            record = self._waiting.popleft()
        try:
            self.destination.send(record)
            self.failing = False
        except Refused as error:
            self._drop(record)
            self._warn(error)
            return
        except Exception:
            self._unconfirmed.append((time.monotonic(), record))
            raise
        self._unconfirmed.append((time.monotonic(), record))

    def _confirm(self, sent_before: float) -> None:
        unconfirmed = self._unconfirmed
        while unconfirmed and (unconfirmed[0][0] <= sent_before or len(unconfirmed) > self._capacity):
            self._spool.write(self.destination.name, unconfirmed.popleft()[1].id, None)
            self._pause_s = FIRST_PAUSE_S

    def _rewind(self) -> None:
        """What may have been lost goes back to the head of the queue."""
        with self._changed:
            while self._unconfirmed:
                self._waiting.appendleft(self._unconfirmed.pop()[1])
            self._trim()
            while self._waiting and _age_s(self._waiting[0]) > self.destination.patience_s:
                self._drop(self._waiting.popleft())

    def _trim(self) -> None:
        while len(self._waiting) > self._capacity:
            self._drop(self._waiting.popleft())

    def _drop(self, record: Record) -> None:
        with self._changed:
            self.dropped += 1
            self._unreported += 1
            self._spool.write(self.destination.name, record.id, None)
            self._spool.write(self.destination.name, DROPPED, str(self._unreported))

    def _report_drops(self) -> None:
        """Only once there is room, or the report could be dropped in its turn."""
        with self._changed:
            if not self._unreported or len(self._waiting) > self._capacity // 2:
                return
            count, self._unreported = self._unreported, 0
            self._spool.write(self.destination.name, DROPPED, None)
        self._report({"event": "events_dropped", "destination": self.destination.name, "count": count})

    def _warn(self, error: Exception) -> None:
        self.failing = True
        if time.monotonic() > self._quiet_until:
            self._quiet_until = time.monotonic() + WARN_EVERY_S
            fate = "one is given up" if isinstance(error, Refused) else "they will wait"
            log.warning("cannot send events to %s (%s); %s", self.destination.name, error, fate)
            self._report(
                {"event": "delivery_failed", "destination": self.destination.name, "error": str(error)}
            )


def _age_s(record: Record) -> float:
    return time.time() - moment_of(record.time).timestamp()
