"""The fixed band-pass filter bank that AASIST and RawNet2 begin with."""

import numpy as np
import torch
from torch import Tensor, nn

from agent.media.audio import NARROW_RATE, RATE
from scripts.networks import BAND_HZ
from scripts.networks.spectra import windows

POOL = 3
ROW = 27
"""Samples per row of the matrix product. Longer rows waste arithmetic; shorter ones waste copying."""


def mel_sinc_filters(count: int, taps: int, rate: int, top_hz: float) -> Tensor:
    """Hamming-windowed ideal band-passes whose edges are evenly spaced in mels."""
    top_mel = 2595 * np.log10(1 + top_hz / 700)
    edges = 700 * (10 ** (np.linspace(0, top_mel, count + 1) / 2595) - 1) * 2 / rate
    low_passes = edges[:, None] * np.sinc(edges[:, None] * (np.arange(taps) - taps // 2))
    return torch.tensor(np.diff(low_passes, axis=0) * np.hamming(taps), dtype=torch.float32)


class SincBank(nn.Module):
    """Filters, rectifies, and keeps the peak of every 3 samples and `band_pool` bands.

    The filtering is one product with a banded matrix, which is several times faster than a
    convolution with one input channel. A `narrow` bank spans only the telephone band. It takes 8 kHz audio,
    so all that follows it has half as many columns.
    """

    matrix: Tensor

    def __init__(self, count: int, taps: int, band_pool: int = 1, narrow: bool = False) -> None:
        super().__init__()
        self.taps = taps
        self.bands = count // band_pool
        rate, top_hz = (NARROW_RATE, BAND_HZ[1]) if narrow else (RATE, RATE / 2)
        self.span = -(-(taps - 1) // ROW) + 1
        self.overlap = (self.span - 1) * ROW
        filters = mel_sinc_filters(count, taps, rate, top_hz)[: self.bands * band_pool]
        banded = torch.zeros(self.span * ROW, ROW, len(filters))
        for shift in range(ROW):
            banded[shift : shift + taps, shift] = filters.T
        # Put the members of each pool first, so that the peak is taken across long runs.
        grouped = banded.view(-1, ROW // POOL, POOL, self.bands, band_pool).permute(0, 2, 4, 1, 3)
        self.register_buffer("matrix", grouped.flatten(1), persistent=False)

    def forward(self, audio: Tensor) -> Tensor:
        """[batch, n * ROW + overlap] samples to [batch, n * ROW / 3, bands] peaks."""
        batch = audio.shape[0]
        rows = windows(audio.reshape(batch, -1, ROW), self.span)
        with torch.autocast(audio.device.type, enabled=False):  # Quiet bands need more than 8 bits.
            filtered = (rows @ self.matrix).abs()
        peaks = filtered.view(batch, rows.shape[1], -1, ROW // POOL * self.bands).amax(2)
        return peaks.view(batch, -1, self.bands)

    def whole(self, audio: Tensor) -> Tensor:
        """The same for audio of any length: every pool that the filters fully cover."""
        columns = (audio.shape[1] - self.taps + 1) // POOL
        padded = nn.functional.pad(audio, (0, -audio.shape[1] % ROW + ROW))
        return self.forward(padded)[:, :columns]
