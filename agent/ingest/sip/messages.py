"""What a worker tells the daemon. It sends a list of these at every tick, which is also its sign of life.

The daemon sends the settings, then the keys of the legs that rest whenever those change, and None to stop.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from agent.media.formats import Format

Key = tuple[int, int]
"""A leg within one worker: its call's serial number, and the place of its m= line."""


class Ready(NamedTuple):
    build: dict[str, Any]


class Failed(NamedTuple):
    """The worker could not start."""

    error: str


class Notice(NamedTuple):
    event: dict[str, Any]


class Opened(NamedTuple):
    key: Key
    call_id: str
    codec: str
    details: dict[str, str]


class Decoded(NamedTuple):
    """Audio from PJSIP's decoder, and the packets that it came in."""

    key: Key
    pcm: bytes
    rate: int
    codec: str
    bitrate_bps: float | None
    packets: int
    lost: int


class Skipped(NamedTuple):
    """Packets that PJSIP only counted, since the leg rests."""

    key: Key
    seconds: float
    packets: int
    lost: int


class Diverted(NamedTuple):
    """From now on the leg's audio comes as `Packets`."""

    key: Key
    formats: dict[int, Format]


class Packets(NamedTuple):
    """RTP that PJSIP has decrypted but not decoded."""

    key: Key
    packets: list[bytes]


class Declined(NamedTuple):
    """An offered stream that PJSIP could not take, so a leg that is over at once."""

    call_id: str
    codec: str
    details: dict[str, str]
    detail: str


class Closed(NamedTuple):
    key: Key


Message = Ready | Failed | Notice | Opened | Decoded | Skipped | Diverted | Packets | Declined | Closed
Send = Callable[[Message], None]
