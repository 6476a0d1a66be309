"""From a link-layer frame, through tags, tunnels and fragments, to its UDP or TCP payload."""

import ipaddress
import struct
from typing import NamedTuple

from agent.ingest.capture.files import Frame
from agent.ingest.capture.fragments import Defragmenter

ETHERNET = 1
RAW_IP = 101
DEEPEST_HEADERS = 12

_IPV4, _IPV6, _BRIDGED, _ERSPAN_2, _ERSPAN_3 = 0x0800, 0x86DD, 0x6558, 0x88BE, 0x22EB
_VLAN_TAGS = (0x8100, 0x88A8, 0x9100)
_TCP, _UDP, _GRE, _FRAGMENT = 6, 17, 47, 44
_IP_IN_IP = (4, 41)
_IPV6_OPTIONS = (0, 43, 60)
_VXLAN_PORT = 4789

LINKS: dict[int, tuple[int | None, int]] = {
    ETHERNET: (12, 14),
    113: (14, 16),  # Linux cooked capture (SLL)
    276: (0, 20),  # SLL2
    **dict.fromkeys((0, 108), (None, 4)),  # BSD loopback
    **dict.fromkeys((RAW_IP, 12, 14, 228, 229), (None, 0)),
}
"""By link type: where its EtherType lies, if it has one, and its header's length."""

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
        self.cut_short = 0
        """UDP datagrams of which the capture kept only the start."""
        self._fragments = Defragmenter()
        self._time_s = 0.0
        self._headers_left = 0

    def dissect(self, frame: Frame) -> Packet | None:
        """None for other protocols, malformed frames, and fragments that complete nothing."""
        self._time_s, self._headers_left = frame.time_s, DEEPEST_HEADERS
        try:
            return self._link(frame.link, frame.data) if frame.link in LINKS else None
        except (struct.error, IndexError):
            return None

    def _link(self, link: int, data: bytes) -> Packet | None:
        type_at, length = LINKS[link]
        if type_at is None:
            return self._ip(data[length:])
        (kind,) = _SHORT.unpack_from(data, type_at)
        while kind in _VLAN_TAGS:
            (kind,) = _SHORT.unpack_from(data, length + 2)
            length += 4
        return self._ip(data[length:]) if kind in (_IPV4, _IPV6) else None

    def _ip(self, data: bytes) -> Packet | None:
        if data[0] >> 4 == 6:
            length, protocol, source, destination = _IPV6_HEADER.unpack_from(data)
            return self._carried(protocol, source, destination, data[40 : 40 + length if length else None])
        first, length, identity, fragment, protocol, source, destination = _IPV4_HEADER.unpack_from(data)
        if not 0x45 <= first <= 0x4F:
            return None
        payload: bytes | None = data[4 * (first & 15) : length or None]  # Offloaded TCP has a length of 0.
        if payload and fragment & 0x3FFF:
            key, offset = (source, destination, protocol, identity), 8 * (fragment & 0x1FFF)
            payload = self._fragments.add(key, offset, payload, not fragment & 0x2000, self._time_s)
        return self._carried(protocol, source, destination, payload) if payload else None

    def _carried(self, protocol: int, source: bytes, destination: bytes, data: bytes) -> Packet | None:
        self._headers_left -= 1
        if not self._headers_left:
            return None
        if protocol == _UDP:
            source_port, destination_port, length = _UDP_HEADER.unpack_from(data)
            if length > len(data):
                self.cut_short += 1
                return None
            if destination_port == _VXLAN_PORT and data[8:9] == b"\x08":
                return self._link(ETHERNET, data[16:])
            return Packet((source, source_port), (destination, destination_port), data[8:length])
        if protocol == _TCP:
            source_port, destination_port, sequence, words, flags = _TCP_HEADER.unpack_from(data)
            payload = data[4 * (words >> 4) :]
            return Packet((source, source_port), (destination, destination_port), payload, sequence, flags)
        if protocol in _IP_IN_IP:
            return self._ip(data)
        if protocol == _GRE:
            return self._gre(data)
        if protocol in _IPV6_OPTIONS:
            return self._carried(data[0], source, destination, data[8 + 8 * data[1] :])
        if protocol == _FRAGMENT:
            (fragment,) = _SHORT.unpack_from(data, 2)
            key = (source, destination, data[4:8])
            whole = self._fragments.add(key, fragment & ~7, data[8:], not fragment & 1, self._time_s)
            return self._carried(data[0], source, destination, whole) if whole else None
        return None

    def _gre(self, data: bytes) -> Packet | None:
        (kind,) = _SHORT.unpack_from(data, 2)
        numbered = data[0] & 0x10
        inner = data[4 + 4 * (data[0] & 0xB0).bit_count() :]  # A checksum, a key and a number are optional.
        if kind in (_IPV4, _IPV6):
            return self._ip(inner)
        if kind == _ERSPAN_3:
            return self._link(ETHERNET, inner[20 if inner[11] & 1 else 12 :])
        if kind == _ERSPAN_2 and numbered:
            return self._link(ETHERNET, inner[8:])
        return self._link(ETHERNET, inner) if kind in (_BRIDGED, _ERSPAN_2) else None
