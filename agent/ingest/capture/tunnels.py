"""The tags and tunnels that may lie between a frame's start and the IP packet of a call.

Each header is known by its EtherType, or by a number above 65535 if it has none.
"""

import re
from collections.abc import Callable

IPV4, IPV6, BRIDGED, MPLS, PPP, PPPOE = 0x0800, 0x86DD, 0x6558, 0x8847, 0x880B, 0x8864
GRE, ETHER_IP, _VXLAN, _VXLAN_GPE, _GENEVE, _TZSP, _GTP, _L2TP = range(1 << 16, (1 << 16) + 8)

_ERSPAN_2, _ERSPAN_3, _EOIP = 0x88BE, 0x22EB, 0x6400
_LONGEST_LLC = 1500
_STUN_AND_ZRTP = (b"\x21\x12\xa4\x42", b"ZRTP")
_PORTS = {2152: _GTP, 4754: GRE, 4790: _VXLAN_GPE, 6081: _GENEVE, 6635: MPLS}
_VXLAN_PORTS = (4789, 8472)
_VXLAN_START = re.compile(rb"\x08\0\0\0...\0.{12}(?:\x08\0|\x86\xdd|\x81\0)", re.DOTALL)
_TZSP_STARTS = (b"\1\0", b"\1\1")
_L2TP_PORT = 1701
_TZSP_PORT = 37008
_IPSEC_PORT = 4500

_CONTROL = frozenset(
    {0x0806, 0x0842, 0x2000, 0x22F4, 0x6002, 0x8035, 0x8808, 0x8809, 0x8863, 0x886D, 0x8874, 0x887B, 0x888E}
    | {0x8892, 0x8899, 0x88CC, 0x88D9, 0x88E1, 0x88F7, 0x8902, 0x8912, 0x893A, 0x9000, 0x9003}
)
"""ARP, LLDP, LACP, 802.1X, PTP, loop detection and their like, which never carry a call."""
_NAMES = {0x88E5: "MACsec", 0x22F3: "TRILL", 0x894F: "NSH"}

Inner = tuple[int, bytes] | None
"""What a header wraps, and its bytes. None for control traffic."""


class Unreadable(Exception):
    """A frame may carry a call, in a form that is not understood. The text names the form."""


def unwrap(kind: int, data: bytes) -> Inner:
    """Raises Unreadable, or IndexError if the header is incomplete."""
    if kind in _HEADERS:
        return _HEADERS[kind](data)
    if kind <= _LONGEST_LLC:  # Not a type but a length. Only SNAP carries IP.
        return _typed(data, 6) if data.startswith(b"\xaa\xaa\x03\0\0\0") else None
    if kind in _CONTROL:
        return None
    raise Unreadable(_NAMES.get(kind, f"EtherType 0x{kind:04x}"))


def in_udp(source_port: int, port: int, data: bytes) -> int | None:
    """The tunnel that a datagram belongs to. VXLAN and TZSP are recognised on any port, by their headers."""
    if len(data) < 20 or data[4:8] in _STUN_AND_ZRTP or data[:3].isalpha():  # These and SIP use any port.
        return None
    if (port in _VXLAN_PORTS and data[0] & 0x08) or _VXLAN_START.match(data):
        return _VXLAN
    if data[:2] in _TZSP_STARTS and (port == _TZSP_PORT or data[2:4] == b"\0\1"):
        return _TZSP
    if _IPSEC_PORT in (source_port, port) and any(data[:4]):  # Four zeros begin a key exchange.
        raise Unreadable("IPsec (ESP)")
    if _L2TP_PORT in (source_port, port) and data[1] & 15 == 2:
        return _L2TP
    return _PORTS.get(port)


def _short(data: bytes, at: int) -> int:
    return data[at] << 8 | data[at + 1]


def _typed(data: bytes, at: int) -> Inner:
    """For a header that ends with the EtherType of what follows."""
    return _short(data, at), data[at + 2 :]


