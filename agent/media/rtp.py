"""RTP packets (RFC 3550), and how to tell them from what shares their port."""

import struct
from typing import NamedTuple

from agent.errors import InputError

_HEADER = struct.Struct("!BBHII")
HEADER_BYTES = _HEADER.size
_RTCP_TYPES = range(192, 224)
_ZRTP_AGREEMENT = (b"Commit  ", b"DHPart1 ", b"DHPart2 ", b"Confirm1", b"Confirm2", b"Conf2ACK")


class RtpPacket(NamedTuple):
    payload_type: int
    sequence: int
    timestamp: int
    ssrc: int
    marker: bool
    payload: bytes

    @property
    def header(self) -> int:
        """Its fixed header as one number, without marker, padding, extension or CSRCs."""
        return (0x8000 | self.payload_type) << 80 | self.sequence << 64 | self.timestamp << 32 | self.ssrc


def header_step(ticks: int) -> int:
    """What `RtpPacket.header` grows by from one packet to the next, until a field wraps around."""
    return 1 << 64 | ticks << 32


def has_room(header: int, packets: int, ticks: int) -> bool:
    """Whether this many steps can be added to a header before a field wraps around."""
    return (header >> 64 & 0xFFFF) + packets < 1 << 16 and (
        header >> 32 & 0xFFFFFFFF
    ) + packets * ticks < 1 << 32


def is_rtp(data: bytes) -> bool:
    """Whether a datagram begins as RTP does, and RTCP, STUN, DTLS and ZRTP do not (RFC 7983)."""
    return len(data) >= _HEADER.size and data[0] >> 6 == 2 and data[1] not in _RTCP_TYPES


def is_zrtp_agreement(data: bytes) -> bool:
    """Whether ZRTP (RFC 6189) is agreeing on keys. Its Hello alone often goes unanswered."""
    return data[4:8] == b"ZRTP" and data[16:24] in _ZRTP_AGREEMENT


def parse(data: bytes) -> RtpPacket:
    if not is_rtp(data):
        raise InputError("not an RTP version 2 header")
    flags, kind, sequence, timestamp, ssrc = _HEADER.unpack_from(data)
    start, end = _HEADER.size + 4 * (flags & 15), len(data)
    if flags & 0x10:
        start += 4 + 4 * int.from_bytes(data[start + 2 : start + 4], "big")
    if flags & 0x20:
        end -= data[-1]
    if start > end:
        raise InputError("an RTP packet is shorter than its CSRC list, extension and padding")
    return RtpPacket(kind & 127, sequence, timestamp, ssrc, kind > 127, data[start:end])


def without_redundancy(packet: RtpPacket) -> RtpPacket:
    """The newest packet in an RFC 2198 payload. It is empty if the payload is malformed."""
    payload, at, copies = packet.payload, 0, 0
    while at < len(payload) and payload[at] & 0x80:
        copies += int.from_bytes(payload[at + 2 : at + 4], "big") & 0x3FF
        at += 4
    if at >= len(payload):
        return packet._replace(payload=b"")
    return packet._replace(payload_type=payload[at], payload=payload[at + 1 + copies :])
