"""Opus, through libopus, which decodes any stream straight to mono at the models' rate."""

import ctypes

import numpy as np

from agent.errors import InputError
from agent.media.audio import RATE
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

LONGEST_PACKET = RATE * 120 // 1000
SHORTEST_FRAME = RATE // 400
LONGEST_FRAME_BYTES = 1275
SILENCE_BYTES = 2  # What is left of a packet under discontinuous transmission.

APPLICATION_VOIP = 2048
SET_BITRATE = 4002
SET_COMPLEXITY = 4010

_opus = Library(
    "libopus.so.0",
    "libopus0",
    opus_decoder_create="piip",
    opus_decoder_destroy="vp",
    opus_decode="ippipii",
    opus_encoder_create="piiip",
    opus_encoder_destroy="vp",
    opus_encoder_ctl="ipi",
    opus_encode="ippipi",
)


class OpusDecoder(Decoder):
    rate = RATE

    def __init__(self) -> None:
        self._state = State(_opus.opus_decoder_create(RATE, 1, None), _opus.opus_decoder_destroy)
        self._buffer = np.empty(LONGEST_PACKET, np.int16)
        self._address = self._buffer.ctypes.data

    def decode(self, payload: bytes) -> Decoded:
        samples = _opus.opus_decode(self._state, payload, len(payload), self._address, LONGEST_PACKET, 0)
        if samples < 0 or not payload:
            raise InputError("a payload is not valid Opus")
        return Decoded(self._buffer[:samples].copy(), 8 * len(payload) if len(payload) > SILENCE_BYTES else 0)

    def conceal(self, samples: int) -> Pcm:
        pcm = blank(samples, SHORTEST_FRAME)
        _opus.opus_decode(self._state, None, 0, pcm.ctypes.data, pcm.size, 0)
        return pcm.ravel()


def encode(pcm: Pcm, bitrate_bps: int) -> list[bytes]:
    state = State(_opus.opus_encoder_create(RATE, 1, APPLICATION_VOIP, None), _opus.opus_encoder_destroy)
    _opus.opus_encoder_ctl(state, SET_BITRATE, bitrate_bps)
    _opus.opus_encoder_ctl(state, SET_COMPLEXITY, 5)  # As phones use.
    frames, coded = frames_of(pcm, RATE // PACKETS_PER_S), ctypes.create_string_buffer(LONGEST_FRAME_BYTES)
    return [
        ctypes.string_at(coded, _opus.opus_encode(state, address, frames.shape[1], coded, len(coded)))
        for address in addresses(frames)
    ]
