"""What every source yields: PCM, and the channel that it came through."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]
"""Mono audio, with full scale at ±1."""

RATE = 16_000
"""The sample rate of wideband speech, which the speaker model and published detectors take."""
NARROW_RATE = 8_000
"""The sample rate of telephone speech, which the default gate and detectors take."""


@dataclass(frozen=True, slots=True)
class Channel:
    """What is known about the path that some audio took."""

    codec: str
    """The SDP encoding name (PCMU, G722, opus, AMR-WB; L16 for plain PCM), or a file's own (MP3)."""
    bitrate_bps: float | None = None
    """Payload bits per second of transmitted speech, where the source can measure it."""
    loss: float = 0.0
    """The share of the last few seconds' packets that were lost and concealed."""


@dataclass(frozen=True, slots=True)
class Audio:
    """A piece of one leg, of any length, decoded but not yet resampled."""

    samples: Samples
    rate: int
    channel: Channel

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate
