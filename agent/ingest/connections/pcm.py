"""Little-endian 16-bit PCM from a peer, which is not always what the peer says it is."""

import numpy as np
from numpy.typing import NDArray

from agent.ingest.source import OpenLeg
from agent.media.audio import Audio, Channel
from agent.media.codecs.base import to_samples

CHANNEL = Channel("L16")
CHECK_BYTES = 3200
LOUD = 0.2 * 32768
"""An RMS of −14 dBFS. Speech seldom holds it, while coded audio that is read as PCM is well above it."""


def is_linear(block: bytes) -> bool:
    """False for µ-law, A-law and other coded bytes, and for PCM in the wrong byte order.

    In PCM the low and the high bytes are spread differently, and in a code of bytes they are alike. Audio in
    the wrong order is much smoother when it is read the other way round.
    """
    pcm = np.frombuffer(block, "<i2").astype(np.float64)
    if pcm @ pcm < len(pcm) * LOUD**2:
        return True
    low, high = (
        np.bincount(part >> 3, minlength=32) for part in np.frombuffer(block, np.uint8).reshape(-1, 2).T
    )
    clipped = (
        np.mean((pcm == pcm.min()) | (pcm == pcm.max())) > 0.1
    )  # Then both bytes may crowd at one value.
    alike = not clipped and np.abs(low - high).sum() / 2 < 0.15 * len(pcm)
    swapped = _smoothness(np.frombuffer(block, ">i2").astype(np.float64)) > max(_smoothness(pcm), 0.2) + 0.5
    return not (alike or swapped)


def _smoothness(pcm: NDArray[np.float64]) -> float:
    """The correlation of each sample with the next."""
    return float(pcm[1:] @ pcm[:-1]) / max(float(pcm @ pcm), 1)


class PcmFeed:
    """Passes one leg's PCM on, and abandons the leg if it turns out not to be PCM."""

    def __init__(self, leg: OpenLeg) -> None:
        self._leg = leg
        self._half_sample = b""
        self._unchecked = b""

    def feed(self, data: bytes, rate: int) -> None:
        data = self._half_sample + data
        whole = len(data) & ~1
        data, self._half_sample = data[:whole], data[whole:]
        if not data:
            return
        if self._leg.resting:
            self._leg.skip(whole / 2 / rate)
            return
        if not self._check(data):
            self._leg.abandon(
                "codec", detail="the audio is not 16-bit little-endian PCM: have the PBX send slin"
            )
        self._leg.feed(Audio(to_samples(np.frombuffer(data, "<i2")), rate, CHANNEL))

    def _check(self, data: bytes) -> bool:
        data = self._unchecked + data
        whole = len(data) - len(data) % CHECK_BYTES
        self._unchecked = data[whole:]
        return all(is_linear(data[start : start + CHECK_BYTES]) for start in range(0, whole, CHECK_BYTES))
