"""Turns one leg's RTP packets into audio, with the bitrate and loss that they show."""

import logging
import math
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

import numpy as np

from agent.errors import InputError
from agent.media import rtp
from agent.media.audio import Audio, Channel
from agent.media.codecs import open_decoder
from agent.media.codecs.base import PACKETS_PER_S, CodecError, Decoder, Pcm, RedundantDecoder, to_samples
from agent.media.formats import NOT_AUDIO, REDUNDANT, Format
from agent.media.reorder import Ordered, Reorderer
from agent.media.rtp import HEADER_BYTES, RtpPacket

BATCH_S = 0.1
"""Audio is handed over in pieces of this length, which costs less than a packet at a time."""
MEASURED_BATCHES = 50
LONGEST_FILL_S = 0.5
"""No more of a loss or a pause than this is made up."""
LONGEST_DROPOUT_S = 600
MOST_REPEATED_FRAMES = 24
"""A timestamp that goes further back than this has restarted."""
CLOCK_TOLERANCE_S = 0.15
UNDECODABLE_PACKETS = 25
"""The leg is given up once its bad packets outnumber its good ones by this many."""
EVENT_BYTES = 4
"""The size of a DTMF event or keep-alive. Peers often send these under a number that was never agreed."""
BYTES_PER_TICK = {"PCMU": 1, "PCMA": 1, "G722": 1, "G729": 10 / 80, "GSM": 33 / 160}
"""The codecs of constant bitrate. SRTP can be recognised in these, because it makes each payload longer."""

_SRTP_TRAILER_BYTES = range(4, 21)
_SRTP_EVIDENCE_PACKETS = 5
_NO_RUN = -1

log = logging.getLogger(__name__)


class AudioSink(Protocol):
    """Where one leg's audio goes: a source's open leg, which `agent.ingest.source` explains."""

    @property
    def listening(self) -> bool: ...

    def align(self, clock_s: float) -> None: ...

    def feed(self, audio: Audio) -> None: ...

    def skip(self, seconds: float) -> None: ...

    def abandon(self, reason: str, **fields: Any) -> None: ...

    def end(self, *, packets: int = 0, lost: int = 0) -> None: ...


class Meter:
    """Bitrate and loss over the last few seconds."""

    def __init__(self) -> None:
        self.packets = self.lost = self.speech_bits = self.speech_samples = 0
        self._marks = deque([(0, 0, 0, 0)], maxlen=MEASURED_BATCHES)
        self._channel = Channel("")

    def read(self, codec: str, rate: int) -> Channel:
        packets, lost, bits, samples = self._marks[0]
        self._marks.append((self.packets, self.lost, self.speech_bits, self.speech_samples))
        lost, samples = self.lost - lost, self.speech_samples - samples
        bitrate_bps = (self.speech_bits - bits) * rate / samples if samples else None
        loss = lost / (self.packets - packets + lost) if lost else 0.0
        channel = self._channel
        if bitrate_bps != channel.bitrate_bps or loss != channel.loss or codec != channel.codec:
            channel = self._channel = Channel(codec, bitrate_bps, loss)
        return channel


