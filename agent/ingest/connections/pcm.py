"""Little-endian 16-bit PCM from a peer, which is not always what the peer says it is."""

import numpy as np
from numpy.typing import NDArray

from agent.errors import InputError
from agent.media.audio import Channel, Samples
from agent.media.codecs.base import Pcm, to_samples

CHANNEL = Channel("L16")
BLOCK_S = 0.1
LOUD = 0.2
"""An RMS of −14 dBFS. Speech seldom holds it, while coded audio that is read as PCM is well above it."""
AUDIBLE = 0.002
FEWEST_SAMPLES = 100
PROOF_S = 1.0
FIRST_DOUBT_S, LATER_DOUBT_S = 0.75, 5.0
"""How much more bad audio than good ends a leg, before and after `PROOF_S` of audible PCM."""


def is_linear(pcm: Pcm) -> bool:
    """False for µ-law, A-law and other coded bytes, for floats, and for PCM in the wrong byte order.

    It is meant for loud audio. In PCM the low bytes are evenly spread and the high ones are not. In a code of
    bytes the two are spread alike, and audio in the wrong order is smoother when read the other way round.
    """
    unclipped = _unclipped(pcm)
    if len(unclipped) < FEWEST_SAMPLES:
        return True
    low, high = (
        np.bincount(part & 15, minlength=16) / len(part) for part in (unclipped >> 4, unclipped >> 12)
    )
    smoothness, other_way = _smoothness(pcm), _smoothness(pcm.byteswap())
    uneven = _distance(low, 1 / 16) > 0.14
    alike = _distance(low, high) < 0.15 and abs(other_way - smoothness) < 0.15
    swapped = other_way > max(smoothness, 0.2) + 0.5
    random = alike and abs(smoothness) < 0.12 and _distance(high, 1 / 16) < 0.1
    floats = np.mean(pcm[1::2] >> 8 & 0x70 == 0x30) > 0.9 > 2 * np.mean(pcm[::2] >> 8 & 0x70 == 0x30)
    return not ((uneven and (alike or swapped)) or random or floats)


def is_big_endian(pcm: Pcm) -> bool:
    """Whether it is far quieter the other way round, and has both signs then, as 8-bit audio has not."""
    if len(pcm := _unclipped(pcm)) < FEWEST_SAMPLES:
        return False
    other_way = pcm.byteswap()
    return bool(np.mean(other_way < 0) > 0.1 and other_way.std() < pcm.std() / 3)


def _unclipped(pcm: Pcm) -> Pcm:
    """Clipping crowds the samples at two values, whose bytes say nothing."""
    lowest, highest = pcm.min(), pcm.max()
    inner: Pcm = pcm[(pcm > lowest) & (pcm < highest)]
    return inner if lowest < -30_000 and highest > 30_000 else pcm


def _distance(shares: NDArray[np.float64], others: NDArray[np.float64] | float) -> float:
    return float(np.abs(shares - others).sum() / 2)


def _smoothness(pcm: Pcm) -> float:
    """The correlation of each sample with the next."""
    samples = to_samples(pcm)
    return float(samples[1:] @ samples[:-1]) / max(float(samples @ samples), 1e-9)


class PcmCheck:
    """Silences each block of one leg that does not look like PCM, so that it is never scored."""

    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._proven_s = self._doubt_s = 0.0

    def checked(self, pcm: Pcm) -> Samples:
        """Raises InputError once too many blocks have failed."""
        samples = to_samples(pcm)
        size = -(-len(pcm) // max(1, int(len(pcm) / self._rate / BLOCK_S)))
        for start in range(0, len(pcm), size):
            block = samples[start : start + size]
            power, seconds = float(block.dot(block)) / len(block), len(block) / self._rate
            if power < AUDIBLE**2:
                continue
            if self._passes(pcm[start : start + size], power > LOUD**2):
                self._proven_s += seconds
                self._doubt_s = max(0.0, self._doubt_s - seconds)
                continue
            block[:] = 0
            self._doubt_s += seconds
            if self._doubt_s > (FIRST_DOUBT_S if self._proven_s < PROOF_S else LATER_DOUBT_S):
                raise InputError("the audio is not 16-bit little-endian PCM: send slin, or state its format")
        return samples

    def _passes(self, pcm: Pcm, loud: bool) -> bool:
        if (loud or self._proven_s < PROOF_S) and is_big_endian(pcm):
            return False
        return not loud or is_linear(pcm)
