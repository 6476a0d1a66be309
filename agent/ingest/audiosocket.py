"""Asterisk's AudioSocket: one leg a connection, in messages of a type byte, a length and a payload."""

import struct
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

from agent.errors import InputError
from agent.ingest.connections.pcm import CHANNEL, PcmFeed
from agent.ingest.connections.server import TcpSource
from agent.ingest.listener import ListenerSettings
from agent.ingest.source import Consumer, OpenLeg, new_leg_id
from agent.leg import LegInfo

HEADER = struct.Struct(">BH")
HANGUP, UUID, DTMF, AUDIO, ERROR = 0x00, 0x01, 0x03, 0x10, 0xFF
RATES = dict(enumerate((8000, 12000, 16000, 24000, 32000, 44100, 48000, 96000, 192000), AUDIO))
NUDGE_S = 0.5
"""A quiet peer is sent silence this often. Some send nothing until they have heard something, and Asterisk's
AudioSocket() gives up after 2 s with no audio either way."""


def message(kind: int, payload: bytes = b"") -> bytes:
    return HEADER.pack(kind, len(payload)) + payload


class Framer:
    """Finds the messages in a byte stream. It holds at most one unfinished message, so 64 KiB."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        buffer = self._buffer
        buffer += data
        while len(buffer) >= HEADER.size:
            kind, length = HEADER.unpack_from(buffer)
            end = HEADER.size + length
            if len(buffer) < end:
                return
            payload = bytes(buffer[HEADER.size : end])
            del buffer[:end]
            yield kind, payload


class AudioSocketSession:
    def __init__(self, consumer: Consumer, peer: str) -> None:
        self._consumer = consumer
        self._peer = peer
        self._framer = Framer()
        self._call: tuple[OpenLeg, PcmFeed] | None = None
        self._packets = 0
        self._last_audio = 0.0
        self._begun = False
        self.finished = False

    @property
    def greeted(self) -> bool:
        return self._call is not None

    def receive(self, data: bytes, now: float) -> None:
        if not self._begun and data[0] not in (UUID, HANGUP):
            raise InputError(f"AudioSocket must begin with a UUID message, not with byte 0x{data[0]:02x}")
        self._begun = True
        for kind, messages in groupby(self._framer.feed(data), itemgetter(0)):
            payloads = [payload for _, payload in messages]
            if kind == HANGUP:
                self.finished = True
                return
            if kind == ERROR:
                raise InputError(f"Asterisk reported AudioSocket error 0x{payloads[0][:4].hex() or '00'}")
            if self._call is None:
                self._open(payloads[0])
                self._last_audio = now
            elif kind in RATES:
                self._packets += len(payloads)
                self._last_audio = now
                self._call[1].feed(b"".join(payloads), RATES[kind])
            # DTMF, a repeated UUID and types added since are passed over.

    def output(self, now: float) -> bytes:
        if self._call is None or self.finished or now - self._last_audio < NUDGE_S:
            return b""
        self._last_audio = now
        return message(AUDIO, bytes(320))

    def close(self) -> None:
        if self._call:
            self._call[0].end(packets=self._packets)

    def _open(self, call_id: bytes) -> None:
        if len(call_id) != 16:
            raise InputError(f"an AudioSocket UUID has 16 bytes, not {len(call_id)}")
        details = {"source": "audiosocket", "peer": self._peer}
        leg = self._consumer.open(
            LegInfo(new_leg_id(), str(uuid.UUID(bytes=call_id)), CHANNEL.codec, details)
        )
        self._call = leg, PcmFeed(leg)


@dataclass(frozen=True)
class AudioSocketSettings(ListenerSettings):
    """The [audiosocket] table."""

    listen: str = "127.0.0.1:9092"


class AudioSocketSource(TcpSource):
    def __init__(self, settings: AudioSocketSettings) -> None:
        super().__init__("audiosocket", settings, AudioSocketSession)
