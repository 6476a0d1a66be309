"""Decoding, resampling and cutting."""

import io
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

Samples = NDArray[np.float32]

RATE = 16_000
LONGEST_S = 12.0
SHORTEST_S = 0.5
SHORTEST_REMAINDER_S = 3.0
SILENT_PEAK = 1e-3


class Undecodable(Exception):
    """The bytes are not audio."""


def resample(samples: Samples, rate: int, to: int = RATE) -> Samples:
    return samples if rate == to else np.asarray(soxr.resample(samples, rate, to), dtype=np.float32)


def decode(data: bytes, suffix: str, most_s: float = 60.0, channel: int | None = None) -> tuple[Samples, int]:
    """Give the start of a file's audio as 16 kHz mono, and its rate. Without `channel`, all are mixed."""
    try:
        return _read(data, most_s, channel)
    except soundfile.LibsndfileError:  # raw G.722 and GSM, AAC, and some FLAC encoders' output
        return _read(_to_wav(data, suffix), most_s, channel)


def _read(data: bytes, most_s: float, channel: int | None) -> tuple[Samples, int]:
    with soundfile.SoundFile(io.BytesIO(data)) as file:
        frames = file.read(int(most_s * file.samplerate), dtype="float32", always_2d=True)
        mono = frames.mean(axis=1) if channel is None else frames[:, channel]
        return resample(mono, file.samplerate), file.samplerate


def _to_wav(data: bytes, suffix: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        original, wav = Path(folder, f"original{suffix}"), Path(folder, "decoded.wav")
        original.write_bytes(data)
        done = subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-i", original, wav], capture_output=True)
        if done.returncode:
            raise Undecodable(done.stderr.decode(errors="replace").strip())
        return wav.read_bytes()


def cut(samples: Samples, most: int, seconds: float = LONGEST_S) -> list[Samples]:
    """Cut up to `most` consecutive clips, leaving out silent ones and a short remainder."""
    size = int(seconds * RATE)
    clips = [samples[start : start + size] for start in range(0, len(samples), size)]
    return [
        clip
        for index, clip in enumerate(clips)
        if len(clip) >= (SHORTEST_REMAINDER_S if index else SHORTEST_S) * RATE
        and np.abs(clip).max() > SILENT_PEAK
    ][:most]


def loudest(samples: Samples, seconds: float) -> Samples:
    """The stretch of that length with the most sound in it."""
    size = int(seconds * RATE)
    if len(samples) <= size:
        return samples
    total = np.cumsum(np.sqrt(np.abs(samples)), dtype=np.float64)
    start = int(np.argmax(total[size:] - total[:-size]))
    return samples[start : start + size]
