"""Audio over WebSocket, from PBXs and hosted voice platforms."""

from agent.ingest.websocket.source import WebSocketSource

__all__ = ["WebSocketSource"]
