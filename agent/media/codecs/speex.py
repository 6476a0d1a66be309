"""Speex at 8, 16 and 32 kHz (RFC 5574), through libspeex."""

import ctypes

import numpy as np

from agent.errors import InputError
from agent.media.codecs.base import (
    PACKETS_PER_S,
    Decoded,
    Decoder,
    Library,
    Pcm,
    State,
    addresses,
    blank,
    frames_of,
)

RATES = (8000, 16000, 32000)
"""In the order of libspeex's modes."""
NARROW_BITRATES_BPS = (2150, 3950, 5950, 8000, 11000, 15000, 18200, 24600)
WIDE_BITRATES_BPS = (3950, 5750, 7750, 9800, 12800, 16800, 20600, 23800, 27800, 34200, 42200)

MOST_FRAMES = 12
LONGEST_FRAME_BYTES = 128
SILENCE_BYTES = 2
FRAME_HEADER_BITS = 5
END_OF_STREAM = -1
SET_BITRATE = 18

_speex = Library(
    "libspeex.so.1",
    "libspeex1",
    speex_lib_get_mode="pi",
    speex_bits_set_bit_buffer="vppi",
    speex_bits_init_buffer="vppi",
    speex_bits_remaining="ip",
    speex_bits_insert_terminator="vp",
    speex_bits_nbytes="ip",
    speex_decoder_init="pp",
    speex_decoder_destroy="vp",
    speex_decode_int="ippp",
    speex_encoder_init="pp",
    speex_encoder_destroy="vp",
    speex_encoder_ctl="ipip",
    speex_encode_int="ippp",
)
_SpeexBits = ctypes.c_void_p * 8  # Room for the struct, which only the library looks into.


def _mode(rate: int) -> int:
    return int(_speex.speex_lib_get_mode(RATES.index(rate)))


class SpeexDecoder(Decoder):
    def __init__(self, rate: int) -> None:
        self.rate, self._frame = rate, rate // PACKETS_PER_S
        self._state = State(_speex.speex_decoder_init(_mode(rate)), _speex.speex_decoder_destroy)
        self._bits = _SpeexBits()
        self._buffer = np.empty((MOST_FRAMES, self._frame), np.int16)
        self._addresses = addresses(self._buffer)

    def decode(self, payload: bytes) -> Decoded:
        _speex.speex_bits_set_bit_buffer(self._bits, payload, len(payload))
        frames = 0
        while frames < MOST_FRAMES and _speex.speex_bits_remaining(self._bits) >= FRAME_HEADER_BITS:
            status = _speex.speex_decode_int(self._state, self._bits, self._addresses[frames])
            if status == END_OF_STREAM:
                break
            if status or _speex.speex_bits_remaining(self._bits) < 0:
                raise InputError("a payload is not valid Speex")
            frames += 1
        return Decoded(
            self._buffer[:frames].flatten(), 8 * len(payload) if len(payload) > SILENCE_BYTES else 0
        )

    def conceal(self, samples: int) -> Pcm:
        pcm = blank(samples, self._frame)
        for address in addresses(pcm):
            _speex.speex_decode_int(self._state, None, address)
        return pcm.ravel()


def encode(pcm: Pcm, rate: int, bitrate_bps: int) -> list[bytes]:
    state = State(_speex.speex_encoder_init(_mode(rate)), _speex.speex_encoder_destroy)
    _speex.speex_encoder_ctl(state, SET_BITRATE, ctypes.byref(ctypes.c_int32(bitrate_bps)))
    frames, bits = frames_of(pcm, rate // PACKETS_PER_S), _SpeexBits()
    coded, payloads = ctypes.create_string_buffer(LONGEST_FRAME_BYTES), []
    for address in addresses(frames):
        _speex.speex_bits_init_buffer(bits, coded, len(coded))
        _speex.speex_encode_int(state, address, bits)
        _speex.speex_bits_insert_terminator(bits)
        payloads.append(coded.raw[: _speex.speex_bits_nbytes(bits)])
    return payloads
