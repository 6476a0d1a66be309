"""One negotiated audio stream, inside a worker.

PJSIP decodes it for as long as its packets are regular, and its audio is taken at the codec's own rate. But
PJSIP drops a payload type that it did not choose, takes some changes of SSRC for loss, and conceals loss in a
way that the calibration tables have not seen. So at the first sign of any of these, the packets go to the
daemon's own RTP receiver instead.
"""

import socket
import struct
import time
from typing import Any, NamedTuple

from agent.ingest.listener import Address
from agent.ingest.sip import native
from agent.ingest.sip.messages import Decoded, Key, Packets, Send
from agent.media.formats import Format, registered_name

SOFT_START_FRAMES = 100
MAX_PACKETS_PER_TICK = 1000
SHORTEST_PACKET_S = 0.01
PAUSE_S = 0.25
"""A longer gap shows silence suppression. PJSIP's buffer would close up the pauses."""


class Counts(NamedTuple):
    packets: int = 0
    bytes: int = 0
    lost: int = 0
    irregular: int = 0


class Stream:
    def __init__(self, call: Any, key: Key, created: Any, formats: dict[int, Format], send: Send) -> None:
        """`created` is pjsua2's OnStreamCreatedParam."""
        self._call = call
        self._key = key
        self._formats = formats
        self._send = send
        self._pointer = int(created.stream)
        self._port = native.Port(int(created.pPort))
        self._info: Any = None
        self._counts = Counts()
        self._audio_s = 0.0
        self._diverted: list[bytes] | None = None
        self.heard = time.monotonic()
        """When a packet last came."""
        for _ in range(SOFT_START_FRAMES):  # The first reads empty the jitter buffer and give nothing.
            if self._port.read():
                break

    @property
    def codec(self) -> str:
        return registered_name(self._stream_info.codecName)

    def collect(self) -> None:
        """Send on what has come since the last call."""
        if self._diverted is None:
            self._collect_audio()
        elif self._diverted:
            self.heard = time.monotonic()
            self._send(Packets(self._key, self._formats, self._diverted))
            self._diverted = []

    def close(self) -> None:
        native.forget(self._pointer)

    @property
    def _stream_info(self) -> Any:
        self._info = self._info or self._call.getStreamInfo(self._key[1])
        return self._info

    def _collect_audio(self) -> None:
        stat = self._call.getStreamStat(self._key[1])
        rx = stat.rtcp.rxStat
        counts = Counts(rx.pkt - rx.dup, rx.bytes, rx.loss, rx.dup + rx.discard + stat.jbuf.discard)
        if counts == self._counts:
            return
        new = Counts(*(now - before for now, before in zip(counts, self._counts, strict=True)))
        waited_s, self.heard, self._counts = time.monotonic() - self.heard, time.monotonic(), counts
        codec = self._stream_info.audCodecParam
        frames = stat.jbuf.size // codec.setting.frmPerPkt
        pcm = b"".join(self._port.read() for _ in range(frames))
        rate = codec.info.clockRate
        self._audio_s += len(pcm) / 2 / rate
        bitrate = 8 * counts.bytes / self._audio_s if pcm else None
        # More packets can't have been lost than there was time to send: the rest is a jump in their numbers.
        lost = new.lost if 0 < new.lost <= waited_s / SHORTEST_PACKET_S + 1 else 0
        self._send(Decoded(self._key, pcm, rate, self.codec, bitrate, new.packets, lost))
        paused = waited_s > PAUSE_S and new.packets < counts.packets
        if new.lost or new.irregular or paused or not pcm:
            self._divert()

    def _divert(self) -> None:
        self._diverted = []
        info = self._stream_info
        native.divert(
            self._pointer, _sockaddr(info.remoteRtpAddress), _sockaddr(info.remoteRtcpAddress), self._take
        )

    def _take(self, packet: bytes) -> None:
        if self._diverted is not None and len(self._diverted) < MAX_PACKETS_PER_TICK:
            self._diverted.append(packet)


def _sockaddr(text: str) -> bytes:
    host, _, port = text.rpartition(":")
    address = Address(host.strip("[]"), int(port))
    family, layout = (socket.AF_INET6, ">H4x16s4x") if address.ipv6 else (socket.AF_INET, ">H4s8x")
    return struct.pack("=H", family) + struct.pack(
        layout, address.port, socket.inet_pton(family, address.host)
    )
