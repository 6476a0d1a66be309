"""iLBC in 20 and 30 ms frames (RFC 3952), through FFmpeg's libavcodec: Debian has no libilbc."""

import ctypes
from collections.abc import Callable

from agent.errors import InputError
from agent.media.codecs.base import CodecError, Decoded, Decoder, Library, Pcm, State, addresses, blank, split

RATE = 8000
FRAME_OF_BYTES = {38: 160, 50: 240}
PACKET_DATA_OFFSET = 24  # AVPacket begins with buf, pts, dts and data in all the versions below.

_av = Library(
    " ".join(f"libavcodec.so.{version}" for version in (59, 58, 60, 61, 62)),
    "ffmpeg",
    avcodec_find_decoder_by_name="pp",
    avcodec_alloc_context3="pp",
    avcodec_free_context="vp",
    avcodec_open2="ippp",
    avcodec_send_packet="ipp",
    avcodec_receive_frame="ipp",
    av_opt_set_int="ippli",
    av_packet_alloc="p",
    av_packet_free="vp",
    av_packet_unref="vp",
    av_new_packet="ipi",
    av_frame_alloc="p",
    av_frame_free="vp",
)


def _owned(pointer: int, free: Callable[[object], None]) -> State:
    return State(pointer, lambda address: free(ctypes.byref(ctypes.c_void_p(address))))


class IlbcDecoder(Decoder):
    """The frame length is read from each payload's size, because peers often disregard the agreed mode."""

    rate = RATE

    def __init__(self) -> None:
        packet, frame = _av.av_packet_alloc(), _av.av_frame_alloc()
        self._packet, self._frame = _owned(packet, _av.av_packet_free), _owned(frame, _av.av_frame_free)
        self._packet_data = ctypes.c_void_p.from_address(packet + PACKET_DATA_OFFSET)
        self._frame_data = ctypes.c_void_p.from_address(frame)
        self._open(50)

    def decode(self, payload: bytes) -> Decoded:
        if len(payload) % self._size:
            sizes = [size for size in FRAME_OF_BYTES if len(payload) % size == 0]
            if not sizes:
                raise InputError(f"an iLBC payload of {len(payload)} bytes holds part of a frame")
            self._open(sizes[0])
        return Decoded(self._synthesise(split(payload, self._size)), 8 * len(payload))

    def conceal(self, samples: int) -> Pcm:
        empty = bytes(self._size - 1) + b"\1"  # The last bit marks a frame as lost.
        return self._synthesise([empty] * -(-samples // FRAME_OF_BYTES[self._size]))

    def _open(self, size: int) -> None:
        codec = _av.avcodec_find_decoder_by_name(b"ilbc")
        self._size, self._context = size, _owned(_av.avcodec_alloc_context3(codec), _av.avcodec_free_context)
        _av.av_opt_set_int(self._context, b"b", 8 * size * RATE // FRAME_OF_BYTES[size], 0)
        if not codec or _av.avcodec_open2(self._context, codec, None):
            raise CodecError("this libavcodec cannot decode iLBC: install ffmpeg")

    def _synthesise(self, frames: list[bytes]) -> Pcm:
        samples = FRAME_OF_BYTES[self._size]
        pcm = blank(len(frames) * samples, samples)
        for frame, address in zip(frames, addresses(pcm), strict=True):
            if _av.av_new_packet(self._packet, len(frame)):
                raise MemoryError
            ctypes.memmove(self._packet_data, frame, len(frame))
            failed = _av.avcodec_send_packet(self._context, self._packet)
            _av.av_packet_unref(self._packet)
            if failed or _av.avcodec_receive_frame(self._context, self._frame):
                raise InputError("a payload is not valid iLBC")
            ctypes.memmove(address, self._frame_data, 2 * samples)
        return pcm.ravel()
