"""GSM 06.10 full rate, through libgsm."""

import ctypes

from agent.errors import InputError
from agent.media.codecs.base import Library, Pcm, State, addresses, blank, frames_of, split
from agent.media.codecs.concealment import WaveformDecoder

RATE = 8000
FRAME = 160
FRAME_BYTES = 33

_gsm = Library(
    "libgsm.so.1", "libgsm1", gsm_create="p", gsm_destroy="vp", gsm_decode="ippp", gsm_encode="vppp"
)


class GsmDecoder(WaveformDecoder):
    def __init__(self) -> None:
        super().__init__(RATE)
        self._state = State(_gsm.gsm_create(), _gsm.gsm_destroy)

    def _expand(self, payload: bytes) -> Pcm:
        if len(payload) % FRAME_BYTES:
            raise InputError(f"a GSM payload of {len(payload)} bytes holds part of a frame")
        pcm = blank(len(payload) // FRAME_BYTES * FRAME, FRAME)
        for frame, address in zip(split(payload, FRAME_BYTES), addresses(pcm), strict=True):
            if _gsm.gsm_decode(self._state, frame, address):
                raise InputError("a frame lacks the GSM signature")
        return pcm.ravel()


def encode(pcm: Pcm) -> list[bytes]:
    state = State(_gsm.gsm_create(), _gsm.gsm_destroy)
    frames, coded, payloads = frames_of(pcm, FRAME), ctypes.create_string_buffer(FRAME_BYTES), []
    for address in addresses(frames):
        _gsm.gsm_encode(state, address, coded)
        payloads.append(coded.raw)
    return payloads
