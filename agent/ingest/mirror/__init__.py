"""Calls overheard on a network interface, such as one cabled to a switch's mirror port."""

from agent.ingest.mirror.source import MirrorSource

__all__ = ["MirrorSource"]
