"""The `[websocket]` source."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from agent.ingest.connections.server import Session, TcpSource
from agent.ingest.connections.tls import TlsSession, server_context
from agent.ingest.listener import ListenerSettings
from agent.ingest.source import Consumer
from agent.ingest.websocket.session import WebSocketSession

TOKEN = re.compile(r"[A-Za-z0-9._~-]{16,200}")


@dataclass(frozen=True)
class WebSocketSettings(ListenerSettings):
    """The [websocket] table."""

    listen: str = "127.0.0.1:9093"
    certificate: Path | None = None
    """With this, peers connect to `wss://`."""
    key: Path | None = None
    token: str | None = field(default=None, repr=False)
    """With this, a peer must present it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.key and not self.certificate:
            raise ValueError("key is of no use without a certificate")
        if self.token is not None and not TOKEN.fullmatch(self.token):
            raise ValueError(
                "token must be 16 to 200 letters, digits or `._~-`, as from `openssl rand -hex 16`"
            )


class WebSocketSource(TcpSource):
    def __init__(self, settings: WebSocketSettings) -> None:
        context = settings.certificate and server_context("websocket", settings.certificate, settings.key)

        def start(consumer: Consumer, peer: str) -> Session:
            session = WebSocketSession(consumer, peer, settings.token)
            return TlsSession(context, session) if context else session

        super().__init__("websocket", settings, start)
