"""Audio over WebSocket, from PBXs and hosted voice platforms."""

from agent.ingest.websocket.source import WebSocketSettings, WebSocketSource

__all__ = ["WebSocketSettings", "WebSocketSource"]
