"""The kernel's filter (classic BPF), which keeps a busy link's other traffic out of the ring.

It drops only what cannot be a call: ARP, ICMP, and binary data over TCP or on a UDP port below 1024. Text
passes, because SIP may use any port. So do tunnels, fragments and the unknown, for the dissector to judge.
"""

import ctypes
import socket
import struct

from agent.ingest.capture.calls import LOWEST_MEDIA_PORT
from agent.ingest.capture.tcp import SIP_PORT
from agent.ingest.capture.tunnels import IPV4, IPV6

SHORT_BYTES = 40
"""A payload shorter than this passes unseen, since it may be the end of a SIP message."""

# From linux/filter.h and linux/bpf_common.h. A is the accumulator, and X the index register.
SO_ATTACH_FILTER = 26
_PROTOCOL = 0xFFFFF000
_HALF, _BYTE, _WORD_AT_X, _HALF_AT_X, _BYTE_AT_X = 0x28, 0x30, 0x40, 0x48, 0x50
_LENGTH, _SET_A, _SET_X, _IP_HEADER_TO_X, _A_TO_X = 0x80, 0x00, 0x01, 0xB1, 0x07
_ADD_X, _SUBTRACT_X, _AND, _SHIFT_RIGHT = 0x0C, 0x1C, 0x54, 0x74
_IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x15, 0x35, 0x45, 0x06

_ARP, _ICMP, _TCP, _UDP, _ICMP6 = 0x0806, 1, 6, 17, 58
_SYN, _NOT_ASCII = 2, 0x80808080

_Line = str | tuple[int, int] | tuple[int, int, str, str]
"""A label, an instruction, or a test with the labels to go to if true and if false ("" for the next line)."""


def attach(packet_socket: socket.socket, link_bytes: int) -> None:
    """Filter frames whose link header has this length."""
    code = _assemble(_program(link_bytes))
    buffer = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))
    packet_socket.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, program)


def _program(ip: int) -> list[_Line]:
    """`ip` is where the IP header lies. X counts from there, to the transport header and then the payload."""
    return [
        (_HALF, _PROTOCOL),
        (_IF_EQUAL, _ARP, "drop", ""),
        (_IF_EQUAL, IPV6, "ipv6", ""),
        (_IF_EQUAL, IPV4, "", "keep"),
        (_HALF, ip + 6),  # A fragment.
        (_IF_ANY_BIT, 0x3FFF, "keep", ""),
        (_IP_HEADER_TO_X, ip),
        (_BYTE, ip + 9),
        (_IF_EQUAL, _ICMP, "drop", "transport"),
        "ipv6",
        (_SET_X, 40),
        (_BYTE, ip + 6),
        (_IF_EQUAL, _ICMP6, "drop", ""),
        "transport",
        (_IF_EQUAL, _TCP, "tcp", ""),
        (_IF_EQUAL, _UDP, "", "keep"),
        (_HALF_AT_X, ip),
        (_IF_AT_LEAST, LOWEST_MEDIA_PORT, "", "service"),
        (_HALF_AT_X, ip + 2),
        (_IF_AT_LEAST, LOWEST_MEDIA_PORT, "keep", ""),
        "service",
        (_BYTE_AT_X, ip + 8),  # RTP.
        (_AND, 0xC0),
        (_IF_EQUAL, 0x80, "keep", ""),
        (_SET_A, 8),
        (_IF_EQUAL, 8, "payload", "payload"),
        "tcp",
        (_HALF_AT_X, ip),
        (_IF_EQUAL, SIP_PORT, "keep", ""),
        (_HALF_AT_X, ip + 2),
        (_IF_EQUAL, SIP_PORT, "keep", ""),
        (_BYTE_AT_X, ip + 13),
        (_IF_ANY_BIT, _SYN, "keep", ""),
        (_BYTE_AT_X, ip + 12),
        (_AND, 0xF0),
        (_SHIFT_RIGHT, 2),
        "payload",  # A is the length of the transport header.
        (_ADD_X, 0),
        (_A_TO_X, 0),
        (_LENGTH, 0),
        (_SUBTRACT_X, 0),
        (_IF_EQUAL, ip, "drop", ""),
        (_IF_AT_LEAST, ip + SHORT_BYTES, "", "keep"),
        # Either of two stretches will do, since a name with accents may fall on one.
        (_WORD_AT_X, ip),
        (_IF_ANY_BIT, _NOT_ASCII, "further", ""),
        (_WORD_AT_X, ip + 4),
        (_IF_ANY_BIT, _NOT_ASCII, "", "keep"),
        "further",
        (_WORD_AT_X, ip + SHORT_BYTES - 8),
        (_IF_ANY_BIT, _NOT_ASCII, "drop", ""),
        (_WORD_AT_X, ip + SHORT_BYTES - 4),
        (_IF_ANY_BIT, _NOT_ASCII, "drop", ""),
        "keep",
        (_RETURN, 0xFFFFFFFF),
        "drop",
        (_RETURN, 0),
    ]


def _assemble(lines: list[_Line]) -> bytes:
    places: dict[str, int] = {}
    instructions: list[tuple[int, int, str, str]] = []
    for line in lines:
        if isinstance(line, str):
            places[line] = len(instructions)
        else:
            instructions.append(line if len(line) == 4 else (*line, "", ""))
    return b"".join(
        struct.pack("HBBI", code, places.get(true, after) - after, places.get(false, after) - after, value)
        for after, (code, value, true, false) in enumerate(instructions, 1)
    )