def _ppp(data: bytes) -> Inner:
    data = data.removeprefix(b"\xff\x03")
    protocol, at = (data[0], 1) if data[0] & 1 else (_short(data, 0), 2)
    if protocol >= 0x8000:
        return None
    if protocol not in (0x21, 0x57, 0x281):
        raise Unreadable(f"PPP protocol 0x{protocol:04x}")
    return MPLS if protocol == 0x281 else IPV4, data[at:]


def _mpls(data: bytes) -> Inner:
    """Nothing says what follows the last label. An Ethernet pseudowire may begin with a control word."""
    if not data[2] & 1:
        return MPLS, data[4:]
    if data[4] >> 4 in (4, 6) and _is_whole_ip(data[4:]):
        return IPV4, data[4:]
    return BRIDGED, data[8:] if data[4:6] == b"\0\0" else data[4:]


def _is_whole_ip(data: bytes) -> bool:
    """Tells IP from a MAC address that begins with the same digit. Short frames are padded."""
    length = _short(data, 2) if data[0] >> 4 == 4 else 40 + _short(data, 4)
    return 0 <= len(data) - length < 32


def _gre(data: bytes) -> Inner:
    kind, numbered = _short(data, 2), data[0] & 0x10
    # A checksum, a key, a number and PPTP's acknowledgement are optional.
    inner = data[4 + 4 * ((data[0] & 0xB0).bit_count() + (data[1] >> 7)) :]
    if not kind or not inner:  # A keep-alive.
        return None
    return BRIDGED if kind == _EOIP or (kind == _ERSPAN_2 and not numbered) else kind, inner


def _erspan_3(data: bytes) -> Inner:
    return IPV4 if data[10] >> 2 & 31 == 2 else BRIDGED, data[20 if data[11] & 1 else 12 :]


def _vxlan_gpe(data: bytes) -> Inner:
    return {1: IPV4, 2: IPV6, 4: 0x894F, 5: MPLS}.get(data[3], BRIDGED), data[8:]


def _tzsp(data: bytes) -> Inner:
    if _short(data, 2) != 1:
        raise Unreadable("TZSP of another link than Ethernet")
    at = 4
    while data[at] != 1:  # The tags end with 1. A 0 is padding, and the others have a length.
        at += 2 + data[at + 1] if data[at] else 1
    return BRIDGED, data[at + 1 :]


def _gtp(data: bytes) -> Inner:
    if data[1] != 0xFF:
        return None
    at = 12 if data[0] & 7 else 8
    while data[0] & 4 and data[at - 1]:  # Each extension ends with the type of the next.
        at += 4 * max(data[at], 1)
    return IPV4, data[at:]


def _l2tp(data: bytes) -> Inner:
    if data[0] & 0x80:
        return None
    at = 6 + (2 if data[0] & 0x40 else 0) + (4 if data[0] & 0x08 else 0)
    return PPP, data[at + 2 + _short(data, at) if data[0] & 0x02 else at :]


_HEADERS: dict[int, Callable[[bytes], Inner]] = {
    **dict.fromkeys((0x8100, 0x88A8, 0x9100, 0x9200), lambda data: _typed(data, 2)),  # VLAN tags
    0x8926: lambda data: _typed(data, 4),  # Cisco's VN-Tag
    0x893F: lambda data: _typed(data, 6),  # The E-Tag of 802.1BR
    0x8909: lambda data: _typed(data, 6),  # Cisco's security group tag
    0x8903: lambda data: _typed(data, 14),  # Cisco's FabricPath
    0x88E7: lambda data: _typed(data, 16),  # Provider backbone bridging
    BRIDGED: lambda data: _typed(data, 12),
    ETHER_IP: lambda data: _typed(data, 14),
    **dict.fromkeys((MPLS, 0x8848), _mpls),
    PPPOE: lambda data: (PPP, data[6:]),
    PPP: _ppp,
    GRE: _gre,
    _ERSPAN_2: lambda data: (BRIDGED, data[8:]),
    _ERSPAN_3: _erspan_3,
    _VXLAN: lambda data: (BRIDGED, data[8:]),
    _VXLAN_GPE: _vxlan_gpe,
    _GENEVE: lambda data: (_short(data, 2), data[8 + 4 * (data[0] & 63) :]),
    _TZSP: _tzsp,
    _GTP: _gtp,
    _L2TP: _l2tp,
}
