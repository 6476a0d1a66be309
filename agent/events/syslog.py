"""Syslog records, and the sockets that carry them to a collector."""

import errno
import os
import socket
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from agent.events import cef
from agent.events.destination import TIMEOUT_S, Destination, Interrupted, Record, Refused
from agent.events.record import moment_of
from agent.events.severity import level_of
from agent.events.tls import client_context
from agent.events.types import Event
from agent.settings import SyslogSettings
from agent.settings.outputs import FACILITIES

SEVERITIES = {"error": 3, "warning": 4, "notice": 5, "info": 6}
UNACKNOWLEDGED_MS = 10_000
RESEND_S = {"unix": 0.0, "udp": 1.0, "tcp": 15.0, "tls": 15.0}
"""Longer than it takes for an ICMP refusal to come back, or for the kernel to give up a connection."""
SYSTEM_SOCKETS = ("/dev/log", "/run/systemd/journal/dev-log")
DATAGRAMS_PER_S = 250
DATAGRAM_BURST = 100
"""By default journald drops a service's messages past 10,000 in 30 s, and those that it cannot pass on to
rsyslog at once. A burst by UDP would overflow the collector's receive buffer."""


class _Closed(ConnectionError):
    """In good order, after everything was read."""


class Syslog(Destination):
    name = "syslog"
    durable = True

    def __init__(self, settings: SyslogSettings, node: str) -> None:
        self._scheme, self._host, self._port = settings.target
        self._stream = self._scheme in ("tcp", "tls")
        self._settings = settings
        self._node = node
        system = self._scheme == "unix" and os.path.realpath(self._host) in map(
            os.path.realpath, SYSTEM_SOCKETS
        )
        self._local_header = system if settings.header == "auto" else settings.header == "local"
        self._next_datagram_at = 0.0
        self._socket: socket.socket | None = None
        self._tls = None
        if self._scheme == "tls":
            self._tls = client_context(self.name, settings.ca, settings.certificate, settings.key)
        self.resend_s = RESEND_S[self._scheme]

    def send(self, record: Record) -> None:
        message = cef.render(record.event) if self._settings.format == "cef" else record.line
        data = f"{self._header(record.event)} {message}".encode()
        if not self._stream:
            self._pace()
        elif self._settings.framing == "newline":  # RFC 6587, section 3.4.2.
            data += b"\n"
        else:  # Section 3.4.1. With the newline, a collector that expects the other framing still logs it.
            data = b"%d %b\n" % (len(data) + 1, data)
        with self._connection() as connection:
            connection.sendall(data)
        self.check()

    def try_out(self, record: Record) -> str:
        self.send(record)
        time.sleep(0.2)  # For a refusal to come back.
        self.check()
        self.finish()
        return "a `check` event was sent: look for it in the collector"

    def check(self) -> None:
        """Collectors never talk, so a read shows only a close, or the ICMP refusal of a datagram."""
        if self._socket:
            with self._connection() as connection:
                connection.setblocking(False)
                with suppress(BlockingIOError, ssl.SSLWantReadError):
                    if not connection.recv(4096) and self._stream:
                        raise _Closed("the collector closed the connection")
                connection.settimeout(TIMEOUT_S)

    def finish(self) -> None:
        """A collector that closes its end in answer to ours has read everything."""
        if self._socket:
            with self._connection() as connection:
                if isinstance(connection, ssl.SSLSocket):
                    with suppress(ssl.SSLEOFError):
                        connection.unwrap()
                elif self._stream:
                    connection.shutdown(socket.SHUT_WR)
                    connection.recv(1)
            self._close()

    def _header(self, event: Event) -> str:
        """The local one is that of syslog(3), the only one that journald and rsyslog read on /dev/log."""
        priority = 8 * FACILITIES[self._settings.facility.lower()] + SEVERITIES[level_of(event)]
        if self._local_header:
            return f"<{priority}>{moment_of(event.time).astimezone().ctime()[4:19]} ringtrue[{os.getpid()}]:"
        return f"<{priority}>1 {event.time} {self._node} ringtrue {os.getpid()} {event.name()} -"

    def _pace(self) -> None:
        now = time.monotonic()
        due = max(self._next_datagram_at, now - DATAGRAM_BURST / DATAGRAMS_PER_S)
        time.sleep(max(due - now, 0))
        self._next_datagram_at = due + 1 / DATAGRAMS_PER_S

    @contextmanager
    def _connection(self) -> Iterator[socket.socket]:
        try:
            yield self._socket or self._connect()
        except OSError as error:
            self._close()
            text = f"{self._settings.url}: {error.strerror or error}"
            if error.errno == errno.EMSGSIZE:
                raise Refused(text) from error
            # A peer that closes a connection with data unread resets it.
            unread = self._stream and not isinstance(error, _Closed)
            raise (Interrupted if unread else OSError)(text) from error

    def _close(self) -> None:
        if self._socket:
            self._socket.close()
            self._socket = None

    def _connect(self) -> socket.socket:
        if self._stream:
            self._socket = socket.create_connection((self._host, self._port), TIMEOUT_S)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, UNACKNOWLEDGED_MS)
            if self._tls:
                self._socket = self._tls.wrap_socket(self._socket, server_hostname=self._host)
        elif self._scheme == "udp":
            found = socket.getaddrinfo(self._host, self._port, type=socket.SOCK_DGRAM)
            # UDP can't try one address after another, and collectors listen on IPv4 more often than on IPv6.
            family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
            self._socket = socket.socket(family, socket.SOCK_DGRAM)
            self._socket.connect(address)
        else:
            self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
            self._socket.connect(self._host)
        self._socket.settimeout(TIMEOUT_S)
        return self._socket
