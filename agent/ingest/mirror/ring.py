"""Linux's packet ring (TPACKET_V3, in the kernel's networking/packet_mmap.rst), on a promiscuous interface.

The kernel fills blocks of shared memory, so there is no system call for each frame, and the buffer's size
does not depend on net.core.rmem_max.
"""

import mmap
import os
import select
import socket
import struct
from contextlib import ExitStack

from agent.ingest.capture.network import ETHERNET, RAW_IP

BLOCK_BYTES = 1 << 17
BLOCKS = 128
BLOCK_TIMEOUT_MS = 40
"""Together these hold 5 s of 200 legs."""

# From linux/if_ether.h, linux/if_packet.h and linux/if_arp.h.
ETH_P_ALL = 3
SOL_PACKET = 263
PACKET_ADD_MEMBERSHIP = 1
PACKET_RX_RING = 5
PACKET_STATISTICS = 6
PACKET_VERSION = 10
PACKET_IGNORE_OUTGOING = 23
PACKET_MR_PROMISC = 1
TPACKET_V3 = 2
TP_STATUS_USER = 1
ARPHRD_ETHER = 1
ARPHRD_LOOPBACK = 772

_STATUS_OFFSET = 8
_BLOCK_HEADER = struct.Struct("12xII")  # The number of frames, and where the first lies.
_FRAME_HEADER = struct.Struct("I8xI8xH")  # The step to the next, the length, and where the link header lies.


class Ring:
    def __init__(self, interface: str) -> None:
        promiscuous = struct.pack("iHH8x", socket.if_nametoindex(interface), PACKET_MR_PROMISC, 0)
        layout = struct.pack("7I", BLOCK_BYTES, BLOCKS, BLOCK_BYTES, BLOCKS, BLOCK_TIMEOUT_MS, 0, 0)
        with ExitStack() as opened:
            # With protocol 0 it hears no interface until it is bound to one.
            self._socket = opened.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0))
            self._socket.setsockopt(SOL_PACKET, PACKET_VERSION, TPACKET_V3)
            self._socket.setsockopt(SOL_PACKET, PACKET_RX_RING, layout)
            self._memory = opened.enter_context(mmap.mmap(self._socket.fileno(), BLOCKS * BLOCK_BYTES))
            self._socket.bind((interface, ETH_P_ALL))
            self._socket.setsockopt(SOL_PACKET, PACKET_ADD_MEMBERSHIP, promiscuous)
            if self._socket.getsockname()[3] == ARPHRD_LOOPBACK:  # Else each frame comes twice.
                self._socket.setsockopt(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1)
            self.close = opened.pop_all().close
        self.link = ETHERNET if self._socket.getsockname()[3] in (ARPHRD_ETHER, ARPHRD_LOOPBACK) else RAW_IP
        self._block = 0
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)

    def read(self) -> list[bytes]:
        """The frames that have come. Raises OSError when the link goes down, and resumes when it is back."""
        if number := self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(number, os.strerror(number))
        frames = []
        with memoryview(self._memory) as view, view.cast("I") as words:
            for _ in range(BLOCKS):
                start = self._block * BLOCK_BYTES
                if not words[(start + _STATUS_OFFSET) // 4] & TP_STATUS_USER:
                    break
                self._poll.poll(0)  # It takes the kernel's lock, so that the frames are in view on any CPU.
                count, offset = _BLOCK_HEADER.unpack_from(self._memory, start)
                at = start + offset
                for _ in range(count):
                    step, length, link_offset = _FRAME_HEADER.unpack_from(self._memory, at)
                    frames.append(self._memory[at + link_offset : at + link_offset + length])
                    at += step
                words[(start + _STATUS_OFFSET) // 4] = 0  # One store, since the kernel may refill it at once.
                self._block = (self._block + 1) % BLOCKS
        return frames

    def dropped(self) -> int:
        """How many frames found the ring full since the last call."""
        return int(struct.unpack("III", self._socket.getsockopt(SOL_PACKET, PACKET_STATISTICS, 12))[1])
