"""Moved to agent.ingest.recordings.folders."""

from agent.ingest.recordings.folders import recordings_in

__all__ = ["recordings_in"]
