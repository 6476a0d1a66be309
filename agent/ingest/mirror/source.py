"""Overhears calls on a network interface, such as one cabled to a switch's mirror port. It sends nothing."""

import threading
import time
import uuid
from dataclasses import dataclass
from typing import Any

from agent.errors import InputError
from agent.ingest.capture.calls import CallTracker
from agent.ingest.capture.files import Frame
from agent.ingest.intervals import READ_S, RESTING_READ_S
from agent.ingest.mirror.ring import Ring
from agent.ingest.source import Consumer

DROP_REPORT_S = 10
MANY_FRAMES = 2000
"""With more than this at a reading, a long pause could let the ring fill."""


@dataclass(frozen=True)
class MirrorSettings:
    """The `[mirror]` table."""

    interface: str

    def __post_init__(self) -> None:
        if not 0 < len(self.interface.encode()) < 16 or "\0" in self.interface:
            raise ValueError(f"interface must name a network interface, such as eth1, not {self.interface!r}")


class MirrorSource:
    def __init__(self, settings: MirrorSettings) -> None:
        self._interface = settings.interface
        try:
            self._ring = Ring(settings.interface)
        except PermissionError:
            raise InputError("[mirror] needs the capability CAP_NET_RAW") from None
        except OSError as error:
            raise InputError(f"[mirror] cannot listen on interface {settings.interface!r}: {error}") from None

    def describe(self) -> dict[str, Any]:
        return {"interface": self._interface}

    def run(self, consumer: Consumer, stop: threading.Event) -> None:
        tracker = CallTracker(consumer, f"mirror-{uuid.uuid4().hex[:8]}", {"source": "mirror"})
        pause_s, report_s = 0.0, time.monotonic() + DROP_REPORT_S
        try:
            while not stop.wait(pause_s):
                now_s = time.monotonic()
                tracker.advance(now_s)
                for data in (frames := self._read(consumer)):
                    tracker.feed(Frame(now_s, self._ring.link, data))
                pause_s = _pause_s(consumer, len(frames)) - (time.monotonic() - now_s)
                if now_s > report_s:
                    report_s = now_s + DROP_REPORT_S
                    self._report_drops(consumer)
        finally:
            tracker.close()
            self._report_drops(consumer)
            self._ring.close()

    def _read(self, consumer: Consumer) -> list[bytes]:
        try:
            return self._ring.read()
        except OSError as error:
            self._warn(consumer, str(error.strerror))
            return []

    def _report_drops(self, consumer: Consumer) -> None:
        if dropped := self._ring.dropped():
            self._warn(consumer, "frames came faster than they could be read", dropped=dropped)

    def _warn(self, consumer: Consumer, detail: str, **fields: int) -> None:
        about = {"source": "mirror", "interface": self._interface}
        consumer.report({"event": "capture_fault", **about, "detail": detail, **fields})


def _pause_s(consumer: Consumer, frames: int) -> float:
    return RESTING_READ_S if consumer.resting and frames < MANY_FRAMES else READ_S
