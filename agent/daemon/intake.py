"""Where every source's legs come in."""

import logging
from collections.abc import Callable
from dataclasses import replace

from agent.daemon.pool import Pool
from agent.events.types import Event
from agent.ingest.duplex import Duplex
from agent.ingest.source import IgnoredLeg, LegSink, OpenLeg
from agent.leg import LegInfo
from agent.settings import LegFilter

log = logging.getLogger(__name__)


class Intake:
    def __init__(
        self,
        pool: Pool,
        leg_filter: LegFilter,
        publish: Callable[[Event], None],
        opened: Callable[[LegInfo], None] = lambda _: None,
    ) -> None:
        self._pool = pool
        self._filter = leg_filter
        self._publish = publish
        self._opened = opened
        self._duplex = Duplex(self._admit)

    def open(self, info: LegInfo) -> OpenLeg:
        return self._duplex.open(info)

    def report(self, event: Event) -> None:
        self._publish(event)

    def _admit(self, info: LegInfo) -> LegSink:
        info = replace(info, details={key: text for key, text in info.details.items() if text})
        if not self._filter.admits(info.details):
            return IgnoredLeg()
        try:
            self._opened(info)
        except Exception:  # The leg is analysed all the same, and its source goes on.
            log.exception("leg %s could not be noted as open", info.leg)
        return self._pool.open(info)
