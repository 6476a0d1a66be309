"""The `[websocket]` source."""

from agent.ingest.connections.server import StreamProtocol, TcpSource
from agent.ingest.connections.tls import TlsSession, server_context
from agent.ingest.source import Consumer
from agent.ingest.websocket.session import WebSocketSession
from agent.settings import WebSocketSettings


class WebSocketSource(TcpSource):
    def __init__(self, settings: WebSocketSettings) -> None:
        context = settings.certificate and server_context("websocket", settings.certificate, settings.key)

        def start(consumer: Consumer, peer: str) -> StreamProtocol:
            session = WebSocketSession(consumer, peer, settings.token)
            return TlsSession(context, session) if context else session

        super().__init__("websocket", settings, start)
