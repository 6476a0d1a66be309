"""One negotiated audio stream, inside a worker.

PJSIP decodes it for as long as its packets are regular, and its audio is taken at the codec's own rate. But
PJSIP drops a payload type that it did not choose, takes some changes of SSRC for loss, and conceals loss in a
way that the calibration tables have not seen. So at the first sign of any of these, the packets go to the
daemon's own RTP receiver instead.

While its leg rests, the stream is paused, and PJSIP only counts its packets.
"""

import socket
import struct
import time
from functools import cached_property
from typing import Any, NamedTuple

from agent.addresses import Address
from agent.ingest.intervals import READ_S, RESTING_READ_S
from agent.ingest.sip import native
from agent.ingest.sip.messages import Decoded, Diverted, Key, Packets, Send, Skipped
from agent.media.formats import Format, registered_name

SOFT_START_FRAMES = 100
MAX_PACKETS_PER_TICK = 1000
SHORTEST_PACKET_S = 0.01
PAUSE_S = 0.25
"""A longer gap shows silence suppression. PJSIP's buffer would close up the pauses."""
KEEP_ALIVE_EVERY = 5
"""A resting stream sends its silence in one turn of so many, lest the peer take it for dead."""


class Counts(NamedTuple):
    packets: int = 0
    bytes: int = 0
    lost: int = 0
    irregular: int = 0


class Codec(NamedTuple):
    name: str
    rate: int
    frames_per_read: int


class Stream:
    def __init__(self, call: Any, key: Key, created: Any, formats: dict[int, Format], send: Send) -> None:
        """`created` is pjsua2's OnStreamCreatedParam."""
        self._call = call
        self._key = key
        self._formats = formats
        self._send = send
        self._pointer = int(created.stream)
        self._port = native.Port(int(created.pPort))
        self._counts = Counts()
        self._decoded_packets = self._decoded_bytes = 0
        self._decoded_s = 0.0
        self._diverted: list[bytes] | None = None
        self._resting_turns = 0
        self._turn_due = 0.0
        self.heard = time.monotonic()
        """When a packet last came."""
        self._start_decoder()

    @property
    def codec(self) -> str:
        return registered_name(self._info.codecName)

    @property
    def resting(self) -> bool:
        return self._resting_turns > 0

    def tick(self, rest: bool) -> None:
        if rest and self.resting and time.monotonic() < self._turn_due:
            return
        self.collect()
        if rest and (
            self._decoded_s or self._diverted is not None
        ):  # Until then a packet's length is unknown.
            self._turn_due = time.monotonic() + RESTING_READ_S - READ_S / 2
            self._rest()
        elif self.resting:
            self._wake()

    def collect(self) -> None:
        """Send on what has come since the last call."""
        if self._diverted is None:
            self._collect_from_pjsip()
        elif self._diverted:
            self.heard = time.monotonic()
            self._send(Packets(self._key, self._diverted))
            self._diverted = []

    def begin_leg(self) -> None:
        """What comes next is a new leg's."""
        if self.resting:
            self._wake()
        if self._diverted is not None:
            self._send(Diverted(self._key, self._formats))

    def close(self) -> None:
        native.forget(self._pointer)

    @cached_property
    def _info(self) -> Any:
        return self._call.getStreamInfo(self._key[1])

    @cached_property
    def _codec(self) -> Codec:
        parameters = self._info.audCodecParam
        return Codec(self.codec, parameters.info.clockRate, parameters.setting.frmPerPkt)

    def _rest(self) -> None:
        self._resting_turns += 1
        native.pause(self._pointer, native.ENCODING | native.DECODING)
        if self._resting_turns % KEEP_ALIVE_EVERY == 0:
            native.resume(self._pointer, self._info.dir & native.ENCODING)

    def _wake(self) -> None:
        self._resting_turns = 0
        native.resume(self._pointer, self._info.dir)
        self._start_decoder()

    def _start_decoder(self) -> None:
        for _ in range(SOFT_START_FRAMES):  # The first reads empty the jitter buffer and give nothing.
            if self._port.read():
                break

    def _collect_from_pjsip(self) -> None:
        stat = self._call.getStreamStat(self._key[1])
        rx, buffer = stat.rtcp.rxStat, stat.jbuf
        counts = Counts(rx.pkt - rx.dup, rx.bytes, rx.loss, rx.dup + rx.discard + buffer.discard)
        if counts == self._counts:
            return
        new = Counts(*(now - before for now, before in zip(counts, self._counts, strict=True)))
        waited_s, self.heard, self._counts = time.monotonic() - self.heard, time.monotonic(), counts
        # More packets can't have been lost than there was time to send: the rest is a jump in their numbers.
        lost = new.lost if 0 < new.lost <= waited_s / SHORTEST_PACKET_S + 1 else 0
        if self.resting:
            packet_s = self._decoded_s / max(self._decoded_packets, 1)
            self._send(Skipped(self._key, (new.packets + lost) * packet_s, new.packets, lost))
            return
        name, rate, frames_per_read = self._codec
        pcm = b"".join(self._port.read() for _ in range(buffer.size // frames_per_read))
        self._decoded_packets += new.packets
        self._decoded_bytes += new.bytes
        self._decoded_s += len(pcm) / 2 / rate
        bitrate = 8 * self._decoded_bytes / self._decoded_s if pcm else None
        self._send(Decoded(self._key, pcm, rate, name, bitrate, new.packets, lost))
        paused = waited_s > PAUSE_S and new.packets < counts.packets
        if new.lost or new.irregular or paused or not pcm:
            self._divert()

    def _divert(self) -> None:
        self._diverted = []
        self._send(Diverted(self._key, self._formats))
        rtp, rtcp = _sockaddr(self._info.remoteRtpAddress), _sockaddr(self._info.remoteRtcpAddress)
        native.divert(self._pointer, rtp, rtcp, self._take)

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
