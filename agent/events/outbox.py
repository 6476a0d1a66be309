"""A bounded queue in front of each destination, so that a slow or absent one holds up nothing else."""

import heapq
import logging
import threading
import time
from collections import deque
from collections.abc import Callable

from agent.events.destination import Destination, Interrupted, Record
from agent.events.limits import clip_texts
from agent.events.queue import Entry, EventQueue
from agent.events.record import moment_of, parse
from agent.events.severity import Priority
from agent.events.spool import NullSpool, Spool
from agent.events.types import DeliveryFailed, Event, EventsDropped

CHECK_S = 0.5
FIRST_BACKOFF_S = 0.5
LONGEST_BACKOFF_S = 8.0
REFUSALS = 3
"""After so many refusals of the oldest event, later ones are tried, to learn whether it is at fault."""
PROBES = 3
PARKED_RETRY_S = 60.0
"""How often an alert is tried again that a working destination has refused."""
SETTLE_S = 1.0
"""Where nothing is acknowledged, a connection counts as working once it has lasted this long after a send."""
RECENT_ALERTS_S = 600.0
"""For so long, alerts are sent again if it turns out that the collector had stopped reading."""
WARN_EVERY_S = 300.0
DROPPED = "dropped"
"""The key in the spool of the count that has yet to be reported."""

log = logging.getLogger(__name__)


