"""Measures how many legs this machine can analyse."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

import agent.demo
from agent.engine import Engine
from agent.ingest.recordings import read_recording
from agent.media.audio import Audio

MEASURE_S = 2.0
CALL_S = 60
LINE_NOISE = 0.002


class Capacity(NamedTuple):
    legs_in_full: float
    """Concurrent legs whose every second is analysed, if each is a real voice that talks half of the time."""
    new_legs_per_s: float
    """First answers, with nothing else to do."""


def measure(engine: Engine, threads: int) -> Capacity:
    """On the demo's genuine voice, with every thread busy. It leaves out receiving and decoding."""
    voice = read_recording(Path(agent.demo.__file__).with_name("genuine.wav"))[0]
    pause = np.random.default_rng(0).normal(0, LINE_NOISE, len(voice.samples)).astype(np.float32)
    call = Audio(
        np.resize(np.concatenate([voice.samples, pause]), CALL_S * voice.rate), voice.rate, voice.channel
    )
    return Capacity(
        CALL_S * _per_second(lambda: list(engine.judge(call)), threads),
        _per_second(lambda: next(engine.judge(call)), threads),
    )


def _per_second(job: Callable[[], object], threads: int) -> float:
    def rate(_: int) -> float:
        began, count = time.monotonic(), 0
        while not count or time.monotonic() - began < MEASURE_S:
            job()
            count += 1
        return count / (time.monotonic() - began)

    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(rate, range(threads)))