class RtpStream:
    """One leg, across changes of SSRC, numbering and codec. Each packet is decoded as it says.

    Nearly every packet of G.711 or G.722 has just the header that the one before predicts. Such packets make
    a run, which is neither parsed nor reordered, and is decoded in one piece.
    """

    def __init__(self, leg: AudioSink, formats: Mapping[int, Format]) -> None:
        self._leg, self._formats = leg, formats
        self._order = Reorderer()
        self._meter = Meter()
        self._form: Format | None = None
        self._decoder: Decoder | None = None
        self._previous: RtpPacket | None = None  # The last audio packet, while timestamps can be compared.
        self._packet_s = 0.0  # The new audio in that packet.
        self._span_s = 0.0  # From its timestamp to the end of the audio so far.
        self._pausing = False  # Whether silence or DTMF has been announced since that packet.
        self._describing_silence = False  # Whether the codec itself makes comfort noise.
        self._skipped = self._lost = self._undecodable = self._trailer = self._trailers = 0
        self._complaint = ""
        self._pieces: list[Pcm] = []
        self._batch_s = 0.0
        self._listening, self._abandoned = True, False

        self._clock_s: float | None = None  # When the last pushed packet came.
        self._batch_clock_s = -math.inf  # When the leg takes the present batch to begin.
        self._interrupted = True  # Whether time may have passed that no audio stands for.

        self._run: list[bytes] = []
        self._expected = _NO_RUN
        self._run_start = self._run_step = self._run_room = self._datagram_bytes = 0

    @property
    def formats(self) -> Mapping[int, Format]:
        """By payload type. Replace them when the call is renegotiated."""
        return self._formats

    @formats.setter
    def formats(self, formats: Mapping[int, Format]) -> None:
        self._end_run()
        self._formats = formats

    def receive(self, datagram: bytes, clock_s: float | None = None) -> None:
        """Take a datagram that came at this time, on a clock that both directions of the call share.

        One that is not RTP is ignored.
        """
        header = int.from_bytes(datagram[:HEADER_BYTES], "big")
        if header == self._expected and len(datagram) == self._datagram_bytes:
            self._expected = header + self._run_step
            self._run.append(datagram[HEADER_BYTES:])
            if len(self._run) == self._run_room:
                self._decode_run()
                self._deliver()
                self._begin_run()
            return
        try:
            packet = rtp.parse(datagram)
        except InputError:
            return
        self.push(packet, clock_s)

    def push(self, packet: RtpPacket, clock_s: float | None = None) -> None:
        """Like `receive`, for a packet that is already parsed. This costs several times as much."""
        self._end_run()
        self._clock_s = clock_s
        self._play(self._order.push(packet))
        if (previous := self._previous) and self._is_steady(previous):
            self._datagram_bytes = HEADER_BYTES + len(previous.payload)
            self._run_step = rtp.header_step(len(previous.payload))
            self._expected = previous.header + self._run_step
            self._begin_run()

    def flush(self) -> None:
        """Hand over all that is held back, because nothing more has come for a while."""
        self._end_run()
        self._play(self._order.flush())
        self._deliver()
        self._interrupted = True

    def abandon(self, reason: str, **fields: str) -> None:
        """From now on packets are only counted."""
        if not self._abandoned:
            self._end_run()
            self._deliver()
            self._listening, self._abandoned = False, True
            self._leg.abandon(reason, **fields)

    def end(self) -> None:
        self.flush()
        if self._complaint and not self._packet_s:
            self.abandon("codec", detail=self._complaint)
        self._leg.end(packets=self._order.packets, lost=max(0, self._lost - self._order.late))

    def _is_steady(self, previous: RtpPacket) -> bool:
        """Whether a packet that follows the last in every way would need nothing but decoding."""
        return (
            self._form is not None
            and BYTES_PER_TICK.get(self._form.name) == 1
            and self._form.clock == 8000
            and self._formats.get(previous.payload_type) == self._form
            and self._order.settled
            and self._listening
            and not (self._pausing or self._interrupted or self._undecodable or self._trailers)
        )

    def _begin_run(self) -> None:
        self._run_start = self._expected
        self._run_room = math.ceil((BATCH_S - 1e-6 - self._batch_s) / self._packet_s)
        last, ticks = self._expected - self._run_step, self._datagram_bytes - HEADER_BYTES
        if not (self._listening and rtp.has_room(last, self._run_room, ticks)):
            self._end_run()

    def _decode_run(self) -> None:
        if self._run and self._decoder:
            run, self._run = self._run, []
            self._order.pass_on(range(self._run_start, self._expected, self._run_step))
            pcm, speech_bits = self._decoder.decode(b"".join(run))
            self._add(pcm, self._decoder)
            self._meter.packets += len(run)
            self._meter.speech_bits += speech_bits
            self._meter.speech_samples += len(pcm)

    def _end_run(self) -> None:
        if self._expected != _NO_RUN:
            self._decode_run()
            if self._previous and (last := self._expected - self._run_step) != self._previous.header:
                self._previous = rtp.parse(last.to_bytes(HEADER_BYTES, "big") + self._previous.payload)
            self._expected = _NO_RUN

    def _play(self, ready: Iterable[Ordered]) -> None:
        for packet, skipped in ready:
            if skipped is None:  # A new decoder remembers nothing of audio that this does not follow.
                self._previous, self._interrupted = None, True
                self._decoder = open_decoder(self._form) if self._form else None
            self._skipped += skipped or 0
            form = self._formats.get(packet.payload_type)
            if form and form.name == REDUNDANT:
                packet = rtp.without_redundancy(packet)
                form = self._formats.get(packet.payload_type)
            if not packet.payload or (form.name in NOT_AUDIO if form else len(packet.payload) <= EVENT_BYTES):
                self._pausing = True
                continue
            if self._listening:
                self._try_to_hear(packet, form)
            else:
                self._count(packet, form)
            self._previous, self._skipped, self._pausing = packet, 0, False
            if self._batch_s >= BATCH_S - 1e-6:
                self._deliver()

    def _count(self, packet: RtpPacket, form: Format | None) -> None:
        self._lost += self._skipped
        if form and self._previous:
            self._batch_s += min(max(_ticks(self._previous, packet), 0) / form.clock, LONGEST_FILL_S)

    def _try_to_hear(self, packet: RtpPacket, form: Format | None) -> None:
        try:
            self._hear(packet, form)
        except InputError as error:
            self._complaint = str(error)
            self._undecodable += 1
            self._meter.lost += 1
            if self._decoder and self._packet_s:
                self._add(self._decoder.conceal(round(self._packet_s * self._decoder.rate)), self._decoder)
            if self._undecodable == UNDECODABLE_PACKETS:
                self.abandon("codec", detail=self._complaint)
        except Exception as error:  # It costs this leg, and no other.
            log.exception("a decoder failed")
            self.abandon("error", detail=repr(error))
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
            self._form, self._decoder, self._meter = form, decoder, Meter()
            self._packet_s = self._span_s = 0.0
        decoder, repeated = self._decoder, 0
        if self._previous:
            self._fill(decoder, *self._gap(self._previous, packet, form))
            if isinstance(decoder, RedundantDecoder):
                repeated = self._repeated_frames(self._previous, packet, form)
        if self._interrupted or packet.marker:
            self._align()
        if isinstance(decoder, RedundantDecoder):
            pcm, speech_bits = decoder.decode_after(packet.payload, repeated)
        else:
            pcm, speech_bits = decoder.decode(packet.payload)
        self._span_s = repeated / PACKETS_PER_S + len(pcm) / decoder.rate
        if len(pcm):
            self._add(pcm, decoder)
            self._packet_s, self._describing_silence = len(pcm) / decoder.rate, not speech_bits
        if speech_bits:
            self._meter.speech_bits += speech_bits
            self._meter.speech_samples += len(pcm)

    def _repeated_frames(self, previous: RtpPacket, packet: RtpPacket, form: Format) -> int:
        """How many of the packet's frames lie before the end of the audio so far (RFC 4867, 4.1)."""
        ticks = _ticks(previous, packet)
        if not ticks and len(packet.payload) == len(previous.payload) and packet.payload != previous.payload:
            return 0  # The sender's clock stands still.
        frames, rest = divmod(round(self._span_s * form.clock) - ticks, form.clock // PACKETS_PER_S)
        return frames if 0 < frames <= MOST_REPEATED_FRAMES and not rest else 0

    def _gap(self, previous: RtpPacket, packet: RtpPacket, form: Format) -> tuple[float, float]:
        """The seconds of loss, and of intended silence, between two audio packets."""
        ticks = _ticks(previous, packet)
        if form.name in BYTES_PER_TICK and not self._skipped:
            self._look_for_srtp(len(previous.payload) - round(ticks * BYTES_PER_TICK[form.name]), ticks)
        gap_s = ticks / form.clock - self._span_s
        if self._skipped and self._span_s > self._packet_s:
            # Redundant frames stand in for the first of the lost packets.
            covered = min(self._skipped, round(self._span_s / self._packet_s) - 1)
            self._lost, self._skipped = self._lost + covered, self._skipped - covered
        if not 0 < self._packet_s / 4 < gap_s < LONGEST_DROPOUT_S:
            self._interrupted |= abs(gap_s) > LONGEST_FILL_S
            return 0.0, 0.0
        room = max(1, round(gap_s / self._packet_s))
        # Numbers that jump much further than the timestamps have restarted. DTMF explains a few extra.
        lost = min(self._skipped, room) if self._skipped <= 2 * room + 3 else 0
        self._lost += lost
        self._meter.lost += lost
        lost_s = min(lost * self._packet_s, gap_s)
        pause_s = gap_s - lost_s
        self._interrupted |= pause_s > self._packet_s / 4 or lost_s > LONGEST_FILL_S
        # A sender whose clock is off by a factor must not have silence put between all its packets.
        announced = (packet.marker and not previous.marker) or self._pausing or self._describing_silence
        if not announced and pause_s < 6 * self._packet_s:
            pause_s = 0.0
        return min(lost_s, LONGEST_FILL_S), min(pause_s, LONGEST_FILL_S)

    def _look_for_srtp(self, surplus_bytes: int, ticks: int) -> None:
        """Where no SDP tells of SRTP, its authentication tag does: each payload outlasts its timestamps."""
        if surplus_bytes in _SRTP_TRAILER_BYTES and ticks > 0:
            self._trailers = self._trailers + 1 if surplus_bytes == self._trailer else 1
            self._trailer = surplus_bytes
            if self._trailers == _SRTP_EVIDENCE_PACKETS:
                self.abandon("encrypted")
        else:
            self._trailers = 0

    def _fill(self, decoder: Decoder, lost_s: float, pause_s: float) -> None:
        if samples := round(lost_s * decoder.rate):
            self._add(decoder.conceal(samples), decoder)
        if samples := round(pause_s * decoder.rate):
            silence = decoder.conceal(samples) if self._describing_silence else np.zeros(samples, np.int16)
            self._add(silence, decoder)

    def _align(self) -> None:
        """Tell the leg the time, if the audio so far no longer adds up to it."""
        self._interrupted = False
        clock_s = self._clock_s
        if clock_s is not None and abs(clock_s - self._batch_clock_s - self._batch_s) > CLOCK_TOLERANCE_S:
            self._deliver()
            self._batch_clock_s = clock_s
            self._leg.align(clock_s)

    def _add(self, pcm: Pcm, decoder: Decoder) -> None:
        self._pieces.append(pcm)
        self._batch_s += len(pcm) / decoder.rate

    def _deliver(self) -> None:
        pieces, seconds = self._pieces, self._batch_s
        self._pieces, self._batch_s = [], 0.0
        self._batch_clock_s += seconds
        if pieces and self._form and self._decoder:
            pcm, rate = pieces[0] if len(pieces) == 1 else np.concatenate(pieces), self._decoder.rate
            self._leg.feed(Audio(to_samples(pcm), rate, self._meter.read(self._form.name, rate)))
            seconds -= len(pcm) / rate
        if seconds > 1e-6:
            self._leg.skip(seconds)
        self._listening = self._listening and self._leg.listening


def _ticks(earlier: RtpPacket, later: RtpPacket) -> int:
    """Negative if the timestamp went back."""
    return (later.timestamp - earlier.timestamp + (1 << 31) & 0xFFFFFFFF) - (1 << 31)
