"""Turns one leg's RTP packets into audio, with the bitrate and loss that they show."""

from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

import numpy as np

from agent.errors import InputError
from agent.media.audio import Audio, Channel
from agent.media.codecs import open_decoder
from agent.media.codecs.base import CodecError, Decoder, Pcm, to_samples
from agent.media.formats import NOT_AUDIO, Format
from agent.media.reorder import Ordered, Reorderer
from agent.media.rtp import RtpPacket

BATCH_S = 0.1
"""Audio is handed over in pieces of this length, which costs less than a packet at a time."""
MEASURED_BATCHES = 50
LONGEST_FILL_S = 0.5
"""No more of a loss or a pause than this is made up."""
LONGEST_DROPOUT_S = 600
UNDECODABLE_PACKETS = 25
"""This many more bad packets than good ones, and the leg is given up."""
EVENT_BYTES = 4
"""The size of a DTMF event or keep-alive. Peers often send these under a number that was never agreed."""

_BYTES_PER_TICK = {"PCMU": 1, "PCMA": 1, "G722": 1, "G729": 10 / 80, "GSM": 33 / 160}
_SRTP_TRAILER_BYTES = range(4, 21)
_SRTP_EVIDENCE_PACKETS = 5


class AudioSink(Protocol):
    """Where one leg's audio goes. A source's open leg is one."""

    @property
    def resting(self) -> bool: ...

    def feed(self, audio: Audio) -> None: ...

    def skip(self, seconds: float) -> None: ...

    def abandon(self, reason: str, **fields: Any) -> None: ...

    def end(self, *, packets: int = 0, lost: int = 0) -> None: ...


class Meter:
    """Bitrate and loss over the last few seconds."""

    def __init__(self) -> None:
        self.packets = self.lost = self.speech_bits = self.speech_samples = 0
        self._marks = deque([(0, 0, 0, 0)], maxlen=MEASURED_BATCHES)

    def read(self, codec: str, rate: int) -> Channel:
        now = (self.packets, self.lost, self.speech_bits, self.speech_samples)
        packets, lost, bits, samples = (new - old for new, old in zip(now, self._marks[0], strict=True))
        self._marks.append(now)
        return Channel(codec, bits * rate / samples if samples else None, lost / max(1, packets + lost))


