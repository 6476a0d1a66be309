"""Decodes the audio messages of one connection, and feeds them to a leg for each channel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agent.errors import InputError
from agent.ingest.connections.pace import Pace
from agent.ingest.connections.pcm import BLOCK_S, CHANNEL, PcmCheck
from agent.ingest.source import LegSink
from agent.media.audio import Audio, Channel
from agent.media.codecs import open_decoder
from agent.media.codecs.base import Pcm, to_samples
from agent.media.formats import Format
from agent.media.rtpstream import UNDECODABLE_PACKETS, Meter

SAMPLE_BITS = {"L16": 16, "PCMU": 8, "PCMA": 8, "G722": 4}
"""The codecs that are a stream of samples, however it is cut into messages."""


class StreamFormat(NamedTuple):
    codec: str
    rate: int
    channels: int = 1
    stated: bool = True
    """Whether the peer gave the rate."""
    big_endian: bool = False


class Feed:
    """Audio whose format is in doubt is never fed. Its legs are abandoned, with the reason `codec`."""

    def __init__(self, legs: Sequence[LegSink]) -> None:
        self.seconds = 0.0
        """How much audio has come."""
        self._legs = legs
        self.abandoned = False

    @property
    def holding(self) -> bool:
        """Whether some audio is being timed."""
        return False

    def add(self, messages: list[bytes], now: float) -> None:
        """Take messages that came together. Without a format to decode them by, they are discarded."""

    def poll(self, now: float) -> None:
        """Let time pass."""

    def finish(self) -> None:
        """Feed all that is held back, at a gap or at the end."""

    def abandon(self, error: InputError) -> None:
        if not self.abandoned:
            self.abandoned = True
            for leg in self._legs:
                leg.abandon("codec", detail=str(error))


class SampleFeed(Feed):
    def __init__(self, legs: Sequence[LegSink], form: StreamFormat) -> None:
        super().__init__(legs)
        bits = SAMPLE_BITS[form.codec]
        self._rate, self._linear = form.rate, form.codec == CHANNEL.codec
        self._channel = CHANNEL if self._linear else Channel(form.codec, bits * form.rate)
        self._unit = np.dtype(">i2" if form.big_endian else "<i2" if self._linear else "u1")
        self._frame_bytes = self._unit.itemsize * len(legs)
        self._bytes_per_s = bits * form.rate * len(legs) // 8
        self._pace = Pace(self._bytes_per_s, form.stated)
        self._checks = [PcmCheck(form.rate) for _ in legs]
        self._decoders = [] if self._linear else [open_decoder(Format(form.codec)) for _ in legs]
        self._rest = b""

    @property
    def holding(self) -> bool:
        return bool(self._pace.held)

    def add(self, messages: list[bytes], now: float) -> None:
        if not (data := b"".join(messages)):
            return
        self.seconds += len(data) / self._bytes_per_s
        if self.abandoned:
            self._skip(len(data))
            return
        try:
            self._play(self._pace.add(data, len(messages), now), BLOCK_S)
        except InputError as error:
            self.abandon(error)

    def poll(self, now: float) -> None:
        if self._pace.held and not self.abandoned:
            try:
                self._play(self._pace.poll(now), 0)
            except InputError as error:
                self.abandon(error)

    def finish(self) -> None:
        if not self.abandoned:
            try:
                self._play(self._pace.finish(), 0)
            except InputError as error:
                self.abandon(error)

    def abandon(self, error: InputError) -> None:
        super().abandon(error)
        self._skip(len(self._pace.held) + len(self._rest))
        self._pace.held.clear()
        self._rest = b""

    def _play(self, data: bytes, least_s: float) -> None:
        """Less than `least_s` waits for more, since it is too little to check and costs as much to feed."""
        data = self._rest = self._rest + data
        whole = len(data) - len(data) % self._frame_bytes
        if not whole or whole < 0.75 * least_s * self._bytes_per_s:
            return
        units, step = np.frombuffer(data, self._unit, whole // self._unit.itemsize), len(self._legs)
        if self._linear:
            units = units.astype(np.int16, copy=False)
            channels = [check.checked(units[number::step]) for number, check in enumerate(self._checks)]
        else:
            channels = [
                to_samples(decoder.decode(units[number::step].tobytes()).pcm)
                for number, decoder in enumerate(self._decoders)
            ]
        self._rest = data[whole:]
        for leg, samples in zip(self._legs, channels, strict=True):
            leg.feed(Audio(samples, self._rate, self._channel))

    def _skip(self, size: int) -> None:
        for leg in self._legs:
            leg.skip(size / self._bytes_per_s)


class PacketFeed(Feed):
    """For a codec such as Opus, of which each message is one packet that tells its own length."""

    def __init__(self, leg: LegSink, form: StreamFormat) -> None:
        super().__init__([leg])
        self._codec, self._decoder = form.codec, open_decoder(Format(form.codec, form.rate))
        self._meter = Meter()
        self._undecodable = 0

    def add(self, messages: list[bytes], now: float) -> None:
        pieces: list[Pcm] = []
        for message in filter(None, messages):
            if self.abandoned:
                return
            try:
                pcm, speech_bits = self._decoder.decode(message)
            except InputError as error:
                self._undecodable += 1
                if self._undecodable == UNDECODABLE_PACKETS or not (self.seconds or pieces):
                    self.abandon(error)
                continue
            self._undecodable = max(0, self._undecodable - 1)
            self._meter.speech_bits += speech_bits
            self._meter.speech_samples += len(pcm) if speech_bits else 0
            pieces.append(pcm)
        if pieces:
            rate = self._decoder.rate
            audio = Audio(to_samples(np.concatenate(pieces)), rate, self._meter.read(self._codec, rate))
            self.seconds += audio.seconds
            self._legs[0].feed(audio)
