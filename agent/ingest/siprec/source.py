"""Runs the recording server: signalling as it comes, and the media of every call at each tick."""

import resource
import threading
import time
from contextlib import closing, suppress
from typing import Any

from agent.ingest.signalling.session import READ_S
from agent.ingest.siprec import negotiation
from agent.ingest.siprec.ports import Ports
from agent.ingest.siprec.server import Server
from agent.ingest.siprec.transport import Transport
from agent.ingest.source import Consumer
from agent.settings import SiprecSettings

FILES_PER_CALL = 5
"""RTP and RTCP for each of two streams, and a connection."""
OTHER_FILES = 2048


class SiprecSource:
    def __init__(self, settings: SiprecSettings) -> None:
        self._settings = settings
        _allow_files(FILES_PER_CALL * settings.max_calls + OTHER_FILES)
        self._ports = Ports(settings)
        self._transport = Transport(settings)

    def describe(self) -> dict[str, Any]:
        return {
            "listen": [str(self._settings.address)],
            "tls_ports": [self._settings.tls.port] if self._settings.tls else [],
            "call_limit": self._settings.max_calls,
            "codecs": negotiation.codecs(negotiation.OWN_FORMATS),
        }

    def run(self, consumer: Consumer, stop: threading.Event) -> None:
        server = Server(self._settings, consumer, self._ports.open)
        with closing(self._transport) as transport:
            transport.report, transport.in_use = consumer.report, lambda: server.flows
            try:
                while not stop.is_set():
                    due_s = time.monotonic() + READ_S
                    server.tick(time.monotonic())
                    transport.tick(time.monotonic())
                    _signal_until(due_s, transport, server)
            finally:
                server.hang_up(time.monotonic())


def _signal_until(due_s: float, transport: Transport, server: Server) -> None:
    """At least once, however long the media took."""
    while True:
        for data, flow in transport.wait(max(due_s - time.monotonic(), 0)):
            server.receive(data, flow, time.monotonic())
        if time.monotonic() >= due_s:
            return


def _allow_files(count: int) -> None:
    """A shell's usual limit of 1,024 open files is reached at 200 calls."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(count, hard)), hard))
