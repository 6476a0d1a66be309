"""Audio files, read a second at a time, with the codec that each file tells.

with open_recording(path) as recording:
    for block in recording:  # One Audio per channel.
        ...

left, right = read_recording(path)  # Or a short file at once.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from agent.errors import InputError
from agent.ingest.recordings.sections import sections
from agent.media.audio import Audio, Channel, Samples

if TYPE_CHECKING:
    from agent.ingest.recordings.tracks import Track


class Recording:
    """An open file. Its channels are those of its first track, then those of any other."""

    def __init__(self, tracks: "list[list[Track]]") -> None:
        """Each track is a list, of its part in each of the recordings that the file joins."""
        self._tracks = tracks
        self._widths = [max(part.channels for part in parts) for parts in tracks]
        self.rate = max(part.rate for parts in tracks for part in parts)
        self.channels = sum(self._widths)
        self.seconds = max(1 / self.rate, *(sum(part.seconds for part in parts) for parts in tracks))
        self.channel = tracks[0][0].channel
        """The codec and bitrate at the start. Each block has its own."""

    def __iter__(self) -> Iterator[list[Audio]]:
        """Every block has all the channels, of one length and rate. Where one has no audio, it is silent."""
        frames = 0
        for blocks in zip_longest(*map(self._blocks, self._tracks, self._widths)):
            length = max(len(block[0]) for block in blocks if block)
            audio = []
            for block, width in zip(blocks, self._widths, strict=True):
                samples, channel = block or (np.zeros((0, width), np.float32), self.channel)
                if not np.isfinite(samples).all():
                    raise InputError(f"a sample after {frames / self.rate:.0f} s is not a number")
                rows = np.zeros((width, length), np.float32)
                rows[:, : len(samples)] = samples.T
                audio += [Audio(row, self.rate, channel) for row in rows]
            frames += length
            yield audio
        if not frames:
            raise InputError("the file holds no audio")

    def _blocks(self, parts: "list[Track]", width: int) -> Iterator[tuple[Samples, Channel]]:
        for part in parts:
            held = np.zeros((0, width), np.float32)
            try:
                for piece in part.decode(self.rate):
                    held = np.concatenate([held, _with_channels(piece, width)])
                    while len(held) >= self.rate:
                        block, held = held[: self.rate], held[self.rate :]
                        yield block, part.channel
            except InputError:
                if len(held):
                    yield held, part.channel
                raise
            if len(held):
                yield held, part.channel


@contextmanager
def open_recording(path: Path) -> Iterator[Recording]:
    """Opening and reading raise InputError or OSError. An InputError does not repeat the path."""
    from agent.ingest.recordings.tracks import MOST_CHANNELS, tracks  # The daemon never loads FFmpeg.

    with path.open("rb", buffering=0) as file:
        joined = sections(file.fileno())
        if not joined[0].size:
            raise InputError("the file is empty")
        found = [tracks(section, path.suffix.lower()) for section in joined]
        recording = Recording([list(filter(None, parts)) for parts in zip_longest(*found)])
        if recording.channels > MOST_CHANNELS:
            raise InputError(f"{recording.channels} channels are over the limit of {MOST_CHANNELS}")
        yield recording


def read_recording(path: Path) -> list[Audio]:
    """A whole file, as one Audio per channel."""
    with open_recording(path) as recording:
        return [
            Audio(np.concatenate([piece.samples for piece in pieces]), recording.rate, pieces[0].channel)
            for pieces in zip(*recording, strict=True)
        ]


def _with_channels(samples: Samples, width: int) -> Samples:
    """A stream may change its channels midway. Missing ones are silent, and extra ones join the last."""
    if samples.shape[1] == width:
        return samples
    if samples.shape[1] < width:
        return np.pad(samples, ((0, 0), (0, width - samples.shape[1])))
    return np.column_stack([samples[:, : width - 1], samples[:, width - 1 :].mean(axis=1)])
