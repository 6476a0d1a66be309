"""The UDP ports on which media is received."""

import socket
from collections import deque
from contextlib import ExitStack, suppress

from agent.ingest.siprec.datagrams import Reader
from agent.ingest.siprec.transport import bound, family
from agent.settings import SiprecSettings


class NoPort(Exception):
    """Every media port is taken, or the process may open no more files."""


class Port:
    def __init__(self, number: int, rtp: socket.socket, held: ExitStack, reader: Reader) -> None:
        self.number = number
        self._descriptor = rtp.fileno()
        self._held = held
        self._reader = reader

    def read(self) -> list[tuple[bytes, bytes]]:
        """Each waiting datagram, after the packed IP address that it came from."""
        return self._reader.read(self._descriptor)

    def close(self) -> None:
        self._held.close()


class Ports:
    """The port that has been free longest is used next, so that a call never gets the last one's stragglers.

    They are first taken from the top of the range, since `[sip]` takes its own from the bottom.
    """

    def __init__(self, settings: SiprecSettings) -> None:
        first, last = settings.rtp_ports
        self._host = settings.address.host
        self._free = deque(reversed(range(first + first % 2, last, 2)))
        self._reader = Reader(family(self._host))

    def open(self) -> Port:
        for _ in range(len(self._free)):
            number = self._free.popleft()
            with suppress(OSError), ExitStack() as held:
                held.callback(self._free.append, number)
                rtp = held.enter_context(bound(self._host, number, socket.SOCK_DGRAM))
                # RTCP is never read. If nothing listened for it, the peer would get ICMP errors.
                rtcp = held.enter_context(bound(self._host, number + 1, socket.SOCK_DGRAM))
                rtcp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 0)
                return Port(number, rtp, held.pop_all(), self._reader)
        raise NoPort
