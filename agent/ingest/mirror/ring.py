"""Linux's packet ring (TPACKET_V3, in the kernel's networking/packet_mmap.rst), on a promiscuous interface.

The kernel fills blocks of shared memory, so there is no system call for each frame, and the buffer's size
does not depend on net.core.rmem_max.
"""

import errno
import fcntl
import mmap
import select
import socket
import struct
from contextlib import ExitStack

from agent.ingest.capture.network import ETHERNET, LINKS, RAW_IP
from agent.ingest.mirror.filter import attach

BLOCK_BYTES = 1 << 17
BLOCKS = 128
BLOCK_TIMEOUT_MS = 40
"""Together these hold 5 s of 200 legs."""

# From linux/if_ether.h, if_packet.h, if_arp.h, if.h and sockios.h.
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
SIOCGIFFLAGS = 0x8913
SIOCGIFINDEX = 0x8933
IFF_UP = 1
IFF_RUNNING = 0x40

_STATUS_OFFSET = 8
_BLOCK_HEADER = struct.Struct("12xII")  # The number of frames, and where the first lies.
_FRAME_HEADER = struct.Struct("I8xI8xH")  # The step to the next, the length, and where the link header lies.


class Ring:
    def __init__(self, interface: str) -> None:
        self._interface = interface
        layout = struct.pack("7I", BLOCK_BYTES, BLOCKS, BLOCK_BYTES, BLOCKS, BLOCK_TIMEOUT_MS, 0, 0)
        with ExitStack() as opened:
            # With protocol 0 it hears no interface until it is bound to one.
            self._socket = opened.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0))
            self._socket.setsockopt(SOL_PACKET, PACKET_VERSION, TPACKET_V3)
            self._socket.setsockopt(SOL_PACKET, PACKET_RX_RING, layout)
            self._memory = opened.enter_context(mmap.mmap(self._socket.fileno(), BLOCKS * BLOCK_BYTES))
            self._bind()
            self.close = opened.pop_all().close
        self._block = 0
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)

    def check(self) -> str | None:
        """Why no frames can come now, if they cannot. A re-created interface is listened to again."""
        went_down = self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        try:
            flags = self._ask(SIOCGIFFLAGS, "H")
            if self._socket.getsockname()[0] != self._interface:
                self._bind()
        except OSError as error:
            return "the interface no longer exists" if error.errno == errno.ENODEV else str(error)
        if went_down or not flags & IFF_UP:
            return "the interface was set down"
        return None if flags & IFF_RUNNING else "the link is down: the interface has no carrier"

    def read(self) -> list[bytes]:
        """The frames that have come."""
        memory, frames = self._memory, []
        with memoryview(self._memory) as view, view.cast("I") as words:
            for _ in range(BLOCKS):
                start = self._block * BLOCK_BYTES
                if not words[(start + _STATUS_OFFSET) // 4] & TP_STATUS_USER:
                    break
                self._poll.poll(0)  # It takes the kernel's lock, so that the frames are in view on any CPU.
                count, offset = _BLOCK_HEADER.unpack_from(self._memory, start)
                at = start + offset
                for _ in range(count):
                    step, length, link_offset = _FRAME_HEADER.unpack_from(memory, at)
                    link_offset += at
                    frames.append(memory[link_offset : link_offset + length])
                    at += step
                words[(start + _STATUS_OFFSET) // 4] = 0  # One store, since the kernel may refill it at once.
                self._block = (self._block + 1) % BLOCKS
        return frames

    def dropped(self) -> int:
        """How many frames found the ring full since the last call."""
        return int(struct.unpack("III", self._socket.getsockopt(SOL_PACKET, PACKET_STATISTICS, 12))[1])

    def _bind(self) -> None:
        """This needs no capability, which only opening the socket does."""
        promiscuous = struct.pack("iHH8x", self._ask(SIOCGIFINDEX, "i"), PACKET_MR_PROMISC, 0)
        self._socket.bind((self._interface, ETH_P_ALL))
        self._socket.setsockopt(SOL_PACKET, PACKET_ADD_MEMBERSHIP, promiscuous)
        hardware = self._socket.getsockname()[3]
        # On loopback each frame would come twice.
        self._socket.setsockopt(SOL_PACKET, PACKET_IGNORE_OUTGOING, hardware == ARPHRD_LOOPBACK)
        self.link = ETHERNET if hardware in (ARPHRD_ETHER, ARPHRD_LOOPBACK) else RAW_IP
        attach(self._socket, LINKS[self.link][2])

    def _ask(self, request: int, layout: str) -> int:
        answer = fcntl.ioctl(self._socket, request, struct.pack("16s24x", self._interface.encode()))
        return int(struct.unpack_from(layout, answer, 16)[0])
