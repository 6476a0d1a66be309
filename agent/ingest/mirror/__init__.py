"""Calls overheard on a network interface, such as one cabled to a switch's mirror port."""

from agent.ingest.mirror.source import MirrorSettings, MirrorSource

__all__ = ["MirrorSettings", "MirrorSource"]
