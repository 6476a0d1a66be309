"""The structlog processors that every event of the daemon passes, in this order."""

import itertools
import logging
import secrets
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from agent.events.limits import clip_texts
from agent.events.record import Fields, stamp

PARTIES = ("caller", "callee")
REPORTS_PER_S = 50

Observer = Callable[[Fields], None]

log = logging.getLogger(__name__)


def redact(event: Fields, mask_numbers: bool) -> dict[str, Any]:
    """The event with its texts clipped and, if asked, its numbers masked."""
    clipped = clip_texts(event)
    return clipped | {key: _mask(clipped[key]) for key in PARTIES if mask_numbers and clipped.get(key)}


def _mask(number: str) -> str:
    hidden = len(number) - min(len(number) // 3, 4)
    return "*" * hidden + number[hidden:]


class FloodLimit:
    """Passes `REPORTS_PER_S` of each sort of a source's reports, so a flood of one sort hides no other."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._since = clock()
        self._counts: Counter[tuple[str, str | None, bool]] = Counter()

    def __call__(self, logger: WrappedLogger, method: str, event: EventDict) -> EventDict:
        if "source" in event and "leg" not in event:
            self._counts[sort := (event["event"], event.get("reason"), "peer" in event)] += 1
            if self._counts[sort] > REPORTS_PER_S:
                raise structlog.DropEvent
        return event

    def summaries(self, *, final: bool = False) -> Iterator[dict[str, Any]]:
        """Starts a new count once a second has passed, and says what was over the limit."""
        if final or self._clock() - self._since >= 1:
            counts, self._counts, self._since = self._counts, Counter(), self._clock()
            for (kind, *_), count in counts.items():
                if count > REPORTS_PER_S:
                    yield {"event": "events_dropped", "kind": kind, "count": count - REPORTS_PER_S}


def processors(
    node: str, mask_numbers: bool, observers: Sequence[Observer], flood_limit: FloodLimit
) -> list[Processor]:
    """Each destination then renders the result at its own size limit, with `record_of`."""
    run, serials = secrets.token_hex(8), itertools.count(1)

    def clip_and_mask(logger: WrappedLogger, method: str, event: EventDict) -> EventDict:
        return redact(event, mask_numbers)

    def observe(logger: WrappedLogger, method: str, event: EventDict) -> EventDict:
        for observer in observers:
            try:
                observer(event)
            except Exception:  # The event must still go out.
                log.exception("a %s event could not be counted", event["event"])
        return event

    def identify_and_stamp(logger: WrappedLogger, method: str, event: EventDict) -> EventDict:
        if event["event"] == "leg_end" and "leg" in event:
            name = f"{event['leg']}-end"  # The same if a later process ends the leg again.
        elif event["event"] == "heartbeat":
            name = f"{secrets.token_hex(8)}-heartbeat"  # Most destinations would see a gap in the count.
        else:
            name = f"{run}-{next(serials)}"
        return stamp({"id": name, "node": node, **event})

    return [clip_and_mask, observe, flood_limit, identify_and_stamp]
