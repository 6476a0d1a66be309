"""Feeds the calls in one capture file to their legs."""

from collections.abc import Callable
from typing import BinaryIO

from agent.errors import InputError
from agent.ingest.capture.calls import CallTracker
from agent.ingest.capture.files import read_frames
from agent.ingest.capture.network import describe_unread
from agent.ingest.source import Opener

FRAMES_PER_REPORT = 1000
TOLERATED_FRAMES = 24
"""So few unread frames are less than half a second of one leg, and no error where calls were found."""


def read_capture(
    file: BinaryIO, opener: Opener, path: str, reached: Callable[[int], object] = lambda _: None
) -> None:
    """`reached` is told the position in the file. Damage and unread frames raise InputError at the end."""
    tracker = CallTracker(opener, path, {"source": "capture", "file": path}, path)
    try:
        for count, frame in enumerate(read_frames(file)):
            tracker.feed(frame)
            if count % FRAMES_PER_REPORT == 0:
                reached(file.tell())
    finally:
        tracker.close()
    unread = tracker.dissector.unread
    if unread.total() > (TOLERATED_FRAMES if tracker.legs_opened else 0):
        raise InputError(describe_unread(unread))
