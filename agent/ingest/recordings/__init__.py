"""Recordings on disk: finding them, and reading their audio."""

from agent.ingest.recordings.formats import SUFFIXES
from agent.ingest.recordings.reader import Recording, open_recording, read_recording

__all__ = ["SUFFIXES", "Recording", "open_recording", "read_recording"]
