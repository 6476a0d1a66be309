"""Overhears calls on a network interface, such as one cabled to a switch's mirror port. It sends nothing."""

import select
import socket
import struct
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from agent.errors import InputError
from agent.ingest.capture.calls import TICK_S, CallTracker
from agent.ingest.capture.files import Frame
from agent.ingest.capture.network import ETHERNET, RAW_IP
from agent.ingest.source import Consumer

BUFFER_BYTES = 32 << 20
"""Some seconds of 200 legs, to ride out a pause."""
LONGEST_FRAME_BYTES = 1 << 17
GATHER_S = 0.02
"""Frames are left to gather this long, because waking for each one costs more than reading it."""
BATCH_FRAMES = 1000
DROP_REPORT_S = 10

# From linux/if_ether.h, linux/if_packet.h, linux/if_arp.h and asm-generic/socket.h.
ETH_P_ALL = 3
SOL_PACKET = 263
PACKET_ADD_MEMBERSHIP = 1
PACKET_MR_PROMISC = 1
PACKET_STATISTICS = 6
ARPHRD_ETHER = 1
ARPHRD_LOOPBACK = 772
SO_RCVBUFFORCE = 33


@dataclass(frozen=True)
class MirrorSettings:
    """The `[mirror]` table."""

    interface: str

    def __post_init__(self) -> None:
        if not 0 < len(self.interface.encode()) < 16 or "\0" in self.interface:
            raise ValueError(f"interface must name a network interface, such as eth1, not {self.interface!r}")


class MirrorSource:
    def __init__(self, settings: MirrorSettings) -> None:
        self._interface = settings.interface
        try:
            self._socket = _listen(settings.interface)
        except PermissionError:
            raise InputError("[mirror] needs the capability CAP_NET_RAW") from None
        except OSError as error:
            raise InputError(f"[mirror] cannot listen on interface {settings.interface!r}: {error}") from None
        self._link = ETHERNET if self._socket.getsockname()[3] in (ARPHRD_ETHER, ARPHRD_LOOPBACK) else RAW_IP
        self._buffer = memoryview(bytearray(LONGEST_FRAME_BYTES))

    def describe(self) -> dict[str, Any]:
        buffer_bytes = self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)
        return {"interface": self._interface, "buffer_bytes": buffer_bytes}

    def run(self, consumer: Consumer, stop: threading.Event) -> None:
        tracker = CallTracker(consumer, f"mirror-{uuid.uuid4().hex[:8]}", {"source": "mirror"})
        readable = select.poll()
        readable.register(self._socket, select.POLLIN)
        report_s = time.monotonic() + DROP_REPORT_S
        try:
            while not stop.is_set():
                readable.poll(1000 * TICK_S)
                now_s = time.monotonic()
                if self._read(tracker, consumer, now_s):
                    tracker.advance(now_s)
                    stop.wait(GATHER_S)
                if now_s > report_s:
                    report_s = now_s + DROP_REPORT_S
                    self._report_drops(consumer)
        finally:
            tracker.close()
            self._report_drops(consumer)
            self._socket.close()

    def _read(self, tracker: CallTracker, consumer: Consumer, now_s: float) -> bool:
        """Whether that was all that had gathered."""
        for _ in range(BATCH_FRAMES):
            try:
                size = self._socket.recv_into(self._buffer)
            except BlockingIOError:
                return True
            except OSError as error:  # The link went down. The kernel resumes the socket when it is back.
                self._warn(consumer, error.strerror or str(error))
                return True
            tracker.feed(Frame(now_s, self._link, bytes(self._buffer[:size])))
        return False

    def _report_drops(self, consumer: Consumer) -> None:
        _, dropped = struct.unpack("II", self._socket.getsockopt(SOL_PACKET, PACKET_STATISTICS, 8))
        if dropped:
            self._warn(consumer, "frames came faster than they could be read", dropped=dropped)

    def _warn(self, consumer: Consumer, detail: str, **fields: int) -> None:
        about = {"source": "mirror", "interface": self._interface}
        consumer.report({"event": "capture_fault", **about, "detail": detail, **fields})


def _listen(interface: str) -> socket.socket:
    index = socket.if_nametoindex(interface)
    listener = socket.socket(
        socket.AF_PACKET, socket.SOCK_RAW, 0
    )  # Deaf to all interfaces until it is bound.
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, BUFFER_BYTES)
        with suppress(PermissionError):  # Without CAP_NET_ADMIN, net.core.rmem_max is the limit.
            listener.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, BUFFER_BYTES)
        listener.bind((interface, ETH_P_ALL))
        membership = struct.pack("iHH8s", index, PACKET_MR_PROMISC, 0, b"")
        listener.setsockopt(SOL_PACKET, PACKET_ADD_MEMBERSHIP, membership)
        listener.setblocking(False)
    except OSError:
        listener.close()
        raise
    return listener
