"""AMR and AMR-WB in both packings of RFC 4867, through opencore-amr and vo-amrwbenc."""

import ctypes
from dataclasses import dataclass

from agent.errors import InputError
from agent.media.codecs.base import (
    PACKETS_PER_S,
    Decoded,
    Library,
    Pcm,
    RedundantDecoder,
    State,
    addresses,
    blank,
    frames_of,
)

NO_DATA = 15
NO_MODE_REQUEST = b"\xf0"
MOST_FRAMES = 12  # 240 ms, the longest packet that 3GPP TS 26.114 allows.
LONGEST_FRAME_BYTES = 64

_nb = Library(
    "libopencore-amrnb.so.0",
    "libopencore-amrnb0",
    Decoder_Interface_init="p",
    Decoder_Interface_exit="vp",
    Decoder_Interface_Decode="vpppi",
    Encoder_Interface_init="pi",
    Encoder_Interface_exit="vp",
    Encoder_Interface_Encode="ipippi",
)
_wb = Library(
    "libopencore-amrwb.so.0", "libopencore-amrwb0", D_IF_init="p", D_IF_exit="vp", D_IF_decode="vpppi"
)
_wb_encoder = Library(
    "libvo-amrwbenc.so.0", "libvo-amrwbenc0", E_IF_init="p", E_IF_exit="vp", E_IF_encode="ipippi"
)


@dataclass(frozen=True)
class Band:
    rate: int
    speech_bits: tuple[int, ...]
    """A frame's size, by mode."""
    other_bits: dict[int, int]
    """The same for the frame types of silence and loss."""

    @property
    def frame(self) -> int:
        return self.rate // PACKETS_PER_S

    @property
    def bitrates_bps(self) -> tuple[int, ...]:
        return tuple(bits * PACKETS_PER_S for bits in self.speech_bits)


NARROW = Band(8000, (95, 103, 118, 134, 148, 159, 204, 244), {8: 39, NO_DATA: 0})
WIDE = Band(16000, (132, 177, 253, 285, 317, 365, 397, 461, 477), {9: 40, 14: 0, NO_DATA: 0})


class _Bits:
    def __init__(self, data: bytes, *, aligned: bool) -> None:
        self._value, self._aligned = int.from_bytes(data, "big"), aligned
        self.left = 8 * len(data)

    def field(self, size: int) -> int:
        if size > self.left:
            raise InputError("an AMR payload is shorter than its table of contents says")
        self.left -= size
        value = self._value >> self.left & (1 << size) - 1
        if self._aligned:
            self.left -= self.left % 8
        return value


def unpack(payload: bytes, band: Band, *, octet_aligned: bool, repeated: int = 0) -> tuple[list[bytes], int]:
    """The frames after the first `repeated`, in the format that the libraries read, and their speech bits."""
    bits = _Bits(payload, aligned=octet_aligned)
    bits.field(4)  # The mode request, meant for the other direction's encoder.
    contents = [bits.field(6)]
    while contents[-1] >> 5:
        if len(contents) == MOST_FRAMES:
            raise InputError(f"an AMR payload lists more than {MOST_FRAMES} frames")
        contents.append(bits.field(6))
    frames: list[bytes] = []
    speech_bits = 0
    for entry in contents:
        kind, intact = entry >> 1 & 15, entry & 1
        if kind < len(band.speech_bits):
            size = band.speech_bits[kind]
            speech_bits += size if len(frames) >= repeated else 0
        elif kind in band.other_bits:
            size = band.other_bits[kind]
        else:
            raise InputError(f"an AMR payload has the reserved frame type {kind}")
        body = (bits.field(size) << -size % 8).to_bytes(-(-size // 8), "big")
        frames.append(stored(kind if intact and size else NO_DATA, body))
    if bits.left >= 8:
        raise InputError("an AMR payload is longer than its table of contents says")
    return frames[repeated:], speech_bits


def stored(kind: int, body: bytes = b"") -> bytes:
    return bytes([kind << 3 | 4]) + body.ljust(LONGEST_FRAME_BYTES, b"\0")


class AmrDecoder(RedundantDecoder):
    def __init__(self, band: Band, *, octet_aligned: bool) -> None:
        self.rate, self._band, self._octet_aligned = band.rate, band, octet_aligned
        if band is WIDE:
            self._state, self._decode = State(_wb.D_IF_init(), _wb.D_IF_exit), _wb.D_IF_decode
        else:
            self._state = State(_nb.Decoder_Interface_init(), _nb.Decoder_Interface_exit)
            self._decode = _nb.Decoder_Interface_Decode

    def decode_after(self, payload: bytes, repeated: int) -> Decoded:
        frames, speech_bits = unpack(
            payload, self._band, octet_aligned=self._octet_aligned, repeated=repeated
        )
        return Decoded(self.synthesise(frames), speech_bits)

    def conceal(self, samples: int) -> Pcm:
        return self.synthesise([stored(NO_DATA)] * -(-samples // self._band.frame))

    def synthesise(self, frames: list[bytes]) -> Pcm:
        pcm = blank(len(frames) * self._band.frame, self._band.frame)
        for frame, address in zip(frames, addresses(pcm), strict=True):
            self._decode(self._state, frame, address, 0)
        return pcm.ravel()


def encode(pcm: Pcm, band: Band, bitrate_bps: int, *, dtx: bool = False) -> list[bytes]:
    """Octet-aligned payloads, of one frame each."""
    if band is WIDE:
        state, encode_frame = State(_wb_encoder.E_IF_init(), _wb_encoder.E_IF_exit), _wb_encoder.E_IF_encode
    else:
        state = State(_nb.Encoder_Interface_init(dtx), _nb.Encoder_Interface_exit)
        encode_frame = _nb.Encoder_Interface_Encode
    mode = band.bitrates_bps.index(bitrate_bps)
    frames, coded, payloads = frames_of(pcm, band.frame), ctypes.create_string_buffer(LONGEST_FRAME_BYTES), []
    for address in addresses(frames):
        size = encode_frame(state, mode, address, coded, dtx and band is WIDE)
        payloads.append(NO_MODE_REQUEST + coded.raw[:size])
    return payloads
