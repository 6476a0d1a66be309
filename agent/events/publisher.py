"""The way out for the daemon's events: through structlog's processors, then to every destination."""

import logging
import re
import socket
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import structlog

from agent.events import chain
from agent.events.destination import Destination
from agent.events.outbox import Outbox
from agent.events.record import Fields, fields_of
from agent.events.spool import NullSpool, Spool

log = logging.getLogger(__name__)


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

    def redact(self, event: Fields) -> dict[str, Any]:
        return chain.redact(event, self.mask_numbers)


class _Outboxes(list[Outbox]):
    """The end of the chain, which structlog calls the wrapped logger."""

    def msg(self, /, **event: Any) -> None:
        for outbox in self:
            try:
                if outbox.destination.wants(event):
                    outbox.put(outbox.destination.record_of(event))
            except Exception:  # The other destinations must still get it.
                log.exception(
                    "a %s event could not be queued for %s", event["event"], outbox.destination.name
                )


class Publisher:
    """Safe to call from any thread, and never waits for a network or a disk."""

    def __init__(
        self,
        destinations: Iterable[Destination],
        settings: EventSettings | None = None,
        spool: Spool | None = None,
        observers: Sequence[chain.Observer] = (),
    ) -> None:
        """The observers see every event, also one that a flood keeps from the destinations."""
        settings = settings or EventSettings()
        self._spool = spool or NullSpool()
        self._lock = threading.RLock()
        self._flood_limit = chain.FloodLimit()
        self.outboxes = _Outboxes(
            Outbox(each, self.publish, self._spool, settings.spool_events) for each in destinations
        )
        processors = chain.processors(settings.node, settings.mask_numbers, observers, self._flood_limit)
        self._log = structlog.BoundLogger(self.outboxes, processors, {})
        for outbox in self.outboxes:
            outbox.start()

    def publish(self, event: object) -> None:
        """The one entrance to the chain. It takes whatever `fields_of` does."""
        fields = fields_of(event)
        with self._lock, self._spool.transaction():  # Every destination gets events in the same order.
            self._log.msg(**fields)

    def summarise_floods(self, *, final: bool = False) -> None:
        """To be called several times a second."""
        with self._lock:
            for summary in self._flood_limit.summaries(final=final):
                self.publish(summary)

    def close(self) -> None:
        """Closes the destinations in order, so that later ones can still tell of earlier ones' failures."""
        self.summarise_floods(final=True)
        for outbox in self.outboxes:
            outbox.close()
