"""What a WebSocket peer says about its call: in the URL's query, in JSON, or in Asterisk's MEDIA_START."""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl

from agent.errors import InputError

ALIASES = {
    "call_id": ("callid", "uuid", "channelid", "channel"),
    "caller": ("caller", "from"),
    "callee": ("callee", "to"),
    "direction": ("direction",),
    "rate": ("rate", "samplerate", "samplingrate"),
    "channels": ("channels",),
    "format": ("format",),
}
"""The names that each fact goes by, best first, without letter case or underscores."""


def from_url(target: str) -> dict[str, str]:
    return _facts(dict(parse_qsl(target.partition("?")[2])))


def from_text(text: str) -> dict[str, str]:
    """Text of any other kind tells nothing, and is no error: mod_audio_stream sends whatever it is given."""
    if text.startswith("MEDIA_START"):
        return _facts({key: value for key, _, value in (word.partition(":") for word in text.split())})
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return _facts(fields) if isinstance(fields, dict) else {}


def parse_rate(text: str) -> int:
    """From `16000`, or FreeSWITCH's `16k`."""
    digits = text.lower().replace("k", "000")
    if not (digits.isdecimal() and len(digits) < 7 and 8000 <= int(digits) <= 192_000):
        raise InputError(f"the sample rate must be from 8000 to 192000, not {text!r}")
    return int(digits)


def _facts(fields: Mapping[str, Any]) -> dict[str, str]:
    given = {
        key.lower().replace("_", "").replace("-", ""): str(value).strip()
        for key, value in fields.items()
        if isinstance(value, str | int)
    }
    return {
        fact: found[0]
        for fact, names in ALIASES.items()
        if (found := [given[n] for n in names if given.get(n)])
    }
