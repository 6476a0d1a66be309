"""Audio files, read a block at a time, with the codec that each file tells.

with open_recording(path) as recording:
    for block in recording:  # One Audio per channel.
        ...

left, right = read_recording(path)  # Or a short file at once.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile

from agent.errors import InputError
from agent.media.audio import Audio, Channel, Samples
from agent.media.codecs import g722
from agent.media.codecs.base import to_samples

BLOCK_S = 1
MOST_CHANNELS = 32
LOWEST_RATE = 6000
HIGHEST_RATE = 384_000
LONGEST_HEADER_BYTES = 4096
GSM_SIGNATURE = 0xD

_HEADERLESS = {
    ".gsm": ("GSM610", 8000),
    **dict.fromkeys((".ulaw", ".ul", ".pcmu"), ("ULAW", 8000)),
    **dict.fromkeys((".alaw", ".al", ".pcma"), ("ALAW", 8000)),
    **dict.fromkeys((".sln", ".slin"), ("PCM_16", 8000)),
    **{f".sln{rate // 1000}": ("PCM_16", rate) for rate in (12000, 16000, 24000, 32000, 44100, 48000)},
}
"""Asterisk's formats, which only the file's name tells: libsndfile's subtype, and the sample rate."""

SUFFIXES = frozenset(
    {".wav", ".wav49", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".au", ".g722", *_HEADERLESS}
)
"""How recordings' names end, in lower case."""

_CODEC_OF_SUBTYPE = {
    **dict.fromkeys(("PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"), "L16"),
    **dict.fromkeys(("PCM_S8", "PCM_U8"), "L8"),
    "ULAW": "PCMU",
    "ALAW": "PCMA",
    "GSM610": "GSM",
    "MPEG_LAYER_III": "MP3",
    "OPUS": "opus",
    "VORBIS": "vorbis",
}
_BITS_PER_SAMPLE = {"L16": 16, "L8": 8, "PCMU": 8, "PCMA": 8, "GSM": 1.65}


@dataclass(frozen=True)
class Recording:
    """An open file, to be iterated once."""

    rate: int
    channels: int
    seconds: float
    """As the header tells it, for showing progress."""
    channel: Channel
    _blocks: Iterator[Samples]

    def __iter__(self) -> Iterator[list[Audio]]:
        for block in self._blocks:
            yield [Audio(np.ascontiguousarray(samples), self.rate, self.channel) for samples in block.T]


class _ForwardFile(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """Else soundfile seeks after every block, which fails in some FLAC files and clicks in MP3."""
        return False


@contextmanager
def open_recording(path: Path) -> Iterator[Recording]:
    """Opening and reading raise InputError or OSError. An InputError does not repeat the path."""
    with path.open("rb", buffering=0) as file:
        size, suffix = os.fstat(file.fileno()).st_size, path.suffix.lower()
        if not size:
            raise InputError("the file is empty")
        if suffix == ".g722":
            yield Recording(g722.RATE, 1, size / 8000, Channel("G722", g722.BITRATE_BPS), _g722_blocks(file))
            return
        options = {}
        if suffix in _HEADERLESS and (start := os.pread(file.fileno(), 4, 0)) != b"RIFF":
            if suffix == ".gsm" and start[0] >> 4 != GSM_SIGNATURE:
                raise InputError("not a GSM recording: its first frame lacks the signature")
            subtype, rate = _HEADERLESS[suffix]
            options = {"format": "RAW", "subtype": subtype, "samplerate": rate, "channels": 1}
        try:
            sound = _ForwardFile(os.dup(file.fileno()), **options)  # libsndfile closes it, even on failure.
        except soundfile.LibsndfileError as error:
            raise InputError(f"not a recording that can be read: {error.error_string}") from None
        with sound:
            yield _describe(sound, size)


def read_recording(path: Path) -> list[Audio]:
    """A whole file, as one Audio per channel."""
    with open_recording(path) as recording:
        return [
            Audio(np.concatenate([piece.samples for piece in pieces]), recording.rate, recording.channel)
            for pieces in zip(*recording, strict=True)
        ]


def _describe(sound: soundfile.SoundFile, size: int) -> Recording:
    if sound.channels > MOST_CHANNELS:
        raise InputError(f"{sound.channels} channels are over the limit of {MOST_CHANNELS}")
    if not LOWEST_RATE <= sound.samplerate <= HIGHEST_RATE:
        raise InputError(
            f"the sample rate of {sound.samplerate} Hz is outside {LOWEST_RATE} to {HIGHEST_RATE} Hz"
        )
    if not sound.frames and size > LONGEST_HEADER_BYTES:
        raise InputError(
            "the recorder has not finished the header: wait, or mend it with `sox --ignore-length`"
        )
    if not sound.frames:
        raise InputError("the file holds no audio")
    codec, seconds = _CODEC_OF_SUBTYPE.get(sound.subtype, sound.subtype), sound.frames / sound.samplerate
    if codec in _BITS_PER_SAMPLE:
        bitrate_bps = _BITS_PER_SAMPLE[codec] * sound.samplerate
    else:
        bitrate_bps = 8 * size / seconds / sound.channels
    return Recording(
        sound.samplerate, sound.channels, seconds, Channel(codec, float(bitrate_bps)), _blocks(sound)
    )


def _blocks(sound: soundfile.SoundFile) -> Iterator[Samples]:
    frames = 0
    try:
        while len(block := sound.read(BLOCK_S * sound.samplerate, "float32", always_2d=True)):
            if not np.isfinite(block).all():
                raise InputError(f"a sample after {frames / sound.samplerate:.0f} s is not a number")
            frames += len(block)
            yield block
    except soundfile.LibsndfileError as error:
        raise InputError(f"damaged after {frames / sound.samplerate:.0f} s: {error.error_string}") from None
    if not frames:
        raise InputError("the file holds no audio")


def _g722_blocks(file: BinaryIO) -> Iterator[Samples]:
    decoder = g722.G722Decoder()
    while codes := file.read(BLOCK_S * g722.BITRATE_BPS // 8):
        yield to_samples(decoder.decode(codes).pcm)[:, None]
