"""An event in ArcSight's Common Event Format."""

import json
from functools import cache
from importlib.metadata import version

from agent.diagnostics import printable
from agent.events.destination import Record
from agent.events.record import moment_of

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


def render(record: Record) -> str:
    """Fields for which CEF has no key go in `msg`, as JSON."""
    event = json.loads(record.line)
    del event["event"]
    pairs: dict[str, object] = {"rt": round(moment_of(event.pop("time")).timestamp() * 1000)}
    for name, key in (KEYS | LABELLED).items():
        if (value := event.pop(name, None)) is not None:
            pairs |= {key: value} | ({f"{key}Label": name} if name in LABELLED else {})
    fields = {**pairs, "msg": json.dumps(event, separators=(",", ":"))}
    extension = " ".join(f"{key}={_escape(str(value))}" for key, value in fields.items())
    name = f"{record.kind} {pairs.get('outcome', pairs.get('reason', ''))}".strip()
    return f"CEF:0|Ringtrue|Ringtrue|{_version()}|{record.kind}|{name}|{SEVERITIES[record.level]}|{extension}"


@cache
def _version() -> str:
    return version("ringtrue")


def _escape(text: str) -> str:
    """CEF has no escape for other control characters, so they are spelt out."""
    return printable(text, keep="\n\r").translate(str.maketrans(ESCAPES))
