"""What a worker tells the daemon. It sends a list of these at every tick, which is also its sign of life.

The daemon sends the settings, and None to stop. A call is known by a serial number within its worker.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from agent.ingest.signalling.session import Streams
from agent.ingest.signalling.sipmessage import SipMessage


class WorkerReady(NamedTuple):
    build: dict[str, Any]


class Failed(NamedTuple):
    """The worker could not start, or could not read an INVITE."""

    error: str


class Began(NamedTuple):
    serial: int
    invite: SipMessage
    peer: str


class Described(NamedTuple):
    """A request that may hold metadata."""

    serial: int
    request: SipMessage


class Negotiated(NamedTuple):
    serial: int
    streams: Streams


class Packets(NamedTuple):
    """RTP that PJSIP has received and decrypted."""

    serial: int
    stream: int
    packets: list[bytes]
    time_s: float


class Troubled(NamedTuple):
    serial: int
    error: str


class Ended(NamedTuple):
    serial: int
    refusal: int | None
    """The status with which its INVITE was turned away, if it was."""


Message = WorkerReady | Failed | Began | Described | Negotiated | Packets | Troubled | Ended
Send = Callable[[Message], None]
