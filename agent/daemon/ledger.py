"""The legs that are open, kept in the spool so that those of a process that died still get their end."""

import json
import logging
from collections.abc import Iterator

from agent.events.chain import redact
from agent.events.record import Fields, fields_of, parse, render
from agent.events.spool import Spool
from agent.events.types import Commit, Defer, Event, LegEnd
from agent.leg import LegInfo

SHELF = "legs"
DETAIL = "Ringtrue stopped unexpectedly during this call"

log = logging.getLogger(__name__)


class Ledger:
    def __init__(self, spool: Spool, mask_numbers: bool) -> None:
        self._spool = spool
        self._mask_numbers = mask_numbers
        self._about: dict[str, Fields] = {}

    def opened(self, info: LegInfo) -> None:
        end = fields_of(redact(_end(info.about, {}), self._mask_numbers))
        self._about[info.leg] = {key: end[key] for key in info.about}
        self._write(info.leg, {})

    def note(self, event: Event) -> None:
        if isinstance(event, Commit):
            self._write(event.leg, {"verdict": event.verdict, "p_spoof": event.p_spoof, "iss": event.iss})
        elif isinstance(event, LegEnd):
            self._about.pop(event.leg, None)
            self._spool.remove(SHELF, event.leg)

    def orphans(self) -> Iterator[Event]:
        """The events that the last process owed. Noting them clears the debt."""
        for leg, text in self._spool.kept(SHELF).items():
            try:
                about, commit = json.loads(text)
                events = [parse(render(event)) for event in _ending({**about, "leg": leg}, commit)]
            except (ValueError, LookupError, TypeError, AttributeError):
                log.error("the spool's note of an open leg is damaged: %s", text)
                events = list(_ending({"leg": leg, "call_id": "", "codec": ""}, {}))
            yield from events

    def _write(self, leg: str, commit: Fields) -> None:
        self._spool.write(SHELF, leg, json.dumps([self._about[leg], commit]), urgent=True)


def _ending(about: Fields, commit: Fields) -> Iterator[Event]:
    """The rest of the call went unheard, so only a `spoof` commit still stands."""
    if commit.get("verdict") == "spoof":
        yield _end(about, commit)
        return
    nothing: Fields = dict.fromkeys(("lean", "p_spoof", "iss", "at_s", "table"))
    yield Defer(**about, **nothing, reason="error", detail=DETAIL, speech_s=0, scores={}, iss_scores={})
    yield _end(about, {})


def _end(about: Fields, commit: Fields) -> LegEnd:
    outcome = commit or {"verdict": "deferred", "reason": "error", "p_spoof": None, "iss": None}
    counts: Fields = dict.fromkeys(("audio_s", "analysed_s", "packets", "lost"))
    return LegEnd(**about, **outcome, **counts, detail=DETAIL, stopped="error")
