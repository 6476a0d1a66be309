"""RFC 5424 records, and the sockets that carry them to a collector."""

import os
import select
import socket
from dataclasses import dataclass
from urllib.parse import urlsplit

FACILITIES = {"user": 1, "daemon": 3, "auth": 4, "authpriv": 10} | {f"local{n}": 16 + n for n in range(8)}
SEVERITIES = {"error": 3, "warning": 4, "notice": 5, "info": 6}
TIMEOUT_S = 5.0


@dataclass(frozen=True)
class SyslogSettings:
    """The [syslog] table."""

    url: str = "unix:///dev/log"
    facility: str = "daemon"
    enabled: bool = True

    def __post_init__(self) -> None:
        _target(self.url)
        if self.facility not in FACILITIES:
            raise ValueError(f"facility must be one of {', '.join(FACILITIES)}, not {self.facility!r}")


def _target(url: str) -> tuple[str, str, int]:
    """The scheme, the host or path, and the port."""
    try:
        parts = urlsplit(url)
        if parts.scheme == "unix" and parts.path and not parts.netloc:
            return parts.scheme, parts.path, 0
        if parts.scheme in ("udp", "tcp") and parts.hostname and parts.port != 0:
            parts.hostname.encode("idna")
            return parts.scheme, parts.hostname, parts.port or 514
    except ValueError:
        pass
    raise ValueError(f"url must be udp://HOST:PORT, tcp://HOST:PORT or unix:///PATH, not {url!r}")


class Syslog:
    """A destination that connects when it has something to send, and again after any failure."""

    def __init__(self, settings: SyslogSettings) -> None:
        self.name = settings.url
        self._scheme, self._host, self._port = _target(settings.url)
        self._facility = FACILITIES[settings.facility]
        self._origin = f"{socket.gethostname()} ringtrue {os.getpid()}"
        self._socket: socket.socket | None = None

    def send(self, level: str, time: str, kind: str, line: str) -> None:
        priority = 8 * self._facility + SEVERITIES[level]
        record = f"<{priority}>1 {time} {self._origin} {kind} - {line}".encode()
        if self._scheme == "tcp":
            record = b"%d %b" % (len(record), record)  # Octet counting, RFC 6587 section 3.4.1.
            if self._socket and _hung_up(self._socket):
                self.close()
        try:
            self._socket = self._socket or self._connect()
            self._socket.sendall(record)
            if refusal := self._socket.getsockopt(
                socket.SOL_SOCKET, socket.SO_ERROR
            ):  # ICMP, after a datagram.
                raise OSError(refusal, os.strerror(refusal))
        except OSError:
            self.close()
            raise

    def close(self) -> None:
        if self._socket:
            self._socket.close()
            self._socket = None

    def _connect(self) -> socket.socket:
        if self._scheme == "tcp":
            return socket.create_connection((self._host, self._port), TIMEOUT_S)
        if self._scheme == "udp":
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


def _hung_up(connection: socket.socket) -> bool:
    """Collectors never talk, so anything to read means a close. The first write after one would vanish."""
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return bool(poll.poll(0))
