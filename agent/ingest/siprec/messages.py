"""The responses that the server writes, and where they go."""

import re
from collections.abc import Iterable
from typing import Protocol

from agent.addresses import Address
from agent.ingest.signalling.sipmessage import Party, SipMessage, compose, parameter

METHODS = ("INVITE", "ACK", "CANCEL", "BYE", "OPTIONS", "UPDATE", "INFO")
EXTENSIONS = ("siprec", "timer")
CAPABILITIES = (
    f"Allow: {', '.join(METHODS)}",
    f"Supported: {', '.join(EXTENSIONS)}",
    "Accept: application/sdp, application/rs-metadata, application/rs-metadata+xml, multipart/mixed",
)
PHRASES = {
    200: "OK",
    400: "Bad Request",
    403: "Forbidden",
    405: "Method Not Allowed",
    415: "Unsupported Media Type",
    420: "Bad Extension",
    422: "Session Interval Too Small",
    481: "Call/Transaction Does Not Exist",
    482: "Loop Detected",
    486: "Busy Here",
    488: "Not Acceptable Here",
    500: "Server Internal Error",
    503: "Service Unavailable",
}
_HOST_AND_PORT = r"(\[[0-9a-f:.]+\]|[^\s:;?>]+)(?:\s*:\s*([0-9]{1,5}))?"
_SENT_BY = re.compile(rf"SIP\s*/\s*2\.0\s*/\s*\w+\s+{_HOST_AND_PORT}", re.I)
_URI = re.compile(rf"sips?:(?:[^@]*@)?{_HOST_AND_PORT}", re.I)


class Flow(Protocol):
    """A connection, or a peer's UDP address."""

    @property
    def protocol(self) -> str:
        """UDP, TCP or TLS."""

    @property
    def peer(self) -> Address: ...

    @property
    def local(self) -> Address:
        """The address by which the peer reaches the server."""

    @property
    def closed(self) -> bool: ...

    def send(self, data: bytes) -> None:
        """It never blocks or raises."""

    def to(self, address: Address) -> "Flow":
        """A flow of the same protocol to this address. A connection that is still open serves as it is."""


class Refusal(Exception):
    def __init__(self, status: int, *headers: str) -> None:
        self.status = status
        self.headers = headers


def warning(text: str) -> str:
    return 'Warning: 399 ringtrue "{}"'.format(re.sub(r'["\\]', "'", text))


def answerable(request: SipMessage) -> bool:
    """Whether it has all that a response must copy."""
    copied = ("via", "from", "to", "call-id")
    return all(map(request.values, copied)) and request.sequence is not None


def branch(message: SipMessage) -> str:
    return parameter(next(iter(message.values("via")), ""), "branch") or ""


def response(
    request: SipMessage, peer: Address, status: int, tag: str, headers: Iterable[str] = (), body: str = ""
) -> bytes:
    via, *earlier = request.values("via")
    via = re.sub(r";\s*rport\s*(?=;|$)", f";rport={peer.port}", via, flags=re.I)
    via += f";received={peer.host}" * (parameter(via, "received") is None)
    to = request.header("to")
    copied = [
        *(f"Via: {each}" for each in (via, *earlier)),
        f"From: {request.header('from')}",
        f"To: {to}" if Party.parse(to).tag else f"To: {to};tag={tag}",
        f"Call-ID: {request.call_id}",
        f"CSeq: {request.header('cseq')}",
    ]
    return compose(f"SIP/2.0 {status} {PHRASES[status]}", [*copied, "Server: Ringtrue", *headers], body)


def reply_address(request: SipMessage, flow: Flow) -> Address:
    """Some peers send from one port and listen on another (RFC 3261 18.2.2, RFC 3581)."""
    via = request.values("via")[0]
    sent_by = _SENT_BY.match(via)
    if not sent_by or (flow.protocol == "UDP" and parameter(via, "rport") is not None):
        return flow.peer
    return Address(flow.peer.host, _port(sent_by[2], flow))


def uri_address(uri: str, flow: Flow) -> Address | None:
    """Where a URI leads, if it gives an IP address and can be reached by this flow's protocol."""
    protocol = "TLS" if uri.lower().startswith("sips:") else parameter(uri, "transport") or flow.protocol
    if (found := _URI.match(uri)) and protocol.upper() == flow.protocol:
        try:
            return Address.parse(f"{found[1]}:{_port(found[2], flow)}")
        except ValueError:
            return None
    return None


def _port(written: str | None, flow: Flow) -> int:
    return int(written) if written and 0 < int(written) < 65536 else 5061 if flow.protocol == "TLS" else 5060
