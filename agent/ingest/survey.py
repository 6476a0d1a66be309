"""Moved to agent.ingest.recordings.survey."""

from agent.ingest.recordings.survey import Target, survey

__all__ = ["Target", "survey"]
