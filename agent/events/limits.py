"""Keeps an event within the sizes that collectors accept by default."""

import json
from typing import Any, TypeVar

from msgspec.structs import asdict, replace

from agent.events.record import fields_of, render
from agent.events.types import Event, LegEvent, SourceEvent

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

SomeEvent = TypeVar("SomeEvent", bound=Event)


def clip_texts(event: SomeEvent) -> SomeEvent:
    limit = PEER_TEXT if isinstance(event, LegEvent | SourceEvent) else OWN_TEXT
    texts = {key: value[:limit] for key, value in asdict(event).items() if isinstance(value, str)}
    while _size(texts.get("call_id")) > CALL_ID_BYTES:
        texts["call_id"] = texts["call_id"][:-10]
    return replace(event, **texts)


def fit(event: Event, max_bytes: int) -> tuple[Event, str]:
    """The event and its line. Until that fits, the largest field is halved, and is named in `clipped`."""
    while len(line := render(event)) > max_bytes:
        fields = fields_of(event)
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
        clipped = sorted({*(event.clipped or ()), largest})
        event = replace(event, **{largest: _first_half(fields[largest])}, clipped=clipped)
    return event, line


def _first_half(value: str | list[Any] | dict[str, Any]) -> Any:
    if isinstance(value, dict):
        return dict(list(value.items())[: len(value) // 2])
    return value[: len(value) // 2]


def _size(value: object) -> int:
    return len(json.dumps(value, separators=(",", ":")))
