"""An event in ArcSight's Common Event Format."""

import json
from functools import cache
from importlib.metadata import version

from agent.diagnostics import printable
from agent.events.record import fields_of, moment_of
from agent.events.severity import level_of
from agent.events.types import Event

SEVERITIES = {"info": 1, "notice": 3, "error": 6, "warning": 8}
KEYS = {
    "id": "externalId",
    "node": "dvchost",
    "caller": "suser",
    "callee": "duser",
    "verdict": "outcome",
    "reason": "reason",
    "count": "cnt",
}
LABELLED = {
    "call_id": "cs1",
    "leg": "cs2",
    "codec": "cs3",
    "source": "cs4",
    "direction": "cs5",
    "sounds_like": "cs6",
    "p_spoof": "cfp1",
    "iss": "cfp2",
    "speech_s": "cfp3",
}
ESCAPES = {"\\": "\\\\", "=": "\\=", "\n": "\\n", "\r": "\\r"}


def render(event: Event) -> str:
    """Fields for which CEF has no key go in `msg`, as JSON."""
    rest = {"schema": event.schema, **fields_of(event)}
    del rest["event"], rest["time"]
    pairs: dict[str, object] = {"rt": round(moment_of(event.time).timestamp() * 1000)}
    for name, key in (KEYS | LABELLED).items():
        if (value := rest.pop(name, None)) is not None:
            pairs |= {key: value} | ({f"{key}Label": name} if name in LABELLED else {})
    fields = {**pairs, "msg": json.dumps(rest, separators=(",", ":"))}
    extension = " ".join(f"{key}={_escape(str(value))}" for key, value in fields.items())
    name = f"{event.name()} {pairs.get('outcome', pairs.get('reason', ''))}".strip()
    severity = SEVERITIES[level_of(event)]
    return f"CEF:0|Ringtrue|Ringtrue|{_version()}|{event.name()}|{name}|{severity}|{extension}"


@cache
def _version() -> str:
    return version("ringtrue")


def _escape(text: str) -> str:
    """CEF has no escape for other control characters, so they are spelt out."""
    return printable(text, keep="\n\r").translate(str.maketrans(ESCAPES))
