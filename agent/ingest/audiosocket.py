"""Asterisk's AudioSocket: one leg a connection, in messages of a type byte, a length and a payload."""

import struct
import uuid

from agent.errors import InputError
from agent.ingest.connections.feed import Feed, SampleFeed, StreamFormat
from agent.ingest.connections.pcm import CHANNEL
from agent.ingest.connections.server import TcpSource
from agent.ingest.source import Consumer, OpenLeg, new_leg_id
from agent.leg import LegInfo
from agent.settings import AudioSocketSettings

HEADER = struct.Struct(">BH")
HANGUP, UUID, DTMF, AUDIO, ERROR = 0x00, 0x01, 0x03, 0x10, 0xFF
RATES = dict(enumerate((8000, 12000, 16000, 24000, 32000, 44100, 48000, 96000, 192000), AUDIO))
NUDGE_S = 0.5
"""A quiet peer is sent silence this often. Some send nothing until they have heard something, and Asterisk's
AudioSocket() gives up after 2 s with no audio either way."""


def message(kind: int, payload: bytes = b"") -> bytes:
    return HEADER.pack(kind, len(payload)) + payload


class AudioSocketFramer:
    """Finds the messages in a byte stream. It holds at most one unfinished message, so 64 KiB."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[tuple[int, list[bytes]]]:
        """The payloads of the messages that are now whole, with those of one type in a row taken together."""
        if self._buffer:
            self._buffer += data
            if len(self._buffer) < HEADER.size + int.from_bytes(self._buffer[1:3], "big"):
                return []
            data = bytes(self._buffer)
        groups: list[tuple[int, list[bytes]]] = []
        at, size, last = 0, len(data), None
        while at + 3 <= size and (end := at + 3 + (data[at + 1] << 8 | data[at + 2])) <= size:
            if data[at] != last:
                last = data[at]
                groups.append((last, []))
            groups[-1][1].append(data[at + 3 : end])
            at = end
        self._buffer[:] = data[at:]
        return groups


class AudioSocketSession:
    def __init__(self, consumer: Consumer, peer: str) -> None:
        self._consumer = consumer
        self._peer = peer
        self._framer = AudioSocketFramer()
        self._leg: OpenLeg | None = None
        self._feed, self._kind = Feed([]), HANGUP
        self._packets = 0
        self._active_s = 0.0
        self._begun = False
        self.heard_s: float | None = None
        self.finished = False

    @property
    def greeted(self) -> bool:
        return self._leg is not None

    def receive(self, data: bytes, now: float) -> None:
        if not self._begun and data[0] not in (UUID, HANGUP):
            raise InputError(f"AudioSocket must begin with a UUID message, not with byte 0x{data[0]:02x}")
        self._begun = True
        for kind, payloads in self._framer.feed(data):
            if kind == HANGUP:
                self.finished = True
                return
            if kind == ERROR:
                raise InputError(f"Asterisk reported AudioSocket error 0x{payloads[0][:4].hex() or '00'}")
            if self._leg is None:
                self._open(payloads[0])
                self._active_s = now
            elif kind in RATES:
                if kind != self._kind and not self._feed.abandoned:
                    self._feed.finish()
                    self._feed, self._kind = (
                        SampleFeed([self._leg], StreamFormat(CHANNEL.codec, RATES[kind])),
                        kind,
                    )
                self._packets += len(payloads)
                self._active_s = self.heard_s = now
                self._feed.add(payloads, now)
            # DTMF, a repeated UUID and types added since are passed over.

    def output(self, now: float) -> bytes:
        self._feed.poll(now)
        if now - self._active_s < NUDGE_S or self._leg is None or self.finished:
            return b""
        self._active_s = now
        return message(AUDIO, bytes(320))

    def close(self) -> None:
        if self._leg:
            try:
                self._feed.finish()
            finally:
                self._leg.end(packets=self._packets)

    def _open(self, call_id: bytes) -> None:
        if len(call_id) != 16:
            raise InputError(f"an AudioSocket UUID has 16 bytes, not {len(call_id)}")
        details = {"source": "audiosocket", "peer": self._peer}
        self._leg = self._consumer.open(
            LegInfo(new_leg_id(), str(uuid.UUID(bytes=call_id)), CHANNEL.codec, details)
        )


class AudioSocketSource(TcpSource):
    def __init__(self, settings: AudioSocketSettings) -> None:
        super().__init__("audiosocket", settings, AudioSocketSession)
