"""The server behind the sources that get one TCP connection for each call."""

import logging
import selectors
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from agent.errors import InputError
from agent.events.types import CallRefused, RefusalReason, SourceError
from agent.ingest.source import Consumer
from agent.media.rtpstream import BATCH_S
from agent.settings import ListenerSettings

READ_BYTES = 1 << 20
MOST_UNSENT_BYTES = 1 << 18
MAX_CONNECTIONS = 900
GREETING_S = 30.0
"""How long a connection may take to say which call it carries."""
FIRST_AUDIO_S, SILENT_S = 1.0, 30.0
"""At the limit, a connection gives way to a new one after this long with no audio at all, or with no more."""
KEEPALIVE = {socket.TCP_KEEPIDLE: 30, socket.TCP_KEEPINTVL: 10, socket.TCP_KEEPCNT: 3}
UNACKNOWLEDGED_MS = 60_000

log = logging.getLogger(__name__)


class StreamProtocol(Protocol):
    """One connection's protocol, with no I/O."""

    @property
    def greeted(self) -> bool: ...

    @property
    def heard_s(self) -> float | None:
        """When audio last came."""

    @property
    def finished(self) -> bool: ...

    def receive(self, data: bytes, now: float) -> None:
        """Take the next bytes, however they were cut. Raises InputError if they break the protocol."""

    def output(self, now: float) -> bytes:
        """What is to be sent to the peer."""

    def close(self) -> None:
        """End the connection's legs."""


@dataclass
class _Client:
    socket: socket.socket
    peer: str
    session: StreamProtocol
    opened: float
    unsent: bytes = b""

    def overdue_s(self, now: float) -> float:
        heard_s = self.session.heard_s
        return now - (self.opened + FIRST_AUDIO_S if heard_s is None else heard_s + SILENT_S)


class TcpSource:
    def __init__(
        self, name: str, settings: ListenerSettings, start: Callable[[Consumer, str], StreamProtocol]
    ) -> None:
        self._name = name
        self._settings = settings
        self._start = start
        self._connections: dict[int, _Client] = {}
        family = socket.AF_INET6 if settings.address.ipv6 else socket.AF_INET
        try:
            self._server = socket.create_server(settings.address, family=family, backlog=MAX_CONNECTIONS)
        except OSError as error:
            raise InputError(f"{name}.listen: cannot listen on {settings.listen}: {error.strerror}") from None
        self._server.setblocking(False)
        # Each connection inherits these, which end the legs of a PBX that has vanished.
        self._server.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in {**KEEPALIVE, socket.TCP_USER_TIMEOUT: UNACKNOWLEDGED_MS}.items():
            self._server.setsockopt(socket.IPPROTO_TCP, option, value)
        self._selector = selectors.DefaultSelector()
        self._buffer = memoryview(bytearray(READ_BYTES))

    def describe(self) -> dict[str, Any]:
        return {"listen": [str(self._settings.address)]}

    def run(self, consumer: Consumer, stop: threading.Event) -> None:
        with self._server, self._selector:
            began = time.monotonic()
            # Waking costs far more than reading does, so all connections are read at once.
            while not stop.wait(BATCH_S - (time.monotonic() - began)):
                began = time.monotonic()
                self._accept(consumer)
                readable = {key.fd for key, _ in self._selector.select(0)}
                for number, connection in list(self._connections.items()):
                    if not self._serve(connection, number in readable, consumer):
                        self._close(number)
            for number in list(self._connections):
                self._close(number)

    def _accept(self, consumer: Consumer) -> None:
        for _ in range(MAX_CONNECTIONS):
            try:
                client, (peer, *_) = self._server.accept()
            except OSError:  # Nobody is waiting, or there is no descriptor for them until a call ends.
                return
            allowed = self._settings.allows(peer)
            if not allowed or not self._make_room():
                client.close()
                reason: RefusalReason = "call_limit" if allowed else "not_allowed"
                consumer.report(CallRefused(source=self._name, peer=peer, reason=reason))
                continue
            client.setblocking(False)
            session = self._start(consumer, peer)
            self._connections[client.fileno()] = _Client(client, peer, session, time.monotonic())
            self._selector.register(client, selectors.EVENT_READ)

    def _make_room(self) -> bool:
        if len(self._connections) >= MAX_CONNECTIONS:
            now = time.monotonic()
            overdue_s, number = max((each.overdue_s(now), n) for n, each in self._connections.items())
            if overdue_s < 0:
                return False
            self._close(number)
        return True

    def _serve(self, connection: _Client, readable: bool, consumer: Consumer) -> bool:
        """Returns whether the connection goes on. What one peer does never touches the others."""
        session, now = connection.session, time.monotonic()
        try:
            if readable:
                if not (size := connection.socket.recv_into(self._buffer)):
                    return False
                session.receive(bytes(self._buffer[:size]), now)
            if now - connection.opened > GREETING_S and not session.greeted:
                raise InputError(f"no call was announced within {GREETING_S:.0f} s")
            self._send(connection, session.output(now))
        except OSError:
            return False
        except Exception as error:
            if not isinstance(error, InputError):
                log.exception("a connection from %s failed", connection.peer)
            consumer.report(SourceError(source=self._name, peer=connection.peer, error=str(error)))
            with suppress(Exception):  # Such as an HTTP error page.
                self._send(connection, session.output(now))
            return False
        return not session.finished and len(connection.unsent) < MOST_UNSENT_BYTES

    def _send(self, connection: _Client, data: bytes) -> None:
        connection.unsent += data
        if connection.unsent:
            # If the peer has gone, reading will show it, after the last of its audio.
            with suppress(OSError):
                connection.unsent = connection.unsent[connection.socket.send(connection.unsent) :]

    def _close(self, number: int) -> None:
        connection = self._connections.pop(number)
        self._selector.unregister(number)
        connection.socket.close()
        try:
            connection.session.close()
        except Exception:
            log.exception("a connection from %s failed at its end", connection.peer)
