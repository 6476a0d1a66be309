"""What the callers say, and how far into it each decision falls."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import soxr

from agent.demo.phone import SAMPLES
from agent.engine import Engine
from agent.ingest.recordings import read_recording
from agent.leg import Event, LegInfo
from agent.media.audio import Audio, Channel
from agent.media.codecs.base import PACKETS_PER_S, to_pcm, to_samples
from agent.media.codecs.g711 import MU_LAW, RATE

LONGEST_S = 60


class Voice:
    """A recording in 20 ms packets, said over and over."""

    def __init__(self, path: Path) -> None:
        audio = read_recording(path)[0]
        pcm = to_pcm(soxr.resample(audio.samples, audio.rate, RATE))
        self._coded = MU_LAW.encode(pcm[: len(pcm) // SAMPLES * SAMPLES])
        self._linear = [MU_LAW.expand(packet).tobytes() for packet in self._coded]
        self._needed: dict[tuple[str, float], int] = {}

    def coded(self, number: int) -> bytes:
        return self._coded[number % len(self._coded)]

    def linear(self, number: int) -> bytes:
        return self._linear[number % len(self._linear)]

    def rehearse(self, engine: Engine, channel: Channel) -> None:
        """Note the packet that completes each answer of the first examination. Chunking does not move it."""
        leg = engine.open(LegInfo("", "", channel.codec))
        for number in range(LONGEST_S * PACKETS_PER_S):
            samples = to_samples(np.frombuffer(self.linear(number), np.int16))
            for answer in answers(leg.feed(Audio(samples, RATE, channel))):
                self._needed[answer["event"], answer["speech_s"]] = number
            if leg.resting_s:
                return

    def needed(self, answer: Event) -> int | None:
        """None for an answer that the rehearsal did not give."""
        reached = answer.get("reason", "undecided") == "undecided"
        return self._needed.get((answer["event"], answer["speech_s"])) if reached else None


def answers(events: Iterable[Event]) -> list[Event]:
    return [event for event in events if event["event"] in ("commit", "defer")]
