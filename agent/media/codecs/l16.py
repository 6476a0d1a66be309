"""L16: big-endian PCM (RFC 3551)."""

import numpy as np

from agent.errors import InputError
from agent.media.codecs.base import PACKETS_PER_S, Pcm, frames_of
from agent.media.codecs.concealment import WaveformDecoder


class L16Decoder(WaveformDecoder):
    def __init__(self, rate: int, channels: int) -> None:
        super().__init__(rate)
        self._channels = channels

    def _expand(self, payload: bytes) -> Pcm:
        if len(payload) % (2 * self._channels):
            raise InputError(f"an L16 payload of {len(payload)} bytes holds part of a sample")
        pcm: Pcm = np.frombuffer(payload, ">i2").reshape(-1, self._channels).mean(axis=1).astype(np.int16)
        return pcm


def encode(pcm: Pcm, rate: int) -> list[bytes]:
    return [frame.tobytes() for frame in frames_of(pcm, rate // PACKETS_PER_S).astype(">i2")]
