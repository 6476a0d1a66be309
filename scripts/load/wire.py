"""Calls as they look on the wire: their signalling, and the headers around it."""

import ipaddress
import struct

from agent.addresses import Address
from agent.media.formats import STATIC_FORMATS, Format

DYNAMIC_TYPE = 96


def payload_type(form: Format) -> int:
    return next((number for number, known in STATIC_FORMATS.items() if known == form), DYNAMIC_TYPE)


def description(media: Address, form: Format, direction: str = "sendrecv") -> str:
    number, channels = payload_type(form), f"/{form.channels}" * (form.channels > 1)
    lines = ["v=0", f"o=- 1 1 IN IP4 {media.host}", "s=-", f"c=IN IP4 {media.host}", "t=0 0"]
    lines += [
        f"m=audio {media.port} RTP/AVP {number}",
        f"a=rtpmap:{number} {form.name}/{form.clock}{channels}",
    ]
    lines += [f"a=fmtp:{number} {form.parameters}"] * bool(form.parameters)
    return "\r\n".join([*lines, f"a={direction}", "a=label:1", ""])


def exchange(method: str, call_id: str, offer: str = "", answer: str = "") -> tuple[bytes, bytes]:
    """The caller's request, and the callee's 200."""

    def message(first: str, tag: str, body: str) -> bytes:
        lines = [first, "From: <sip:100@a>;tag=a", f"To: <sip:200@b>{tag}", f"Call-ID: {call_id}"]
        lines += [f"CSeq: 1 {method}", "Content-Type: application/sdp", f"Content-Length: {len(body)}"]
        return "\r\n".join([*lines, "", body]).encode()

    request = message(f"{method} sip:200@b SIP/2.0", "" if method == "INVITE" else ";tag=b", offer)
    return request, message("SIP/2.0 200 OK", ";tag=b", answer)


def udp(data: bytes, source_port: int = 5060, port: int = 5060) -> bytes:
    return struct.pack("!HHHH", source_port, port, 8 + len(data), 0) + data


def ip(data: bytes, source: str, destination: str, protocol: int = 17, fragment: int = 0) -> bytes:
    addresses = ipaddress.ip_address(source).packed + ipaddress.ip_address(destination).packed
    if ":" in source:
        return struct.pack("!IHBB", 6 << 28, len(data), protocol, 64) + addresses + data
    return struct.pack("!BBHHHBBH", 0x45, 0, 20 + len(data), 1, fragment, 64, protocol, 0) + addresses + data


def ethernet(packet: bytes, *tags: int) -> bytes:
    kind = 0x86DD if packet[0] >> 4 == 6 else 0x0800
    return bytes(12) + b"".join(struct.pack("!HH", tag, 5) for tag in tags) + struct.pack("!H", kind) + packet
