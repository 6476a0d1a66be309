"""Reads all that waits on a UDP socket in one system call.

Python's `recv` gives up the interpreter's lock for each packet. Beside busy threads it can then wait
milliseconds to get the lock back, which is far too slow for 25,000 packets a second.
"""

import ctypes
import socket
from ctypes import c_int, c_size_t, c_uint, c_void_p

BATCH = 64
MOST_BATCHES = 8
"""For one socket at one reading, so that a flood on one stream cannot starve the others."""
LONGEST_BYTES = 8192
NAME_BYTES = 28  # sockaddr_in6, which is longer than sockaddr_in


class _Buffer(ctypes.Structure):  # iovec
    _fields_ = (("base", c_void_p), ("length", c_size_t))


class _Header(ctypes.Structure):  # msghdr
    _fields_ = (
        ("name", c_void_p),
        ("name_length", c_uint),
        ("buffers", c_void_p),
        ("buffer_count", c_size_t),
        ("control", c_void_p),
        ("control_length", c_size_t),
        ("flags", c_int),
    )


class _Message(ctypes.Structure):  # mmsghdr
    _fields_ = (("header", _Header), ("length", c_uint))


class Reader:
    """For non-blocking sockets of one family, on one thread."""

    def __init__(self, family: socket.AddressFamily) -> None:
        self._receive = ctypes.PyDLL(None).recvmmsg  # PyDLL keeps the lock.
        self._data = ctypes.create_string_buffer(BATCH * LONGEST_BYTES)
        self._names = ctypes.create_string_buffer(BATCH * NAME_BYTES)
        self._buffers, self._messages = (_Buffer * BATCH)(), (_Message * BATCH)()
        for place, (buffer, message) in enumerate(zip(self._buffers, self._messages, strict=True)):
            buffer.base, buffer.length = ctypes.addressof(self._data) + place * LONGEST_BYTES, LONGEST_BYTES
            name = ctypes.addressof(self._names) + place * NAME_BYTES
            message.header = _Header(name, NAME_BYTES, ctypes.addressof(buffer), 1)
        words = memoryview(self._messages).cast("B").cast("I")
        self._lengths = words[_Message.length.offset // 4 :: ctypes.sizeof(_Message) // 4]
        start, size = (8, 16) if family == socket.AF_INET6 else (4, 4)
        self._places = [
            (place * LONGEST_BYTES, slice(place * NAME_BYTES + start, place * NAME_BYTES + start + size))
            for place in range(BATCH)
        ]

    def read(self, descriptor: int) -> list[tuple[bytes, bytes]]:
        """Each datagram, after the packed IP address that it came from."""
        data, names, found = self._data, self._names, []
        for _ in range(MOST_BATCHES):
            count = self._receive(descriptor, self._messages, BATCH, 0, None)
            if count > 0:
                sizes = zip(self._places, self._lengths[:count], strict=False)
                found += [(names[host], data[start : start + size]) for (start, host), size in sizes]
            if count < BATCH:
                break
        return found  # type: ignore[return-value]  # A slice of a character array is bytes.
