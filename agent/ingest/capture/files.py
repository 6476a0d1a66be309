"""pcap and pcapng files, plain or compressed, read a frame at a time."""

import bz2
import gzip
import lzma
import re
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, NamedTuple

from agent.errors import InputError

LONGEST_RECORD_BYTES = 1 << 24
MOST_INTERFACES = 4096
CUT_OFF = "the capture is cut off in the middle of a record"

_PCAP = {
    struct.pack(f"{order}I", magic): (order, tick_s)
    for order in "<>"
    for magic, tick_s in ((0xA1B2C3D4, 1e-6), (0xA1B23C4D, 1e-9))
}
_SECTION = b"\n\r\r\n"
_ORDERS = {struct.pack(f"{order}I", 0x1A2B3C4D): order for order in "<>"}
_INTERFACE, _SIMPLE_PACKET = 1, 3
_PACKET_LAYOUTS = {6: "IIII", 2: "H2xIII"}
"""The enhanced packet block, and the obsolete one."""
_TIME_RESOLUTION = 9
_DECOMPRESSORS: dict[bytes, Callable[[BinaryIO], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7z": lzma.open,
}
_OTHER_COMPRESSORS = {b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4"}


class Frame(NamedTuple):
    time_s: float
    link: int
    """The LINKTYPE_ number of its first header."""
    data: bytes


def is_capture_name(name: str) -> bool:
    """Rotated files are numbered, and often compressed: calls.pcap1, calls.pcap.2.gz."""
    pattern = r"\.(cap|pcap|pcapng)[.-]?[0-9]*(\.(gz|bz2|xz|zst|lz4))?$"
    return re.search(pattern, name, re.IGNORECASE) is not None


def is_capture(start: bytes) -> bool:
    """Whether a file's first bytes are a capture's. Nothing else is read compressed."""
    return start[:4] in (*_PCAP, _SECTION, *_OTHER_COMPRESSORS) or start[:3] in _DECOMPRESSORS


def read_frames(file: BinaryIO) -> Iterator[Frame]:
    """Every frame up to the end, or up to the damage that raises InputError."""
    magic = file.read(4)
    if magic in _OTHER_COMPRESSORS:
        raise InputError(f"the file is compressed: unpack it with `{_OTHER_COMPRESSORS[magic]} -d` first")
    try:
        if magic[:3] in _DECOMPRESSORS:
            file.seek(0)
            file = _DECOMPRESSORS[magic[:3]](file)
            magic = file.read(4)
        if magic != _SECTION and magic not in _PCAP:
            raise InputError("not a pcap or pcapng capture")
        yield from _pcapng(file) if magic == _SECTION else _pcap(file, *_PCAP[magic])
    except struct.error:
        raise InputError("the capture is damaged: a block is too short for its fields") from None
    except EOFError:
        raise InputError(CUT_OFF) from None
    except (zlib.error, lzma.LZMAError, OSError) as error:
        if getattr(error, "errno", None):
            raise
        raise InputError(f"the capture is damaged: it cannot be unpacked ({error})") from None


def _read(file: BinaryIO, size: int) -> bytes:
    if not 0 <= size <= LONGEST_RECORD_BYTES:
        raise InputError(f"the capture is damaged: a record claims {size} bytes")
    data = file.read(size)
    if len(data) < size:
        raise InputError(CUT_OFF)
    return data


def _pcap(file: BinaryIO, order: str, tick_s: float) -> Iterator[Frame]:
    link = struct.unpack(f"{order}16xI", _read(file, 20))[0] & 0xFFFF
    record = struct.Struct(f"{order}III4x")
    while head := file.read(record.size):
        if len(head) < record.size:
            raise InputError(CUT_OFF)
        if head[:4] in _PCAP and head[4:8] in (b"\2\0\4\0", b"\0\2\0\4"):  # Files joined with `cat`.
            (order, tick_s), rest = _PCAP[head[:4]], _read(file, 8)
            link, record = struct.unpack(f"{order}4xI", rest)[0] & 0xFFFF, struct.Struct(f"{order}III4x")
            continue
        seconds, ticks, size = record.unpack(head)
        yield Frame(seconds + ticks * tick_s, link, _read(file, size))


def _pcapng(file: BinaryIO) -> Iterator[Frame]:
    interfaces: list[tuple[int, float]] = []
    time_s = 0.0
    for order, kind, body in _blocks(file):
        if kind in _PACKET_LAYOUTS:
            interface, high, low, size = struct.unpack_from(order + _PACKET_LAYOUTS[kind], body)
            link, tick_s = _interface(interfaces, interface)
            time_s = (high << 32 | low) * tick_s
            yield Frame(time_s, link, body[20 : 20 + size])
        elif kind == _SIMPLE_PACKET:
            yield Frame(time_s, _interface(interfaces, 0)[0], body[4:])
        elif kind == _INTERFACE:
            if len(interfaces) == MOST_INTERFACES:
                raise InputError(f"the capture has more than {MOST_INTERFACES} interfaces")
            interfaces.append((struct.unpack_from(f"{order}H", body)[0], _tick_s(body, order)))
        elif kind == int.from_bytes(_SECTION, "big"):
            interfaces.clear()


def _blocks(file: BinaryIO) -> Iterator[tuple[str, int, bytes]]:
    order, start = "<", _SECTION
    while start:
        head = start + _read(file, 12 - len(start))
        if head.startswith(_SECTION):
            if head[8:] not in _ORDERS:
                raise InputError("the capture is damaged: a section has no byte order")
            order = _ORDERS[head[8:]]
        kind, size = struct.unpack_from(f"{order}II", head)
        block = head + _read(file, size - len(head))
        if block[-4:] != head[4:8]:
            raise InputError("the capture is damaged: a block's two lengths differ")
        yield order, kind, block[8:-4]
        start = file.read(4)


def _interface(interfaces: list[tuple[int, float]], number: int) -> tuple[int, float]:
    if number >= len(interfaces):
        raise InputError(f"the capture is damaged: interface {number} is not described")
    return interfaces[number]


def _tick_s(description: bytes, order: str) -> float:
    at = 8
    while at + 4 < len(description):
        code, size = struct.unpack_from(f"{order}HH", description, at)
        if code == _TIME_RESOLUTION:
            exponent = description[at + 4]
            return (2.0 if exponent & 128 else 10.0) ** -(exponent & 127)
        at += 4 + size + -size % 4
    return 1e-6
