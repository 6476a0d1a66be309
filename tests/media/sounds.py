"""Speech to test with, and ways to compare it."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from scipy import signal

import agent.demo
from agent.media.codecs.base import to_pcm

GENUINE = Path(agent.demo.__file__).with_name("genuine.wav")
SYNTHETIC = GENUINE.with_name("synthetic.wav")


def speech(rate=8000, seconds=3, path=GENUINE):
    samples, own_rate = soundfile.read(path, dtype="float32")
    return to_pcm(soxr.resample(samples, own_rate, rate)[: round(seconds * rate)])


def run(program, *arguments, data=b""):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    return subprocess.run([program, *map(str, arguments)], input=data, capture_output=True, check=True).stdout


def ffmpeg_decode(data, options, rate=None):
    resample = ["-ar", rate] if rate else []
    output = run(
        "ffmpeg", "-v", "error", *options.split(), "-i", "-", *resample, "-f", "s16le", "-", data=data
    )
    return np.frombuffer(output, "<i2")


def decode_all(decoder, payloads):
    return np.concatenate([decoder.decode(payload).pcm for payload in payloads])


def likeness(ours, theirs):
    """The correlation of two waveforms, at the delay that suits them best."""
    size = min(len(ours), len(theirs))
    assert size > 0.95 * max(len(ours), len(theirs))
    ours, theirs = ours[:size].astype(float), theirs[:size].astype(float)
    return np.abs(signal.correlate(ours, theirs)).max() / np.linalg.norm(ours) / np.linalg.norm(theirs)


def level(pcm):
    return np.sqrt(np.mean(pcm.astype(float) ** 2))
