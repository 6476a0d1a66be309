"""The legs that are open, kept in the spool so that those of a process that died still get their end."""

import json
from collections.abc import Callable, Iterator

from agent.events.spool import Spool
from agent.leg import Event, LegInfo

SHELF = "legs"
DETAIL = "Ringtrue stopped unexpectedly during this call"


class Ledger:
    def __init__(self, spool: Spool, mask: Callable[[Event], Event]) -> None:
        self._spool = spool
        self._mask = mask
        self._about: dict[str, Event] = {}

    def opened(self, info: LegInfo) -> None:
        about = {"leg": info.leg, "call_id": info.call_id, "codec": info.codec, **info.details}
        self._about[info.leg] = self._mask(about)
        self._write(info.leg, {})

    def note(self, event: Event) -> None:
        if event["event"] == "commit":
            self._write(event["leg"], {key: event[key] for key in ("verdict", "p_spoof", "iss")})
        elif event["event"] == "leg_end":
            self._about.pop(event["leg"], None)
            self._spool.write(SHELF, event["leg"], None)

    def orphans(self) -> Iterator[Event]:
        """The events that the last process owed. Noting them clears the debt."""
        for text in self._spool.kept(SHELF).values():
            about, commit = json.loads(text)
            unknown = {"p_spoof": None, "iss": None, "detail": DETAIL}
            if not commit:
                nothing: Event = {"lean": None, "speech_s": 0, "scores": {}, "iss_scores": {}, "table": None}
                yield {"event": "defer", **about, "reason": "error", **unknown, **nothing}
            counts = dict.fromkeys(("audio_s", "analysed_s", "packets", "lost"))
            yield {"event": "leg_end", **about, "verdict": "deferred", **unknown, **commit, **counts}

    def _write(self, leg: str, commit: Event) -> None:
        self._spool.write(SHELF, leg, json.dumps([self._about[leg], commit]))
