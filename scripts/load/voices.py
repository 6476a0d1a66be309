"""What the callers say, and how far into it each decision falls."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import soxr

from agent.engine import Engine
from agent.events.record import Fields, fields_of
from agent.ingest.connections.pcm import CHANNEL
from agent.ingest.recordings import read_recording
from agent.leg import LegInfo
from agent.media.audio import Audio, Channel, Samples
from agent.media.codecs import open_decoder
from agent.media.codecs.base import PACKETS_PER_S, Pcm, to_pcm, to_samples
from agent.media.codecs.g711 import MU_LAW, RATE
from agent.offline.channels import CODECS
from agent.offline.trials import at_line_level

LONGEST_S = 60
NOISE_LEVEL = 0.002
"""−54 dBFS, which is loud enough that the speech gate must judge it."""


class Voice:
    """Audio in 20 ms packets, said over and over. `codec` is a key of CODECS."""

    def __init__(self, audio: Audio, codec: str = "pcmu") -> None:
        self.form = CODECS[codec].form
        self._coded = CODECS[codec].encode(
            _packets(audio, open_decoder(self.form).rate), CODECS[codec].usual_bps
        )
        self._linear = [MU_LAW.expand(packet).tobytes() for packet in MU_LAW.encode(_packets(audio, RATE))]
        self._needed: dict[tuple[str, float], int] = {}

    @classmethod
    def read(cls, path: Path, codec: str = "pcmu") -> "Voice":
        return cls(read_recording(path)[0], codec)

    @classmethod
    def levelled(cls, path: Path, codec: str) -> "Voice":
        """At the line's usual level. Joining G.722 packets clicks, which would drown a very quiet clip."""
        return cls(at_line_level(read_recording(path)[:1])[0], codec)

    @classmethod
    def with_pauses(cls, path: Path) -> "Voice":
        """It talks half of the time."""
        audio = read_recording(path)[0]
        return cls(
            Audio(np.concatenate([audio.samples, _hiss(len(audio.samples))]), audio.rate, audio.channel)
        )

    @classmethod
    def line_noise(cls, codec: str = "pcmu") -> "Voice":
        return cls(Audio(_hiss(2 * RATE), RATE, CHANNEL), codec)

    def coded(self, number: int) -> bytes:
        return self._coded[number % len(self._coded)]

    def linear(self, number: int) -> bytes:
        return self._linear[number % len(self._linear)]

    def rehearse(self, engine: Engine, channel: Channel) -> None:
        """Note the packet that completes the first answer. Chunking does not move it."""
        leg = engine.open(LegInfo("", "", channel.codec))
        for number in range(LONGEST_S * PACKETS_PER_S):
            samples = to_samples(np.frombuffer(self.linear(number), np.int16))
            for answer in answers(map(fields_of, leg.feed(Audio(samples, RATE, channel)))):
                self._needed[answer["event"], answer["speech_s"]] = number
            if self._needed:
                return

    def needed(self, answer: Fields) -> int | None:
        """None for an answer that the rehearsal did not give."""
        reached = answer.get("reason", "undecided") == "undecided"
        return self._needed.get((answer["event"], answer["speech_s"])) if reached else None


def _hiss(samples: int) -> Samples:
    return np.random.default_rng(0).normal(0, NOISE_LEVEL, samples).astype(np.float32)


def _packets(audio: Audio, rate: int) -> Pcm:
    """As much as fills whole packets at this rate."""
    pcm = to_pcm(soxr.resample(audio.samples, audio.rate, rate))
    return pcm[: len(pcm) - len(pcm) % (rate // PACKETS_PER_S)]


def answers(events: Iterable[Fields]) -> list[Fields]:
    return [event for event in events if event["event"] in ("commit", "defer")]
