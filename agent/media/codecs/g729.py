"""G.729 with Annexes A and B, through bcg729. A payload is speech frames, then at most one silence frame."""

import ctypes

from agent.errors import InputError
from agent.media.codecs.base import Decoded, Decoder, Library, Pcm, State, addresses, blank, frames_of, split

RATE = 8000
FRAME = 80
SPEECH_BYTES = 10
SILENCE_BYTES = 2

_bcg = Library(
    "libbcg729.so.0",
    "libbcg729-0",
    initBcg729DecoderChannel="p",
    closeBcg729DecoderChannel="vp",
    bcg729Decoder="vppiiiip",
    initBcg729EncoderChannel="pi",
    closeBcg729EncoderChannel="vp",
    bcg729Encoder="vpppp",
)


class G729Decoder(Decoder):
    rate = RATE

    def __init__(self) -> None:
        self._state = State(_bcg.initBcg729DecoderChannel(), _bcg.closeBcg729DecoderChannel)

    def decode(self, payload: bytes) -> Decoded:
        rest = len(payload) % SPEECH_BYTES
        if rest not in (0, SILENCE_BYTES):
            raise InputError(f"a G.729 payload of {len(payload)} bytes holds part of a frame")
        frames = split(payload, SPEECH_BYTES)
        pcm = blank(len(frames) * FRAME, FRAME)
        for frame, address in zip(frames, addresses(pcm), strict=True):
            _bcg.bcg729Decoder(
                self._state, frame, len(frame), False, len(frame) == SILENCE_BYTES, False, address
            )
        return Decoded(pcm.ravel(), 8 * (len(payload) - rest))

    def conceal(self, samples: int) -> Pcm:
        pcm = blank(samples, FRAME)
        for address in addresses(pcm):
            _bcg.bcg729Decoder(self._state, None, 0, True, False, False, address)
        return pcm.ravel()


def encode(pcm: Pcm, *, dtx: bool = False) -> list[bytes]:
    """With `dtx`, a payload is empty where nothing would be sent."""
    state = State(_bcg.initBcg729EncoderChannel(dtx), _bcg.closeBcg729EncoderChannel)
    frames = frames_of(pcm, 2 * FRAME).reshape(-1, FRAME)
    buffer, size, coded = ctypes.create_string_buffer(SPEECH_BYTES), ctypes.c_uint8(), []
    for address in addresses(frames):
        _bcg.bcg729Encoder(state, address, buffer, ctypes.byref(size))
        coded.append(buffer.raw[: size.value])
    pairs = zip(coded[::2], coded[1::2], strict=True)
    return [first + second if len(first) == SPEECH_BYTES else second or first for first, second in pairs]
