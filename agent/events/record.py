"""An event as it leaves the program."""

import json
from collections.abc import Mapping
from datetime import datetime, timezone
from typing import Any

SCHEMA = 1
"""Goes up when a field is removed or changes its meaning, but not when one is added."""


def stamp(event: Mapping[str, Any], when: datetime | None = None) -> dict[str, Any]:
    """The event with its `time` (now, unless given) and `schema`."""
    moment = (when or datetime.now(timezone.utc)).astimezone(timezone.utc)
    time = moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return {"event": event["event"], "time": time, "schema": SCHEMA, **event}


def moment_of(time: str) -> datetime:
    """From an event's `time`. Python 3.10 does not read its Z."""
    return datetime.fromisoformat(time.replace("Z", "+00:00"))


def render(event: Mapping[str, Any]) -> str:
    """One line of ASCII JSON, stamped unless it has been. No caller's text can break out of the line."""
    return json.dumps(stamp(event), separators=(",", ":"))
