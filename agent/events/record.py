"""An event's JSON form. Reports read that form, since it is also what logs and other releases give them."""

import json
import math
from collections.abc import Mapping
from datetime import datetime, timezone
from typing import Any, cast

import msgspec
from structlog.processors import JSONRenderer

from agent.events.types import SCHEMA, AnyEvent, Event

Fields = dict[str, Any]

_RENDERER = JSONRenderer(separators=(",", ":"))


def fields_of(event: Event) -> Fields:
    return cast(Fields, _finite(msgspec.to_builtins(event, enc_hook=lambda from_numpy: from_numpy.tolist())))


def _finite(value: Any) -> Any:
    """JSON has no NaN and no infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def time_of(when: datetime | None = None) -> str:
    """An event's `time`: now, unless it is given."""
    moment = (when or datetime.now(timezone.utc)).astimezone(timezone.utc)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def moment_of(time: str) -> datetime:
    """From an event's `time`. Python 3.10 does not read its Z."""
    return datetime.fromisoformat(time.replace("Z", "+00:00"))


def stamp(fields: Mapping[str, Any], when: datetime | None = None) -> Fields:
    """With `time` and `schema`, unless it has them."""
    return {"event": fields["event"], "time": time_of(when), "schema": SCHEMA, **fields}


def render(event: Event | Fields) -> str:
    """One line of ASCII JSON, stamped unless it has been. No caller's text can break out of the line."""
    return str(_RENDERER(None, "", stamp(fields_of(event) if isinstance(event, Event) else event)))


def parse(line: str) -> Event:
    """A line that this release or an earlier one rendered. Raises ValueError if it is not one."""
    try:  # msgspec's own decoder would refuse the lone surrogates that a peer's text can hold.
        return cast(Event, msgspec.convert(json.loads(line), AnyEvent))
    except msgspec.ValidationError as error:
        raise ValueError(error) from None
