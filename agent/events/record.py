"""An event as it leaves the program."""

import math
from collections.abc import Mapping
from datetime import datetime, timezone
from typing import Any, cast

import msgspec
from structlog.processors import JSONRenderer

Fields = Mapping[str, Any]

SCHEMA = 1
"""Goes up when a field is removed or changes its meaning, but not when one is added."""

_RENDERER = JSONRenderer(separators=(",", ":"))


def fields_of(event: object) -> dict[str, Any]:
    """An event, whether a mapping, a dataclass or a msgspec struct, as values that JSON can hold."""
    return cast(dict[str, Any], _plain(event))


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays.
        return _plain(value.tolist())
    return _plain(
        msgspec.to_builtins(value, enc_hook=lambda v: _plain(v) if hasattr(v, "tolist") else str(v))
    )


def stamp(event: Fields, when: datetime | None = None) -> dict[str, Any]:
    """The event with its `time` (now, unless given) and `schema`."""
    moment = (when or datetime.now(timezone.utc)).astimezone(timezone.utc)
    time = moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return {"event": event["event"], "time": time, "schema": SCHEMA, **event}


def moment_of(time: str) -> datetime:
    """From an event's `time`. Python 3.10 does not read its Z."""
    return datetime.fromisoformat(time.replace("Z", "+00:00"))


def render(event: object) -> str:
    """One line of ASCII JSON, stamped unless it has been. No caller's text can break out of the line."""
    return str(_RENDERER(None, "", stamp(fields_of(event))))
