"""Audio over WebSocket, from PBXs and hosted voice platforms."""

from agent.ingest.websocket.session import WebSocketSettings, WebSocketSource

__all__ = ["WebSocketSettings", "WebSocketSource"]
