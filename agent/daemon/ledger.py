"""The legs that are open, kept in the spool so that those of a process that died still get their end."""

import json
import logging
from collections.abc import Iterator

from agent.events.chain import redact
from agent.events.record import Fields
from agent.events.spool import Spool
from agent.leg import Event, LegInfo

SHELF = "legs"
DETAIL = "Ringtrue stopped unexpectedly during this call"

log = logging.getLogger(__name__)


class Ledger:
    def __init__(self, spool: Spool, mask_numbers: bool) -> None:
        self._spool = spool
        self._mask_numbers = mask_numbers
        self._about: dict[str, Event] = {}

    def opened(self, info: LegInfo) -> None:
        about = {"leg": info.leg, "call_id": info.call_id, "codec": info.codec, **info.details}
        self._about[info.leg] = redact(about, self._mask_numbers)
        self._write(info.leg, {})

    def note(self, event: Fields) -> None:
        if event["event"] == "commit":
            self._write(event["leg"], {key: event[key] for key in ("verdict", "p_spoof", "iss")})
        elif event["event"] == "leg_end":
            self._about.pop(event["leg"], None)
            self._spool.remove(SHELF, event["leg"])

    def orphans(self) -> Iterator[Event]:
        """The events that the last process owed. Noting them clears the debt."""
        for leg, text in self._spool.kept(SHELF).items():
            try:
                about, commit = json.loads(text)
                events = list(_ending({**about, "leg": leg}, commit))
            except (ValueError, LookupError, TypeError, AttributeError):
                log.error("the spool's note of an open leg is damaged: %s", text)
                events = list(_ending({"leg": leg, "call_id": "", "codec": ""}, {}))
            yield from events

    def _write(self, leg: str, commit: Event) -> None:
        self._spool.write(SHELF, leg, json.dumps([self._about[leg], commit]), urgent=True)


def _ending(about: Event, commit: Event) -> Iterator[Event]:
    """The rest of the call went unheard, so only a `spoof` commit still stands."""
    outcome: Event = {"p_spoof": None, "iss": None, "detail": DETAIL}
    if commit.get("verdict") == "spoof":
        outcome |= {key: commit[key] for key in ("verdict", "p_spoof", "iss")}
    else:
        nothing: Event = {"at_s": None, "speech_s": 0, "scores": {}, "iss_scores": {}, "table": None}
        yield {**about, "event": "defer", "reason": "error", "lean": None, **outcome, **nothing}
        outcome |= {"verdict": "deferred", "reason": "error"}
    counts = dict.fromkeys(("audio_s", "analysed_s", "packets", "lost"))
    yield {**about, "event": "leg_end", **outcome, "stopped": "error", **counts}
