"""From a link-layer frame, through tags, tunnels and fragments, to its UDP or TCP payload."""

import ipaddress
import struct
from collections import Counter
from typing import NamedTuple

from agent.ingest.capture import tunnels
from agent.ingest.capture.files import Frame
from agent.ingest.capture.fragments import Defragmenter
from agent.ingest.capture.tunnels import IPV4, IPV6, MPLS, PPP, Unreadable

ETHERNET = 1
RAW_IP = 101
DEEPEST_HEADERS = 32
MOST_REASONS = 32
CUT_SHORT = "cut short by the snap length (capture with `-s 0`)"

_TCP, _UDP, _FRAGMENT = 6, 17, 44
_IPV6_OPTIONS = (0, 43, 60)
_AUTHENTICATION = 51
_IP_TUNNELS = {4: IPV4, 41: IPV6, 47: tunnels.GRE, 97: tunnels.ETHER_IP, 137: MPLS}
_IP_CONTROL = (1, 2, 58, 59, 88, 89, 103, 112)
"""ICMP, IGMP, and the routing protocols, which never carry a call."""
_IP_NAMES = {50: "IPsec (ESP)", 115: "L2TPv3", 132: "SCTP"}

LINKS: dict[int, tuple[int | None, int, int]] = {
    ETHERNET: (12, 0, 14),
    113: (14, 0, 16),  # Linux cooked capture (SLL)
    276: (0, 0, 20),  # SLL2
    104: (2, 0, 4),  # Cisco HDLC
    **dict.fromkeys((9, 50), (None, PPP, 0)),
    51: (None, tunnels.PPPOE, 0),
    **dict.fromkeys((0, 108), (None, IPV4, 4)),  # BSD loopback
    **dict.fromkeys((RAW_IP, 12, 14, 228, 229), (None, IPV4, 0)),
}
"""By link type: where its EtherType lies, or else what it always carries, and its header's length."""

_SHORT = struct.Struct("!H")
_IPV4_HEADER = struct.Struct("!BxHHHxBxx4s4s")
_IPV6_HEADER = struct.Struct("!4xHBx16s16s")
_UDP_HEADER = struct.Struct("!HHHxx")
_TCP_HEADER = struct.Struct("!HHI4xBB")

Endpoint = tuple[bytes, int]
"""A packed IP address and a port."""


class Packet(NamedTuple):
    source: Endpoint
    destination: Endpoint
    payload: bytes
    tcp_sequence: int | None = None
    """None for UDP."""
    tcp_flags: int = 0


def host(endpoint: Endpoint) -> str:
    return str(ipaddress.ip_address(endpoint[0]))


def host_and_port(endpoint: Endpoint) -> str:
    return f"{host(endpoint)}:{endpoint[1]}" if len(endpoint[0]) == 4 else f"[{host(endpoint)}]:{endpoint[1]}"


class Dissector:
    """Checksums are not verified: a capture on the sending host has them wrong."""

    def __init__(self) -> None:
        self.unread: Counter[str] = Counter()
        """The frames that may have carried a call and could not be read, by the reason."""
        self._fragments = Defragmenter()
        self._time_s = 0.0
        self._headers_left = 0

    def dissect(self, frame: Frame) -> Packet | None:
        """None for control traffic, a fragment that completes nothing, or a frame that is unread."""
        self._time_s, link, data = frame
        self._headers_left = DEEPEST_HEADERS
        try:
            if link not in LINKS:
                raise Unreadable(f"link type {link} is not supported (capture on Ethernet, or on `any`)")
            type_at, kind, length = LINKS[link]
            return self._open(
                kind if type_at is None else _SHORT.unpack_from(data, type_at)[0], data[length:]
            )
        except Unreadable as reason:
            self.count_unread(str(reason))
        except (struct.error, IndexError):
            self.count_unread("malformed or incomplete headers")
        return None

    def count_unread(self, reason: str) -> None:
        self.unread[reason if reason in self.unread or len(self.unread) < MOST_REASONS else "other"] += 1

    def _open(self, kind: int, data: bytes) -> Packet | None:
        while kind != IPV4 and kind != IPV6:
            self._descend()
            if not (inner := tunnels.unwrap(kind, data)):
                return None
            kind, data = inner
        return self._ip(data)

    def _descend(self) -> None:
        self._headers_left -= 1
        if not self._headers_left:
            raise Unreadable(f"more than {DEEPEST_HEADERS} nested headers")

    def _ip(self, data: bytes) -> Packet | None:
        if data[0] >> 4 == 6:
            length, protocol, source, destination = _IPV6_HEADER.unpack_from(data)
            return self._carried(protocol, source, destination, data[40 : 40 + length if length else None])
        first, length, identity, fragment, protocol, source, destination = _IPV4_HEADER.unpack_from(data)
        if not 0x45 <= first <= 0x4F:
            raise Unreadable("a payload that is not IP")
        payload: bytes | None = data[4 * (first & 15) : length or None]  # Offloaded TCP has a length of 0.
        if payload and fragment & 0x3FFF:
            if length > len(data):
                raise Unreadable(CUT_SHORT)
            key, offset = (source, destination, protocol, identity), 8 * (fragment & 0x1FFF)
            payload = self._fragments.add(key, offset, payload, not fragment & 0x2000, self._time_s)
        return self._carried(protocol, source, destination, payload) if payload else None

    def _carried(self, protocol: int, source: bytes, destination: bytes, data: bytes) -> Packet | None:
        if protocol == _UDP:
            source_port, destination_port, length = _UDP_HEADER.unpack_from(data)
            if length > len(data):
                raise Unreadable(CUT_SHORT)
            payload = data[8:length]
            # No tunnel's header begins as RTP's does, so a call may have a tunnel's port.
            if (
                length > 8
                and payload[0] >> 6 != 2
                and (kind := tunnels.in_udp(source_port, destination_port, payload))
            ):
                return self._open(kind, payload)
            return Packet((source, source_port), (destination, destination_port), payload)
        if protocol == _TCP:
            source_port, destination_port, sequence, words, flags = _TCP_HEADER.unpack_from(data)
            payload = data[4 * (words >> 4) :]
            return Packet((source, source_port), (destination, destination_port), payload, sequence, flags)
        self._descend()
        if protocol in _IP_TUNNELS:
            return self._open(_IP_TUNNELS[protocol], data)
        if protocol in _IPV6_OPTIONS:
            return self._carried(data[0], source, destination, data[8 + 8 * data[1] :])
        if protocol == _AUTHENTICATION:
            return self._carried(data[0], source, destination, data[8 + 4 * data[1] :])
        if protocol == _FRAGMENT:
            (fragment,) = _SHORT.unpack_from(data, 2)
            key = (source, destination, data[4:8])
            whole = self._fragments.add(key, fragment & ~7, data[8:], not fragment & 1, self._time_s)
            return self._carried(data[0], source, destination, whole) if whole else None
        if protocol in _IP_CONTROL:
            return None
        raise Unreadable(_IP_NAMES.get(protocol, f"IP protocol {protocol}"))


def describe_unread(unread: dict[str, int]) -> str:
    reasons = sorted(unread.items(), key=lambda item: -item[1])
    listed = "; ".join(f"{reason}: {count:,}" for reason, count in reasons)
    return f"{sum(unread.values()):,} frames could not be read, so calls may be missing: {listed}"
