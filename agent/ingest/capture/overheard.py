"""What is known of one SIP call that was overheard."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from agent.ingest.capture.network import Endpoint
from agent.ingest.signalling import sdp
from agent.media.formats import Format


class Protection(Enum):
    CLEAR = auto()
    OFFERED = auto()
    """SRTP has been offered as an option (RFC 8643), and there is no answer yet."""
    DEMANDED = auto()
    """Only SRTP has been offered, and there is no answer yet."""
    ENCRYPTED = auto()


class Description(NamedTuple):
    """What one side's SDP said of one of its ports."""

    media: sdp.Media
    from_caller: bool
    protection: Protection
    number: int
    """Later descriptions have higher numbers."""


@dataclass(eq=False)
class OverheardCall:
    call_id: str
    caller_tag: str
    details: dict[str, str]
    from_start: bool
    """Whether its first INVITE was seen. Otherwise there is no telling who called whom."""
    recording: bool
    """Whether it is a SIPREC session, in which the caller sends both voices."""
    active_s: float
    answered_s: float | None = None
    described: int = 0
    """The number of its latest description."""
    offer_due: bool = False
    """Whether its latest INVITE had no SDP, so that the offer comes in a response."""
    keys_offered: bool = True
    """Whether the latest offer allowed SRTP, which is presumed if that offer was not seen."""
    over: bool = False
    keyed_by_zrtp: bool = False
    accounted_for: bool = False
    """Whether any leg has been reported for it."""
    endpoints: dict[Endpoint, Description] = field(default_factory=dict)
    senders: dict[bool, bytes] = field(default_factory=dict)
    """The address on the wire from which each side's SDP came, by whether that is the caller's side."""
    sending: set[bool] = field(default_factory=set)
    """The sides whose audio has been found."""

    @property
    def expected_codec(self) -> str | None:
        """The codec last agreed on, or None if no audio is due."""
        audio = [end.media for end in self.endpoints.values() if end.media.kind == "audio"]
        if not audio or audio[-1].direction == "inactive":
            return None
        return next(iter(audio[-1].codecs), None)

    def came_from(self, endpoint: Endpoint, address: bytes) -> bool:
        """Whether the SDP that names this endpoint came from this address."""
        return self.senders.get(self.endpoints[endpoint].from_caller) == address


class Signalling(NamedTuple):
    """What SIP has told of the packets from one address to another."""

    call: OverheardCall
    details: dict[str, str]
    formats: dict[int, Format]
    protection: Protection
    audio: bool
    from_caller: bool