class Outbox:
    """Delivers records in order, and retries with backoff.

    No record can block the others: one that the destination refuses, while it takes others, is given up, or
    parked if it is an alert. A full queue gives up alerts last. `events_dropped` counts all that is given up.
    """

    def __init__(
        self, destination: Destination, report: Callable[[Event], None], spool: Spool, capacity: int
    ) -> None:
        self.destination = destination
        self.capacity = capacity
        self.failing = False
        self.dropped = 0
        """Since the start."""
        self._report = report
        self._spool = spool if destination.durable else NullSpool()
        self._waiting = EventQueue()
        self._unconfirmed: deque[Entry] = deque()
        self._parked: deque[Entry] = deque()
        self._recent_alerts: deque[Entry] = deque(maxlen=capacity)
        self._unreported = 0
        self._trying_since: float | None = None
        self._backoff_s = FIRST_BACKOFF_S
        self._quiet_until = 0.0
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._deliver, name="outbox", daemon=True)
        self._restore()

    @property
    def waiting(self) -> int:
        return len(self._waiting) + len(self._parked)

    @property
    def parked(self) -> int:
        """The alerts that the destination refuses, although it takes other events."""
        return len(self._parked)

    @property
    def stalled_s(self) -> float:
        """How long it has been trying to deliver, with no success."""
        since = self._trying_since
        return 0.0 if since is None else time.monotonic() - since

    def start(self) -> None:
        self._thread.start()

    def put(self, record: Record) -> None:
        with self._changed:
            if record.priority == Priority.HEARTBEAT:  # Only the latest says anything.
                for stale in self._waiting.with_priority(Priority.HEARTBEAT):
                    self._waiting.take(stale)
            else:
                self._keep(record)
            self._waiting.add(Entry(record))
            self._trim()
            self._changed.notify()

    def close(self, timeout_s: float = 5.0) -> None:
        """Deliver what is waiting, unless the destination is down."""
        with self._changed:
            self._closing.set()
            self._changed.notify()
        self._thread.join(timeout_s)
        if self.waiting:
            log.warning("%d events have not reached %s", self.waiting, self.destination.name)

    def _restore(self) -> None:
        for key, text in self._spool.kept(self.destination.name).items():
            try:
                if key == DROPPED:
                    self._unreported += int(text)
                    continue
                record = self.destination.record_of(clip_texts(parse(text)))
                moment_of(record.event.time)
                if record.id != key:
                    raise ValueError(key)
                self._waiting.add(Entry(record))
            except ValueError:
                log.error(
                    "a spooled event for %s is damaged and is given up: %s", self.destination.name, text
                )
                self._drop(key)

    def _deliver(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closing.is_set(), CHECK_S)
            last_try = self._closing.is_set()
            try:
                self.destination.check()
                self._confirm(time.monotonic() - self.destination.resend_s)
                self._retry_parked()
                if self._waiting:
                    self._send_next()
                elif last_try:
                    self.destination.finish()
                    self._confirm(time.monotonic())
                    return
            except Exception as error:  # Whatever it was, later events still need this thread.
                self._recover(error)
                if last_try:
                    return
                self._closing.wait(self._backoff_s)
                self._backoff_s = min(2 * self._backoff_s, LONGEST_BACKOFF_S)
            self._report_drops()

    def _send_next(self) -> None:
        """A record stays in the queue while it is being sent, so a stuck send counts as waiting."""
        with self._changed:
            oldest = next(iter(self._waiting))
        if not (refusal := self._offer(oldest)):
            return
        if oldest.refusals < REFUSALS or not self._takes_another(oldest):
            raise refusal
        with self._changed:
            self._waiting.take(oldest)
        if oldest.record.alert and len(self._parked) < self.capacity:
            self._parked.append(oldest)
            self._warn(refusal, "an alert is refused, and will be tried again")
        else:
            self._drop(oldest.record.id)
            self._warn(refusal, "one is given up")

    def _offer(self, entry: Entry) -> Exception | None:
        """Returns the refusal, if there is one."""
        entry.sent_at = time.monotonic()
        self._trying_since = self._trying_since or entry.sent_at
        try:
            self.destination.send(entry.record)
        except OSError:
            raise
        except Exception as refusal:  # Refused, or a fault of ours in sending this record.
            entry.refusals += 1
            return refusal
        with self._changed:
            self._unconfirmed.append(self._waiting.take(entry))
        if not self.destination.resend_s:
            self._confirm(time.monotonic())
        elif not self.failing:
            self._trying_since = None
        return None

    def _takes_another(self, refused: Entry) -> bool:
        """Tries a few of the other waiting events, the least refused and most important first."""
        with self._changed:
            others = (entry for entry in self._waiting if entry is not refused)
            probes = heapq.nsmallest(PROBES, others, key=lambda each: (each.refusals, -each.record.priority))
        return any(not self._offer(entry) for entry in probes)

    def _retry_parked(self) -> None:
        if self._parked and time.monotonic() - self._parked[0].sent_at > PARKED_RETRY_S:
            entry = self._parked[0]
            if self._expired(entry):
                self._drop(entry.record.id)
            elif self._offer(entry):
                self._parked.append(entry)
                self._trying_since = self._trying_since if self._waiting else None
            self._parked.popleft()

    def _confirm(self, sent_before: float) -> None:
        now, unconfirmed, recent = time.monotonic(), self._unconfirmed, self._recent_alerts
        settled = unconfirmed and unconfirmed[0].sent_at <= max(sent_before, now - SETTLE_S)
        if settled or not (unconfirmed or self._waiting):
            self.failing, self._trying_since, self._backoff_s = False, None, FIRST_BACKOFF_S
        while unconfirmed and (unconfirmed[0].sent_at <= sent_before or len(unconfirmed) > self.capacity):
            entry = unconfirmed.popleft()
            self._spool.remove(self.destination.name, entry.record.id)
            if entry.record.alert and self.destination.resend_s:
                recent.append(entry)
        while recent and now - recent[0].sent_at > RECENT_ALERTS_S:
            recent.popleft()

    def _recover(self, error: Exception) -> None:
        """What may have been lost goes back to the head of the queue."""
        with self._changed:
            if isinstance(error, OSError):
                while self._unconfirmed:
                    self._waiting.add(self._unconfirmed.pop(), first=True)
                while self._recent_alerts and isinstance(error, Interrupted):
                    self._waiting.add(entry := self._recent_alerts.pop(), first=True)
                    self._keep(entry.record)
                self._recent_alerts.clear()
            self._trim()
            # One failure with nothing to send is none: a collector may close a connection that is idle.
            affected = self._waiting or self._backoff_s > FIRST_BACKOFF_S or not isinstance(error, OSError)
            while self._waiting and self._expired(oldest := next(iter(self._waiting))):
                self._drop(self._waiting.take(oldest).record.id)
        if affected:
            self.failing, self._trying_since = True, self._trying_since or time.monotonic()
            self._warn(error, "they will wait")

    def _expired(self, entry: Entry) -> bool:
        return time.monotonic() - entry.queued_at > self.destination.patience_s

    def _keep(self, record: Record) -> None:
        self._spool.write(self.destination.name, record.id, record.line, urgent=record.alert)

    def _trim(self) -> None:
        while len(self._waiting) > self.capacity:
            self._drop(self._waiting.take(self._waiting.least_important()).record.id)

    def _drop(self, key: str) -> None:
        with self._changed:
            self.dropped += 1
            self._unreported += 1
            self._spool.remove(self.destination.name, key)
            self._spool.write(self.destination.name, DROPPED, str(self._unreported))

    def _report_drops(self) -> None:
        """Only once there is room, or the report would push out another event."""
        with self._changed:
            if not self._unreported or len(self._waiting) > self.capacity // 2:
                return
            count, self._unreported = self._unreported, 0
            self._spool.remove(self.destination.name, DROPPED)
        self._report(EventsDropped(destination=self.destination.name, count=count))

    def _warn(self, error: Exception, fate: str) -> None:
        if time.monotonic() > self._quiet_until:
            self._quiet_until = time.monotonic() + WARN_EVERY_S
            name, cause = self.destination.name, str(error) or type(error).__name__
            log.warning("cannot send events to %s (%s); %s", name, cause, fate)
            self._report(DeliveryFailed(destination=name, error=cause))
