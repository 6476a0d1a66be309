"""G.722 at 64 kbit/s, through spandsp."""

import ctypes

import numpy as np

from agent.media.codecs.base import PACKETS_PER_S, Library, Pcm, State, frames_of, split
from agent.media.codecs.concealment import WaveformDecoder

RATE = 16000
BITRATE_BPS = 64000
LOUD = 24576

_spandsp = Library(
    "libspandsp.so.2 libspandsp.so.3",
    "libspandsp2",
    g722_decode_init="ppii",
    g722_decode="ipppi",
    g722_decode_free="ip",
    g722_encode_init="ppii",
    g722_encode="ipppi",
    g722_encode_free="ip",
)


class G722Decoder(WaveformDecoder):
    def __init__(self) -> None:
        super().__init__(RATE)
        self._state = State(_spandsp.g722_decode_init(None, BITRATE_BPS, 0), _spandsp.g722_decode_free)

    def _expand(self, payload: bytes) -> Pcm:
        pcm = np.empty(2 * len(payload), np.int16)
        _spandsp.g722_decode(self._state, pcm.ctypes.data, payload, len(payload))
        if pcm.max(initial=0) > LOUD:
            pcm[:] = _saturate(pcm.tolist())
        return pcm


def _saturate(samples: list[int]) -> list[int]:
    """Clip where spandsp let a sample overflow to the opposite sign, which would be a full-scale click."""
    for index in range(1, len(samples)):
        if abs(samples[index] - samples[index - 1]) > 2 * LOUD:
            samples[index] = 32767 if samples[index - 1] > 0 else -32768
    return samples


def encode(pcm: Pcm) -> list[bytes]:
    state = State(_spandsp.g722_encode_init(None, BITRATE_BPS, 0), _spandsp.g722_encode_free)
    frames = frames_of(pcm, RATE // PACKETS_PER_S)
    codes = ctypes.create_string_buffer(frames.size // 2)
    _spandsp.g722_encode(state, codes, frames.ctypes.data, frames.size)
    return split(codes.raw, frames.shape[1] // 2)
