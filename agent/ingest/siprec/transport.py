"""SIP over UDP, TCP and TLS (RFC 3261 18), on non-blocking sockets."""

import selectors
import socket
import ssl
import time
from collections.abc import Callable, Container, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from ipaddress import ip_address
from typing import Any

from agent.addresses import Address
from agent.errors import InputError
from agent.events.types import CallRefused, Event, SourceError
from agent.ingest.connections.tls import server_context
from agent.ingest.signalling.sipmessage import LONGEST_BYTES, Framer
from agent.ingest.siprec.messages import Flow
from agent.settings import SiprecSettings, TlsSettings

SPARE_CONNECTIONS = 128
"""Beside one for each call."""
GREETING_S = 30.0
"""A connection is closed after this long if it has sent no message yet,"""
IDLE_S = 180.0
"""and otherwise after this long with no call, message or keep-alive."""
MOST_AT_ONCE = 64
"""Datagrams or connections that are taken from one socket before the media has its turn."""
PING, PONG = b"\r\n\r\n", b"\r\n"  # RFC 5626
_NOT_NOW = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)

Received = Iterator[tuple[bytes, Flow]]


@dataclass(frozen=True)
class UdpFlow:
    transport: "Transport"
    peer: Address
    protocol = "UDP"
    closed = False

    @cached_property
    def local(self) -> Address:
        return self.transport.local(self.protocol, self.peer)

    def send(self, data: bytes) -> None:
        with suppress(OSError):  # As if it had been lost.
            self.transport.udp.sendto(data, self.transport.destination(self.peer))

    def to(self, address: Address) -> "UdpFlow":
        return self if address == self.peer else UdpFlow(self.transport, address)


class Connection:
    def __init__(self, transport: "Transport", protocol: str, peer: Address) -> None:
        self.protocol = protocol
        self.peer = peer
        self.local = transport.local(protocol, peer)
        self.socket: socket.socket | None = None
        self.greeted = False
        self.active_s = time.monotonic()
        self._transport = transport
        self._framer = Framer()
        self._unsent = b""

    @property
    def closed(self) -> bool:
        return self.socket is None

    def send(self, data: bytes = b"") -> None:
        self._unsent += data
        try:
            while self.socket and self._unsent:
                self._unsent = self._unsent[self.socket.send(self._unsent) :]
        except _NOT_NOW:
            if len(self._unsent) > 4 * LONGEST_BYTES:
                self._transport.drop(self)
        except OSError:
            self._transport.drop(self)

    def to(self, address: Address) -> "Connection":
        return self._transport.connect(self.protocol, address) if self.closed else self

    def read(self) -> Received:
        try:
            data = self.socket.recv(65536) if self.socket else b""
        except _NOT_NOW:
            return
        except OSError as error:
            if isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError):
                self._transport.complain(self.peer, f"TLS failed: {error.reason}")
            data = b""
        if data == PING and not self._framer.buffered:
            self.active_s = time.monotonic() if self.greeted else self.active_s
            return self.send(PONG)
        for message in self._framer.feed(data):
            self.greeted, self.active_s = True, time.monotonic()
            yield message, self
        if self._framer.oversized:
            self._transport.complain(
                self.peer, f"a SIP message is over the size limit of {LONGEST_BYTES} bytes"
            )
        if self._framer.oversized or not data:
            self._transport.drop(self)


