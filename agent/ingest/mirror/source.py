"""Reads the ring, and reports whatever keeps calls from being heard. It sends nothing."""

import threading
import time
import uuid
from collections import Counter
from typing import Any

from agent.errors import InputError
from agent.events.types import CaptureFault
from agent.ingest.capture.calls import CallTracker
from agent.ingest.capture.network import describe_unread
from agent.ingest.mirror.ring import Ring
from agent.ingest.source import Consumer
from agent.media.rtpstream import BATCH_S
from agent.settings import MirrorSettings

CHECK_S = 0.5
"""How often the link is looked at."""
REMINDER_S = 60
"""How often a link that stays down is reported again."""
REPORT_S = 10
FIRST_UNREAD_REPORT = 100
"""Unread frames of one kind are reported at this many, and again each time that they have grown tenfold."""


class MirrorSource:
    def __init__(self, settings: MirrorSettings) -> None:
        self._interface = settings.interface
        try:
            self._ring = Ring(settings.interface)
        except PermissionError:
            raise InputError("[mirror] needs the capability CAP_NET_RAW") from None
        except OSError as error:
            raise InputError(f"[mirror] cannot listen on interface {settings.interface!r}: {error}") from None
        self._fault: str | None = None
        self._reminder_s = 0.0
        self._unread_reported: Counter[str] = Counter()

    def describe(self) -> dict[str, Any]:
        return {"interface": self._interface}

    def run(self, consumer: Consumer, stop: threading.Event) -> None:
        tracker = CallTracker(consumer, f"mirror-{uuid.uuid4().hex[:8]}", {"source": "mirror"})
        now_s = checked_s = reported_s = time.monotonic()
        try:
            while not stop.wait(BATCH_S - (time.monotonic() - now_s)):
                now_s = time.monotonic()
                tracker.advance(now_s)
                tracker.feed_all(self._ring.link, self._ring.read())
                if now_s - checked_s >= CHECK_S:
                    checked_s = now_s
                    self._check_link(consumer, now_s)
                if now_s - reported_s >= REPORT_S:
                    reported_s = now_s
                    self._report_losses(consumer, tracker.dissector.unread)
        finally:
            tracker.close()
            self._report_losses(consumer, tracker.dissector.unread)
            self._ring.close()

    def _check_link(self, consumer: Consumer, now_s: float) -> None:
        fault = self._ring.check()
        if fault and (fault != self._fault or now_s >= self._reminder_s):
            self._reminder_s = now_s + REMINDER_S
            self._warn(consumer, fault)
        self._fault = fault

    def _report_losses(self, consumer: Consumer, unread: Counter[str]) -> None:
        if dropped := self._ring.dropped():
            self._warn(consumer, "frames came faster than they could be read", dropped=dropped)
        for reason, count in unread.items():
            if count >= max(FIRST_UNREAD_REPORT, 10 * self._unread_reported[reason]):
                self._unread_reported[reason] = count
                self._warn(consumer, describe_unread({reason: count}))

    def _warn(self, consumer: Consumer, detail: str, dropped: int | None = None) -> None:
        consumer.report(
            CaptureFault(source="mirror", interface=self._interface, detail=detail, dropped=dropped)
        )
