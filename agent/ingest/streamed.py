"""Moved to agent.ingest.websocket.call."""

from agent.ingest.websocket.call import CODED

__all__ = ["CODED"]
