"""Moved to agent.ingest.connections.pcm."""

from agent.ingest.connections.pcm import CHANNEL

__all__ = ["CHANNEL"]