class Transport:
    def __init__(self, settings: SiprecSettings) -> None:
        self._settings = settings
        self._connections: set[Connection] = set()
        self.report: Callable[[Event], None] = lambda _: None
        self.in_use: Callable[[], Container[Flow]] = tuple
        """The flows that calls are using."""
        self._contexts = settings.tls and _contexts(settings.tls)
        self._ports = dict.fromkeys(("UDP", "TCP"), settings.address.port)
        self._ports |= {"TLS": settings.tls.port} if settings.tls else {}
        with ExitStack() as held:
            self._selector = held.enter_context(selectors.DefaultSelector())
            for protocol in self._ports:
                listener = held.enter_context(self._listen(protocol))
                serve = (
                    self._read_datagrams if protocol == "UDP" else partial(self._accept, listener, protocol)
                )
                self._selector.register(listener, selectors.EVENT_READ, serve)
            self._held = held.pop_all()

    def wait(self, timeout_s: float) -> Received:
        """The messages that have come, as soon as there are any."""
        for key, _ in self._selector.select(timeout_s):
            yield from key.data() or ()

    def tick(self, now_s: float) -> None:
        idle = []
        for connection in list(self._connections):
            connection.send()
            if now_s - connection.active_s > (IDLE_S if connection.greeted else GREETING_S):
                idle.append(connection)
        in_use = self.in_use() if idle else ()
        for connection in idle:
            if connection in in_use:
                connection.active_s = now_s
            else:
                self.drop(connection)

    def close(self) -> None:
        for connection in list(self._connections):
            self.drop(connection)
        self._held.close()

    def local(self, protocol: str, peer: Address) -> Address:
        host = self._settings.public_address or self._settings.address.host
        if ip_address(host).is_unspecified:  # Ask the routing table. Nothing is sent.
            with suppress(OSError), socket.socket(family(peer.host), socket.SOCK_DGRAM) as probe:
                probe.connect(peer)
                host = probe.getsockname()[0].partition("%")[0]
        return Address(host, self._ports[protocol])

    def destination(self, peer: Address) -> Address:
        """As an IPv6 socket must be given an IPv4 peer."""
        mapped = self._settings.address.ipv6 and not peer.ipv6
        return Address(f"::ffff:{peer.host}", peer.port) if mapped else peer

    def connect(self, protocol: str, peer: Address) -> Connection:
        """To ask after a call whose own connection has closed. If it fails, the connection is closed."""
        for connection in self._connections:
            if (connection.protocol, connection.peer) == (protocol, peer):
                return connection
        connection = Connection(self, protocol, peer)
        with suppress(OSError):
            opened = bound(self._settings.address.host, 0, socket.SOCK_STREAM)
            if self._contexts and protocol == "TLS":
                opened = self._contexts[1].wrap_socket(opened, do_handshake_on_connect=False)
            opened.connect_ex(self.destination(peer))
            self._keep(connection, opened)
        return connection

    def drop(self, connection: Connection) -> None:
        if connection.socket:
            self._connections.remove(connection)
            self._selector.unregister(connection.socket)
            connection.socket.close()
            connection.socket = None

    def complain(self, peer: Address, error: str) -> None:
        self.report(SourceError(source="siprec", peer=peer.host, error=error))

    def _listen(self, protocol: str) -> socket.socket:
        address = Address(self._settings.address.host, self._ports[protocol])
        try:
            listener = bound(*address, socket.SOCK_DGRAM if protocol == "UDP" else socket.SOCK_STREAM)
        except OSError as error:
            key = "tls.port" if protocol == "TLS" else "listen"
            raise InputError(f"siprec.{key}: cannot listen on {address}: {error.strerror}") from None
        if protocol == "UDP":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)  # For a burst of INVITEs.
            self.udp = listener
        else:
            listener.listen(socket.SOMAXCONN)
        return listener

    def _read_datagrams(self) -> Received:
        for _ in range(MOST_AT_ONCE):
            try:
                data, peer = self.udp.recvfrom(65536)
            except OSError:
                return
            yield data, UdpFlow(self, _address(peer))

    def _accept(self, listener: socket.socket, protocol: str) -> None:
        for _ in range(MOST_AT_ONCE):
            try:
                accepted, address = listener.accept()
            except BlockingIOError:
                return
            except OSError:  # There is no descriptor for it.
                if not self._make_room():
                    time.sleep(0.01)
                return
            if not self._settings.allows((peer := _address(address)).host):
                accepted.close()
                self.report(CallRefused(source="siprec", peer=peer.host, reason="not_allowed"))
                continue
            accepted.setblocking(False)
            with suppress(OSError):  # It has been reset already.
                if self._contexts and protocol == "TLS":
                    accepted = self._contexts[0].wrap_socket(accepted, True, do_handshake_on_connect=False)
                self._keep(Connection(self, protocol, peer), accepted)

    def _keep(self, connection: Connection, opened: socket.socket) -> None:
        if len(self._connections) >= self._settings.max_calls + SPARE_CONNECTIONS:
            self._make_room()
        opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._selector.register(opened, selectors.EVENT_READ, connection.read)
        connection.socket = opened
        self._connections.add(connection)

    def _make_room(self) -> bool:
        """Close the connection that has been idle longest, and for choice one that never sent a message."""
        in_use = self.in_use()
        if idle := [connection for connection in self._connections if connection not in in_use]:
            self.drop(min(idle, key=lambda connection: (connection.greeted, connection.active_s)))
        return bool(idle)


def family(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET


def bound(host: str, port: int, kind: socket.SocketKind) -> socket.socket:
    """A non-blocking socket. On `::` it serves IPv4 too."""
    with ExitStack() as held:
        opened = held.enter_context(socket.socket(family(host), kind))
        opened.setblocking(False)
        if kind == socket.SOCK_STREAM:
            opened.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if opened.family == socket.AF_INET6:
            opened.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        opened.bind((host, port))
        held.pop_all()
    return opened


def _address(name: tuple[Any, ...]) -> Address:
    return Address(name[0].removeprefix("::ffff:") if "." in name[0] else name[0], name[1])


def _contexts(tls: TlsSettings) -> tuple[ssl.SSLContext, ssl.SSLContext]:
    """For accepting and for connecting. Peers are known by address and by `client_ca`, and not by name."""
    server = server_context("siprec.tls", tls.certificate, tls.key)
    client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    client.check_hostname = False
    client.load_cert_chain(tls.certificate, tls.key)
    for context in (server, client):
        context.verify_mode = ssl.CERT_REQUIRED if tls.client_ca else ssl.CERT_NONE
        try:
            if tls.client_ca:
                context.load_verify_locations(tls.client_ca)
        except OSError as error:
            raise InputError(f"siprec.tls.client_ca must be a readable PEM file: {error}") from None
    return server, client
