"""The way out for the daemon's events: through structlog's processors, then to every destination."""

import itertools
import re
import secrets
import socket
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import structlog
from structlog.typing import EventDict, WrappedLogger

from agent.events.destination import Destination, Record
from agent.events.outbox import Outbox
from agent.events.record import stamp
from agent.events.spool import Spool


@dataclass(frozen=True)
class EventSettings:
    """The [events] table."""

    node: str = field(default_factory=socket.gethostname)
    mask_numbers: bool = False
    spool: Path | None = None
    """A folder. `ringtrue run` chooses one where none is given."""
    spool_events: int = 20_000
    """For each destination."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[!-~]{1,100}", self.node):
            raise ValueError(f"node must be up to 100 ASCII characters with no spaces, not {self.node!r}")
        if not 10 <= self.spool_events <= 100_000:
            raise ValueError(f"spool_events must be from 10 to 100000, not {self.spool_events}")

    def masked(self, event: Mapping[str, Any]) -> dict[str, Any]:
        parties = ("caller", "callee") if self.mask_numbers else ()
        return {key: _mask(value) if key in parties else value for key, value in event.items()}


def _mask(number: str) -> str:
    hidden = len(number) - min(len(number) // 3, 4)
    return "*" * hidden + number[hidden:]


class _Outboxes(list[Outbox]):
    """What structlog calls a wrapped logger."""

    def msg(self, /, **event: Any) -> None:
        record = Record.of(event)
        for outbox in self:
            if outbox.destination.wants(event):
                outbox.put(record)


class Publisher:
    """Safe to call from any thread, and never waits for a network or a disk."""

    def __init__(
        self,
        destinations: Iterable[Destination],
        settings: EventSettings | None = None,
        spool: Spool | None = None,
    ) -> None:
        self._settings = settings or EventSettings()
        self._run = secrets.token_hex(8)
        self._serials = itertools.count(1)
        self._lock = threading.Lock()
        self.outboxes = _Outboxes(
            Outbox(each, self.publish, spool or Spool(), self._settings.spool_events) for each in destinations
        )
        self._log = structlog.BoundLogger(self.outboxes, [self._complete], {})
        for outbox in self.outboxes:
            outbox.start()

    def publish(self, event: Mapping[str, Any]) -> None:
        with self._lock:  # So that every destination gets events in the order of their ids.
            self._log.msg(**event)

    def close(self) -> None:
        """Closes the destinations in order, so that later ones can still tell of earlier ones' failures."""
        for outbox in self.outboxes:
            outbox.close()

    def _complete(self, logger: WrappedLogger, method: str, event: EventDict) -> EventDict:
        origin = {"id": f"{self._run}-{next(self._serials)}", "node": self._settings.node}
        return stamp(origin | self._settings.masked(event))
