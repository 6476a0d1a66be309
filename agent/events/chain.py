"""The structlog processors that every event of the daemon passes, in this order.

Structlog's dictionary holds the typed event, under its own key `event`.
"""

import itertools
import logging
import secrets
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import structlog
from msgspec.structs import replace
from structlog.typing import EventDict, Processor, WrappedLogger

from agent.events.limits import SomeEvent, clip_texts
from agent.events.record import time_of
from agent.events.types import CallRefused, Event, EventsDropped, Heartbeat, LegEnd, SourceEvent

PARTIES = ("caller", "callee")
REPORTS_PER_S = 50

Observer = Callable[[Event], None]

log = logging.getLogger(__name__)


def redact(event: SomeEvent, mask_numbers: bool) -> SomeEvent:
    """The event with its texts clipped and, if asked, its numbers masked."""
    event = clip_texts(event)
    numbers = {key: number for key in PARTIES if mask_numbers and (number := getattr(event, key, None))}
    return replace(event, **{key: _mask(number) for key, number in numbers.items()})


def _mask(number: str) -> str:
    hidden = len(number) - min(len(number) // 3, 4)
    return "*" * hidden + number[hidden:]


class FloodLimit:
    """Passes `REPORTS_PER_S` of each sort of a source's reports, so a flood of one sort hides no other."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._since = clock()
        self._counts: Counter[tuple[str, str | None, bool]] = Counter()

    def __call__(self, logger: WrappedLogger, method: str, entry: EventDict) -> EventDict:
        if isinstance(event := entry["event"], SourceEvent):
            reason = event.reason if isinstance(event, CallRefused) else None
            self._counts[sort := (event.name(), reason, event.peer is not None)] += 1
            if self._counts[sort] > REPORTS_PER_S:
                raise structlog.DropEvent
        return entry

    def summaries(self, *, final: bool = False) -> Iterator[EventsDropped]:
        """Starts a new count once a second has passed, and says what was over the limit."""
        if final or self._clock() - self._since >= 1:
            counts, self._counts, self._since = self._counts, Counter(), self._clock()
            for (kind, *_), count in counts.items():
                if count > REPORTS_PER_S:
                    yield EventsDropped(kind=kind, count=count - REPORTS_PER_S)


def processors(
    node: str, mask_numbers: bool, observers: Sequence[Observer], flood_limit: FloodLimit
) -> list[Processor]:
    """Each destination then renders the result at its own size limit, with `record_of`."""
    run, serials = secrets.token_hex(8), itertools.count(1)

    def clip_and_mask(logger: WrappedLogger, method: str, entry: EventDict) -> EventDict:
        return {"event": redact(entry["event"], mask_numbers)}

    def observe(logger: WrappedLogger, method: str, entry: EventDict) -> EventDict:
        for observer in observers:
            try:
                observer(entry["event"])
            except Exception:  # The event must still go out.
                log.exception("a %s event could not be counted", entry["event"].name())
        return entry

    def identify_and_stamp(logger: WrappedLogger, method: str, entry: EventDict) -> EventDict:
        if isinstance(event := entry["event"], LegEnd):
            name = f"{event.leg}-end"  # The same if a later process ends the leg again.
        elif isinstance(event, Heartbeat):
            name = f"{secrets.token_hex(8)}-heartbeat"  # Most destinations would see a gap in the count.
        else:
            name = f"{run}-{next(serials)}"
        return {"event": replace(event, id=name, node=node, time=time_of())}

    return [clip_and_mask, observe, flood_limit, identify_and_stamp]
