"""The way out for the daemon's events: through structlog's processors, then to every destination."""

from collections.abc import Iterable, Mapping
from typing import Any

import structlog
from structlog.typing import EventDict, WrappedLogger

from agent.events.outbox import Destination, Outbox, Record
from agent.events.record import render, stamp

LEVELS = {
    "iss_flag": "notice",
    "drift": "warning",
    "call_refused": "warning",
    "source_error": "error",
    "capture_fault": "error",
    "events_dropped": "error",
}


def level_of(event: Mapping[str, Any]) -> str:
    """An alarm stands out from routine events, so that a collector can filter on severity alone."""
    if event["event"] == "commit" and event["verdict"] == "spoof":
        return "warning"
    return LEVELS.get(event["event"], "info")


def _stamp(logger: WrappedLogger, level: str, event: EventDict) -> EventDict:
    return stamp(event)


def _render(logger: WrappedLogger, level: str, event: EventDict) -> tuple[tuple[Record], dict[str, Any]]:
    return (Record(level, event["time"], event["event"], render(event)),), {}


class _Outboxes(list[Outbox]):
    """What structlog calls a wrapped logger."""

    def info(self, record: Record) -> None:
        for outbox in self:
            outbox.put(record)

    notice = warning = error = info


class Publisher:
    """Safe to call from any thread, and never blocks."""

    def __init__(self, destinations: Iterable[Destination]) -> None:
        self._outboxes = _Outboxes(map(Outbox, destinations))
        self._log = structlog.BoundLogger(self._outboxes, [_stamp, _render], {})

    def publish(self, event: Mapping[str, Any]) -> None:
        getattr(self._log, level_of(event))(**event)

    def close(self) -> None:
        for outbox in self._outboxes:
            outbox.close()
