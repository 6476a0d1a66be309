"""Keeps an event within the sizes that collectors accept by default."""

import json
from typing import Any

from agent.events.record import Fields, render

COLLECTOR_BYTES = 3800
"""`journalctl -o json` hides a message of 4,096 bytes. CEF's escapes can double this, and rsyslog cuts a
record at 8,096."""
PEER_TEXT = 200
OWN_TEXT = 1000
"""Characters kept of each text: in an event about a call or a source, and in any other."""
SHORTEST_CUT = 60
"""Bytes. To make an event fit, texts are cut down to this before any list is."""
NEVER_CUT = {"event", "time", "id", "node", "leg", "verdict", "reason", "clipped"}
CALL_ID_BYTES = 600
"""A `call_id` is cut by itself alone, so that it is the same in all the events of a call."""


def clip_texts(event: Fields) -> dict[str, Any]:
    limit = PEER_TEXT if "leg" in event or "source" in event else OWN_TEXT
    clipped = {key: value[:limit] if isinstance(value, str) else value for key, value in event.items()}
    while _size(clipped.get("call_id")) > CALL_ID_BYTES:
        clipped["call_id"] = clipped["call_id"][:-10]
    return clipped


def fit(event: Fields, max_bytes: int) -> str:
    """The event's line. Until it fits, its largest field is halved, and is named in `clipped`."""
    fields = dict(event)
    while len(line := render(fields)) > max_bytes:
        sizes = {
            key: _size(value)
            for key, value in fields.items()
            if key not in NEVER_CUT and isinstance(value, str | list | dict) and value
            if key != "call_id" or _size(value) > CALL_ID_BYTES
        }
        texts = [key for key in sizes if isinstance(fields[key], str) and sizes[key] > SHORTEST_CUT]
        if not sizes:
            break
        largest = max(texts or sizes, key=sizes.__getitem__)
        fields[largest] = _first_half(fields[largest])
        fields["clipped"] = sorted({*fields.get("clipped", ()), largest})
    return line


def _first_half(value: str | list[Any] | dict[str, Any]) -> Any:
    if isinstance(value, dict):
        return dict(list(value.items())[: len(value) // 2])
    return value[: len(value) // 2]


def _size(value: object) -> int:
    return len(json.dumps(value, separators=(",", ":")))
