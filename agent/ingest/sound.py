"""A sound device, for an analogue tap or for trying a microphone."""

import queue
import threading
from typing import Any

import numpy as np

from agent.errors import InputError
from agent.ingest.connections.pcm import CHANNEL
from agent.ingest.source import Consumer, OpenLeg, new_leg_id
from agent.leg import LegInfo
from agent.media.audio import Audio, Samples
from agent.settings import SoundSettings

BLOCK_S = 0.1
SOUND_RMS = 10 ** (-50 / 20)
STALL_S = 10.0


class Line:
    """Cuts one input channel into legs."""

    def __init__(self, consumer: Consumer, name: str, quiet_s: float) -> None:
        self._consumer = consumer
        self._name = name
        self._limit_s = quiet_s
        self._quiet_s = 0.0
        self._leg: OpenLeg | None = None

    def feed(self, audio: Audio) -> None:
        self._quiet_s = 0.0 if np.std(audio.samples) > SOUND_RMS else self._quiet_s + audio.seconds
        if self._leg is None and self._quiet_s == 0:
            self._leg = self._consumer.open(
                LegInfo(new_leg_id(), self._name, CHANNEL.codec, {"source": "sound"})
            )
        if self._leg:
            self._leg.feed(audio)
        if self._quiet_s >= self._limit_s:
            self.end()

    def end(self) -> None:
        if self._leg:
            self._leg.end()
            self._leg = None


class SoundSource:
    def __init__(self, settings: SoundSettings) -> None:
        try:
            import sounddevice
        except (ImportError, OSError) as error:
            raise InputError(f"[sound] needs the `sound` extra and Debian's libportaudio2: {error}") from None
        self._settings = settings
        self._blocks: queue.Queue[Samples] = queue.Queue(int(STALL_S / BLOCK_S))
        try:
            device = sounddevice.query_devices(settings.device, "input")
            self._name, self._rate = device["name"], int(device["default_samplerate"])
            self._stream = sounddevice.InputStream(
                device=device["index"],
                samplerate=self._rate,
                blocksize=int(self._rate * BLOCK_S),
                channels=settings.channels,
                dtype="float32",
                latency="high",
                callback=self._captured,
            )
        except (ValueError, sounddevice.PortAudioError) as error:
            raise InputError(
                f"sound.device: cannot record from {settings.device or 'the default'}: {error}"
            ) from None

    def describe(self) -> dict[str, Any]:
        return {"device": self._name, "rate": self._rate, "channels": self._settings.channels}

    def run(self, consumer: Consumer, stop: threading.Event) -> None:
        numbers = range(1, self._settings.channels + 1)
        lines = [Line(consumer, f"{self._name}#{number}", self._settings.quiet_s) for number in numbers]
        with self._stream:
            while not stop.is_set():
                try:
                    block = self._blocks.get(timeout=STALL_S)
                except queue.Empty:
                    raise InputError(f"{self._name} has stopped giving audio") from None
                for line, samples in zip(lines, block, strict=True):
                    line.feed(Audio(samples, self._rate, CHANNEL))
        for line in lines:
            line.end()

    def _captured(self, block: Samples, *_: object) -> None:
        if not self._blocks.full():
            self._blocks.put(block.T.copy())
