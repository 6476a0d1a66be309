"""The way out for the daemon's events: through structlog's processors, then to every destination."""

import logging
import threading
from collections.abc import Iterable, Sequence

import structlog

from agent.events import chain
from agent.events.destination import Destination
from agent.events.outbox import Outbox
from agent.events.spool import NullSpool, Spool
from agent.events.types import Event
from agent.settings import EventSettings

log = logging.getLogger(__name__)


class _Outboxes(list[Outbox]):
    """The end of the chain, which structlog calls the wrapped logger."""

    def msg(self, event: Event) -> None:
        for outbox in self:
            try:
                if outbox.destination.wants(event):
                    outbox.put(outbox.destination.record_of(event))
            except Exception:  # The other destinations must still get it.
                log.exception("a %s event could not be queued for %s", event.name(), outbox.destination.name)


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

    def publish(self, event: Event) -> None:
        with self._lock, self._spool.transaction():  # Every destination gets events in the same order.
            self._log.msg(event)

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
