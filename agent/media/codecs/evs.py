"""EVS (payloads as in 3GPP TS 26.445 annex A), through a library that the operator builds.

It is the floating-point reference code of TS 26.443 with rtpengine's patch. Frames of the AMR-WB IO mode are
AMR-WB's own, and go to that decoder.
"""

import ctypes
from typing import NamedTuple

import numpy as np

from agent.errors import InputError
from agent.media.codecs import amr
from agent.media.codecs.base import (
    PACKETS_PER_S,
    Decoded,
    Library,
    Pcm,
    RedundantDecoder,
    State,
    addresses,
    frames_of,
    to_pcm,
)

RATE = 16000
FRAME = RATE // PACKETS_PER_S
SPEECH_BITS = (56, 144, 160, 192, 264, 328, 488, 640, 960, 1280, 1920, 2560)
BITRATES_BPS = tuple(bits * PACKETS_PER_S for bits in SPEECH_BITS[1:])

_SID = 12
_BITS = {
    False: dict(enumerate(SPEECH_BITS)) | {_SID: 48, 14: 0, amr.NO_DATA: 0},
    True: dict(enumerate(amr.WIDE.speech_bits)) | amr.WIDE.other_bits,
}
"""A frame's size, by whether it is AMR-WB's and by its type."""
_COMPACT = {bits // 8: (False, kind) for kind, bits in _BITS[False].items() if bits}
_COMPACT |= {-(-(bits + 3) // 8): (True, kind) for kind, bits in enumerate(amr.WIDE.speech_bits)}
"""The payload sizes that mean one frame with no header."""
_SECOND_CORE_BPS = (9600, 16400, 24400, 48000, 96000, 128000)
_WIDEBAND = 1
_OUTPUT_ROOM = 3 * 960  # The decoder uses its output as workspace, whatever the rate.

_evs = Library(
    "lib3gpp-evs.so",
    "it as docs/codecs.md describes",
    decoder_size="l",
    decoder_set_Fs="vpl",
    init_decoder="vp",
    destroy_decoder="vp",
    read_indices_from_djb="vppiiiiii",
    evs_dec="vppi",
    decoder_inc_ini_frame="vp",
    encoder_size="l",
    encoder_ind_list_size="l",
    encoder_set_opts="vplp",
    encoder_set_brate="vpliii",
    init_encoder="vp",
    destroy_encoder="vp",
    evs_enc="vppi",
    indices_to_serial="vppp",
    reset_indices_enc="vp",
)


class EvsFrame(NamedTuple):
    is_amr: bool
    kind: int
    data: bytes
    """Empty if it is missing or damaged."""


def unpack(payload: bytes, *, header_full: bool) -> list[EvsFrame]:
    if not header_full and len(payload) in _COMPACT and not (len(payload) == 7 and payload[0] & 0x80):
        is_amr, kind = _COMPACT[len(payload)]
        return [EvsFrame(is_amr, kind, _uncompacted(payload, _BITS[True][kind]) if is_amr else payload)]
    contents = payload[1:] if payload[:1] >= b"\x80" else payload  # After the mode request, if there is one.
    count = next((n for n, entry in enumerate(contents[: amr.MOST_FRAMES], 1) if not entry & 0x40), None)
    if count is None:
        raise InputError("an EVS payload's table of contents has no end")
    frames, start = [], count
    for entry in contents[:count]:
        is_amr, flag, kind = bool(entry & 0x20), bool(entry & 0x10), entry & 15
        if entry & 0x80 or kind not in _BITS[is_amr]:
            raise InputError("an EVS payload has a reserved frame type")
        end = start - -_BITS[is_amr][kind] // 8
        frames.append(EvsFrame(is_amr, kind, contents[start:end] if flag or not is_amr else b""))
        start = end
    if start > len(contents) or any(contents[start:]):
        raise InputError("an EVS payload is not as long as its table of contents says")
    return frames


def _uncompacted(payload: bytes, bits: int) -> bytes:
    """A compact AMR-WB frame follows three bits of mode request, and has its first bit last."""
    rotated = int.from_bytes(payload, "big") >> 8 * len(payload) - 3 - bits & (1 << bits) - 1
    return (((rotated & 1) << bits - 1 | rotated >> 1) << -bits % 8).to_bytes(-(-bits // 8), "big")


class EvsDecoder(RedundantDecoder):
    rate = RATE

    def __init__(self, *, header_full: bool) -> None:
        self._header_full = header_full
        memory = ctypes.create_string_buffer(_evs.decoder_size())
        _evs.decoder_set_Fs(memory, RATE)
        _evs.init_decoder(memory)
        self._state = State(ctypes.addressof(memory), lambda _: _evs.destroy_decoder(memory))
        self._output = np.zeros(_OUTPUT_ROOM, np.float32)
        self._amr = amr.AmrDecoder(amr.WIDE, octet_aligned=True)
        self._in_amr_mode = True  # Only that decoder can conceal before it has had a frame.

    def decode_after(self, payload: bytes, repeated: int) -> Decoded:
        frames = unpack(payload, header_full=self._header_full)[repeated:]
        speech = [
            frame for frame in frames if frame.kind < (len(amr.WIDE.speech_bits) if frame.is_amr else _SID)
        ]
        speech_bits = sum(_BITS[frame.is_amr][frame.kind] for frame in speech)
        return Decoded(np.array([self._synthesise(frame) for frame in frames], np.int16).ravel(), speech_bits)

    def conceal(self, samples: int) -> Pcm:
        missing = EvsFrame(False, amr.NO_DATA, b"")
        return np.array([self._synthesise(missing) for _ in range(0, samples, FRAME)], np.int16).ravel()

    def _synthesise(self, frame: EvsFrame) -> Pcm:
        if frame.data:
            self._in_amr_mode = frame.is_amr
        if self._in_amr_mode:
            return self._amr.synthesise([amr.stored(frame.kind if frame.data else amr.NO_DATA, frame.data)])
        _evs.read_indices_from_djb(
            self._state, frame.data, 8 * len(frame.data), False, frame.kind, True, 0, 0
        )
        _evs.evs_dec(self._state, self._output.ctypes.data, 0)
        _evs.decoder_inc_ini_frame(self._state)
        return to_pcm(np.nan_to_num(self._output[:FRAME]) / np.float32(32768))


def encode(pcm: Pcm, bitrate_bps: int) -> list[bytes]:
    """Compact wideband payloads."""
    state = ctypes.create_string_buffer(_evs.encoder_size())
    indices = ctypes.create_string_buffer(_evs.encoder_ind_list_size())
    _evs.encoder_set_brate(state, bitrate_bps, _WIDEBAND, 2 if bitrate_bps in _SECOND_CORE_BPS else 1, False)
    _evs.encoder_set_opts(state, RATE, indices)
    _evs.init_encoder(state)
    frames, payloads = frames_of(pcm, FRAME), []
    coded, bits = ctypes.create_string_buffer(2 * SPEECH_BITS[-1] // 8), ctypes.c_int16()
    for address in addresses(frames):
        _evs.evs_enc(state, address, FRAME)
        _evs.indices_to_serial(state, coded, ctypes.byref(bits))
        _evs.reset_indices_enc(state)
        payloads.append(coded.raw[: bits.value // 8])
    _evs.destroy_encoder(state)
    return payloads
