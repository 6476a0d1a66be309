"""Decodes the audio tracks of one section of a recording, with FFmpeg."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any

import av
import numpy as np
from av.audio.stream import AudioStream
from av.container import InputContainer

from agent.errors import InputError
from agent.ingest.recordings.formats import CONTAINERS, HEADERLESS, codec_name
from agent.ingest.recordings.sections import Section, has_stale_length, zeroed_bytes
from agent.media.audio import Channel, Samples
from agent.media.codecs import amr

MOST_CHANNELS = 32
LOWEST_RATE = 6000
HIGHEST_RATE = 384_000
WAV_PACKET_BYTES = 1 << 15
GSM_SIGNATURE = 0xD
TOLERATED_DAMAGE_S = 0.5
"""A joint, a tag or a cut-off end spoils a packet or two. More than this is an error."""
LONGEST_PACKET_S = 1.0
HEADER_BYTES = 1 << 15

_TRUSTING = ("aiff", "caf", "w64")
"""The demuxers that stop at the length which the header states, and cannot be told not to."""
_SKIPPING = ("mp3", "flac", "ogg")
"""The demuxers that pass over a hole in the file, and say nothing."""
_BITS_PER_SAMPLE = {"L16": 16, "L8": 8, "PCMU": 8, "PCMA": 8}
_AMR_BANDS = {"AMR": amr.NARROW, "AMR-WB": amr.WIDE}


@dataclass(frozen=True)
class Track:
    section: Section
    suffix: str
    number: int
    rate: int
    channels: int
    seconds: float
    channel: Channel

    def decode(self, rate: int) -> Iterator[Samples]:
        """Pieces of any length, with a column for each channel. Damage raises InputError at the end."""
        with _open(self.section, self.suffix) as container:
            frames = self._frames(container, container.streams.audio[self.number])
            for _, alike in groupby(frames, lambda frame: (frame.rate, frame.layout.name, frame.format.name)):
                resampler = av.AudioResampler("flt", rate=rate, frame_size=rate)
                for frame in chain(alike, [None]):
                    for piece in resampler.resample(frame):
                        yield piece.to_ndarray().reshape(piece.samples, -1).astype(np.float32, copy=False)

    def _frames(self, container: InputContainer, stream: AudioStream) -> Iterator[av.AudioFrame]:
        """Silence stands in for a packet that cannot be decoded, so that later audio keeps its place."""
        damaged_s, unread_bytes = 0.0, self.section.size
        first = last = 0
        for packet in container.demux(stream):
            unread_bytes -= packet.size
            first, last = first or packet.pos or 0, packet.pos or last
            try:
                frames = stream.decode(packet)
            except av.FFmpegError:
                seconds = min(_seconds(packet), LONGEST_PACKET_S)
                if not _is_amr_silence(packet, self.channel.codec):  # FFmpeg has no comfort noise for AMR.
                    damaged_s += seconds or packet.size * self.seconds / self.section.size
                frames = self._silence(seconds)
            for frame in frames:
                _check_shape(frame.rate, len(frame.layout.channels))
                frame.pts = None
                yield frame
        if container.format.name in _SKIPPING:
            damaged_s += zeroed_bytes(self.section, first, last) * self.seconds / self.section.size
        if damaged_s > TOLERATED_DAMAGE_S:
            raise InputError(f"the recording is damaged: {damaged_s:.1f} s of it cannot be decoded")
        if container.format.name in _TRUSTING and len(container.streams) == 1 and unread_bytes > HEADER_BYTES:
            raise InputError("the file holds more audio than its header states: convert it to WAV")

    def _silence(self, seconds: float) -> list[av.AudioFrame]:
        if not (samples := round(seconds * self.rate)):
            return []
        frame = av.AudioFrame.from_ndarray(np.zeros((1, samples), np.float32), "fltp", "mono")
        frame.rate = self.rate
        return [frame]


def tracks(section: Section, suffix: str) -> list[Track]:
    """Length and bitrate are counted from the packets, because headers often lack them or have them wrong."""
    with _open(section, suffix) as container:
        if not (streams := container.streams.audio):
            raise InputError("the file holds no audio")
        meters = {stream.index: _PacketTally(stream) for stream in streams}
        with suppress(av.FFmpegError):  # Decoding reports it, after the audio that comes before it.
            for packet in container.demux(*streams):
                meters[packet.stream.index].add(packet)
        return [
            Track(section, suffix, number, meter.rate, meter.channels, meter.seconds, meter.channel)
            for number, meter in enumerate(meters.values())
        ]


class _PacketTally:
    def __init__(self, stream: AudioStream) -> None:
        if not (context := stream.codec_context):
            raise InputError("the recording's codec is not one that FFmpeg decodes")
        self._codec = codec_name(context.name)
        self.rate, self.channels = context.sample_rate, context.channels
        _check_shape(self.rate, self.channels)
        self.seconds = self._coded_s = self._bits = 0.0

    def add(self, packet: "av.Packet[Any]") -> None:
        seconds = _seconds(packet)
        self.seconds += seconds
        if not _is_amr_silence(packet, self._codec):
            band = _AMR_BANDS.get(self._codec)
            self._bits += band.speech_bits[_amr_mode(packet)] if band else 8 * packet.size
            self._coded_s += seconds

    @property
    def channel(self) -> Channel:
        """The bitrate is that of one channel."""
        if self._codec in _BITS_PER_SAMPLE:
            return Channel(self._codec, _BITS_PER_SAMPLE[self._codec] * self.rate)
        bitrate_bps = round(self._bits / self._coded_s / self.channels, -1) if self._coded_s else None
        return Channel(self._codec, bitrate_bps)


@contextmanager
def _open(section: Section, suffix: str) -> Iterator[InputContainer]:
    options = {"protocol_whitelist": "none", "format_whitelist": CONTAINERS}
    demuxer = None
    if suffix in HEADERLESS and not section.signature:
        demuxer, rate = HEADERLESS[suffix]
        if demuxer == "gsm" and section.at(0, 1)[0] >> 4 != GSM_SIGNATURE:
            raise InputError("not a GSM recording: its first frame lacks the signature")
        options |= {"format_whitelist": demuxer, "sample_rate": str(rate)}
    elif section.at(0, 4) == b"RIFF":
        options |= {"ignore_length": str(int(has_stale_length(section))), "max_size": str(WAV_PACKET_BYTES)}
    try:
        container = av.open(
            section.again(), "r", demuxer, container_options=options, metadata_errors="ignore"
        )
    except av.FFmpegError:
        raise InputError("not a recording that can be read: its format is unknown or it is damaged") from None
    with container:
        try:
            yield container
        except av.FFmpegError as error:
            raise InputError(f"the recording is damaged: {error.strerror}") from None


def _check_shape(rate: int, channels: int) -> None:
    if not 0 < channels <= MOST_CHANNELS:
        raise InputError(f"{channels} channels are outside the limit of 1 to {MOST_CHANNELS}")
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise InputError(f"the sample rate of {rate} Hz is outside {LOWEST_RATE} to {HIGHEST_RATE} Hz")


def _seconds(packet: "av.Packet[Any]") -> float:
    base = packet.time_base
    return max(packet.duration or 0, 0) * base.numerator / base.denominator if base else 0.0


def _amr_mode(packet: "av.Packet[Any]") -> int:
    return bytes(packet)[0] >> 3 & 15 if packet.size else amr.NO_DATA


def _is_amr_silence(packet: "av.Packet[Any]", codec: str) -> bool:
    return codec in _AMR_BANDS and _amr_mode(packet) >= len(_AMR_BANDS[codec].speech_bits)