class RtpStream:
    """One leg, across changes of SSRC, numbering and codec. Each packet is decoded as it says."""

    def __init__(self, leg: AudioSink, formats: Mapping[int, Format]) -> None:
        self.formats = formats
        """By payload type. Replaced when the call is renegotiated."""
        self._leg = leg
        self._order = Reorderer()
        self._meter = Meter()
        self._form: Format | None = None
        self._decoder: Decoder | None = None
        self._previous: RtpPacket | None = None  # The last audio packet, while timestamps can be compared.
        self._packet_s = 0.0
        self._pausing = False  # Whether silence or DTMF has been announced since that packet.
        self._describing_silence = False  # Whether the codec itself makes comfort noise.
        self._skipped = self._lost = self._undecodable = self._trailer = self._trailers = 0
        self._complaint = ""
        self._pieces: list[Pcm] = []
        self._batch_s = 0.0
        self._resting = self._abandoned = False

    def push(self, packet: RtpPacket) -> None:
        self._play(self._order.push(packet))

    def flush(self) -> None:
        """Hand over all that is held back, because nothing more has come for a while."""
        self._play(self._order.flush())
        self._deliver()

    def abandon(self, reason: str, **fields: str) -> None:
        """From now on packets are only counted."""
        if not self._abandoned:
            self._deliver()
            self._abandoned = True
            self._leg.abandon(reason, **fields)

    def end(self) -> None:
        self.flush()
        if self._complaint and not self._packet_s:
            self.abandon("codec", detail=self._complaint)
        self._leg.end(packets=self._order.packets, lost=max(0, self._lost - self._order.late))

    def _play(self, ready: Iterable[Ordered]) -> None:
        for packet, skipped in ready:
            if skipped is None:
                self._previous, self._decoder = None, self._renewed()
            self._skipped += skipped or 0
            form = self.formats.get(packet.payload_type)
            if not packet.payload or (form.name in NOT_AUDIO if form else len(packet.payload) <= EVENT_BYTES):
                self._pausing = True
                continue
            if self._abandoned:
                self._count(packet, form)
            else:
                self._try_to_hear(packet, form)
            self._previous, self._skipped, self._pausing = packet, 0, False
            if self._batch_s >= BATCH_S - 1e-6:
                self._deliver()

    def _count(self, packet: RtpPacket, form: Format | None) -> None:
        self._lost += self._skipped
        if form and self._previous:
            self._batch_s += min(_ticks(self._previous, packet) / form.clock, LONGEST_FILL_S)

    def _try_to_hear(self, packet: RtpPacket, form: Format | None) -> None:
        try:
            self._hear(packet, form)
        except InputError as error:
            self._complaint = str(error)
            self._undecodable += 1
            self._meter.lost += 1
            if self._decoder and self._packet_s and not self._resting:
                self._add(self._decoder.conceal(round(self._packet_s * self._decoder.rate)), self._decoder)
            if self._undecodable == UNDECODABLE_PACKETS:
                self.abandon("codec", detail=self._complaint)
        else:
            self._meter.packets += 1
            if self._undecodable:
                self._undecodable -= 1

    def _hear(self, packet: RtpPacket, form: Format | None) -> None:
        if form is None:
            self._lost += self._skipped
            raise CodecError(f"no SDP was seen that names payload type {packet.payload_type}")
        if self._decoder is None or (form is not self._form and form != self._form):
            decoder = open_decoder(form)
            self._deliver()
            self._form, self._decoder, self._meter, self._packet_s = form, decoder, Meter(), 0.0
        lost_s, pause_s = self._gap(self._previous, packet, form) if self._previous else (0.0, 0.0)
        if self._packet_s and self._resting:
            self._batch_s += lost_s + pause_s + self._packet_s
        else:
            self._decode(self._decoder, packet.payload, lost_s, pause_s)

    def _renewed(self) -> Decoder | None:
        """A decoder that remembers nothing of audio which the next packet does not follow."""
        return open_decoder(self._form) if self._form else None

    def _gap(self, previous: RtpPacket, packet: RtpPacket, form: Format) -> tuple[float, float]:
        """The seconds of loss, and of intended silence, between two audio packets."""
        ticks = _ticks(previous, packet)
        if form.name in _BYTES_PER_TICK and not self._skipped:
            self._look_for_srtp(len(previous.payload) - round(ticks * _BYTES_PER_TICK[form.name]), ticks)
        gap_s = ticks / form.clock - self._packet_s
        if not 0 < self._packet_s / 4 < gap_s < LONGEST_DROPOUT_S:
            return 0.0, 0.0
        room = max(1, round(gap_s / self._packet_s))
        # Numbers that jump much further than the timestamps have restarted. DTMF explains a few extra.
        lost = min(self._skipped, room) if self._skipped <= 2 * room + 3 else 0
        self._lost += lost
        self._meter.lost += lost
        lost_s = min(lost * self._packet_s, gap_s)
        pause_s = gap_s - lost_s
        # A sender whose clock is off by a factor must not have silence put between all its packets.
        announced = (packet.marker and not previous.marker) or self._pausing or self._describing_silence
        if not announced and pause_s < 6 * self._packet_s:
            pause_s = 0.0
        return min(lost_s, LONGEST_FILL_S), min(pause_s, LONGEST_FILL_S)

    def _look_for_srtp(self, surplus_bytes: int, ticks: int) -> None:
        """Where no SDP tells of SRTP, its authentication tag does: each payload outlasts its timestamps."""
        if surplus_bytes in _SRTP_TRAILER_BYTES and ticks:
            self._trailers = self._trailers + 1 if surplus_bytes == self._trailer else 1
            self._trailer = surplus_bytes
            if self._trailers == _SRTP_EVIDENCE_PACKETS:
                self.abandon("encrypted")
        else:
            self._trailers = 0

    def _decode(self, decoder: Decoder, payload: bytes, lost_s: float, pause_s: float) -> None:
        if samples := round(lost_s * decoder.rate):
            self._add(decoder.conceal(samples), decoder)
        if samples := round(pause_s * decoder.rate):
            self._add(
                decoder.conceal(samples) if self._describing_silence else np.zeros(samples, np.int16), decoder
            )
        pcm, speech_bits = decoder.decode(payload)
        self._add(pcm, decoder)
        self._packet_s, self._describing_silence = len(pcm) / decoder.rate, not speech_bits
        if speech_bits:
            self._meter.speech_bits += speech_bits
            self._meter.speech_samples += len(pcm)

    def _add(self, pcm: Pcm, decoder: Decoder) -> None:
        self._pieces.append(pcm)
        self._batch_s += len(pcm) / decoder.rate

    def _deliver(self) -> None:
        if self._pieces and self._form and self._decoder:
            channel = self._meter.read(self._form.name, self._decoder.rate)
            audio = Audio(to_samples(np.concatenate(self._pieces)), self._decoder.rate, channel)
            self._leg.feed(audio)
            self._batch_s -= audio.seconds
        if self._batch_s > 1e-6:
            self._leg.skip(self._batch_s)
        self._pieces, self._batch_s = [], 0.0
        was_resting, self._resting = self._resting, self._leg.resting
        if was_resting and not self._resting:
            self._decoder, self._meter = self._renewed(), Meter()


def _ticks(earlier: RtpPacket, later: RtpPacket) -> int:
    return later.timestamp - earlier.timestamp & 0xFFFFFFFF
