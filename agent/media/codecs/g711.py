"""G.711 µ-law and A-law, by table."""

import numpy as np

from agent.media.codecs.base import PACKETS_PER_S, Pcm, frames_of, split
from agent.media.codecs.concealment import WaveformDecoder

RATE = 8000


class Law:
    """A companding law: the level of each code, and the code of each 16-bit sample."""

    def __init__(self, levels: Pcm, steps: Pcm) -> None:
        """Codes from 128 up are positive, and each stands for the `steps` samples around its level."""
        self._levels = levels
        rising = 128 + np.argsort(levels[128:])
        lower_edges = levels[rising] - steps[rising] // 2
        positive = rising[np.searchsorted(lower_edges, np.arange(32768), side="right") - 1]
        self._codes = np.concatenate([positive, positive[::-1] - 128]).astype(np.uint8)

    def expand(self, codes: bytes) -> Pcm:
        return self._levels.take(np.frombuffer(codes, np.uint8))

    def compress(self, pcm: Pcm) -> bytes:
        return self._codes.take(pcm.view(np.uint16)).tobytes()

    def encode(self, pcm: Pcm) -> list[bytes]:
        size = RATE // PACKETS_PER_S
        return split(self.compress(frames_of(pcm, size)), size)


def _mu_law() -> Law:
    bits = ~np.arange(256, dtype=np.int16)
    step = 8 << (bits >> 4 & 7)
    level = ((bits & 15) + 16) * step + step // 2 - 132
    return Law(np.where(bits & 128, -level, level).astype(np.int16), step)


def _a_law() -> Law:
    bits = np.arange(256, dtype=np.int16) ^ 0x55
    segment = bits >> 4 & 7
    step = 8 << np.maximum(segment, 1)
    level = ((bits & 15) + 16 * (segment > 0)) * step + step // 2
    return Law(np.where(bits & 128, level, -level).astype(np.int16), step)


MU_LAW = _mu_law()
A_LAW = _a_law()


class G711Decoder(WaveformDecoder):
    def __init__(self, law: Law) -> None:
        super().__init__(RATE)
        self._law = law

    def _expand(self, payload: bytes) -> Pcm:
        return self._law.expand(payload)
