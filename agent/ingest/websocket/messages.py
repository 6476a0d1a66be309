"""What one WebSocket message means: some audio, or news of the call."""

import binascii
from typing import Any, NamedTuple

import msgspec

from agent.ingest.websocket import announcement
from agent.ingest.websocket.announcement import LONGEST_FACT, Facts


class Chunk(NamedTuple):
    """A piece of one track's audio. Hosted platforms number and time them."""

    data: bytes | None
    """None if it is not base64."""
    track: str = ""
    number: int | None = None
    time_s: float | None = None


class News(NamedTuple):
    facts: Facts
    event: str = ""
    """The platform's name for it, in lower case, such as `start` or `stop`."""


def from_text(text: bytes) -> Chunk | News:
    """Text of an unknown kind tells nothing, and is no error: mod_audio_stream sends whatever it is given."""
    if text.startswith(b"MEDIA_START"):
        return News(announcement.from_media_start(text.decode(errors="replace")))
    try:
        fields = msgspec.json.decode(text.decode(errors="replace").lstrip("\ufeff").rstrip("\0"))
    except (msgspec.DecodeError, RecursionError):
        return News({})
    if not isinstance(fields, dict):
        return News({})
    event = fields.get("event") or fields.get("eventType") or fields.get("kind")
    event = event.lower() if isinstance(event, str) else ""
    if event == "media":
        media = media if isinstance(media := fields.get("media"), dict) else fields
        time_ms = _number(media.get("timestamp"))
        number, time_s = _number(media.get("chunk")), None if time_ms is None else time_ms / 1000
        return Chunk(_decoded(media.get("payload")), _name(media.get("track")), number, time_s)
    if event == "audiodata" and isinstance(audio := fields.get("audioData"), dict):  # Azure
        return Chunk(_decoded(audio.get("data")), _name(audio.get("participantRawID")))
    return News(announcement.from_json(fields), event)


def _decoded(payload: Any) -> bytes | None:
    try:
        data = binascii.a2b_base64(payload)
    except (TypeError, ValueError):
        return None
    # Other characters than base64's are passed over, so they show in the length. Line breaks are allowed.
    return data if len(data) >= 0.72 * len(payload) - 2 else None


def _number(value: Any) -> int | None:
    if isinstance(value, str):
        return int(value) if len(value) < 20 and value.isdecimal() else None
    return value if isinstance(value, int) and 0 <= value < 1 << 63 else None


def _name(track: Any) -> str:
    return str(track)[:LONGEST_FACT].lower().removesuffix("_track") if isinstance(track, str | int) else ""
