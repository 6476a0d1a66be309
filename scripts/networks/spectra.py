"""Spectrograms as matrix products, which export to any ONNX runtime."""

import numpy as np
import torch
from torch import Tensor, nn

from agent.media.audio import RATE


def windows(rows: Tensor, span: int) -> Tensor:
    """[batch, n, size] to [batch, n - span + 1, span * size]: each row with those that follow it."""
    return torch.cat([rows[:, first : first - span + 1 or None] for first in range(span)], dim=2)


class MelPower(nn.Module):
    """[batch, n * 160 + 320] samples to [batch, n, bands]: the power in 25 ms, every 10 ms."""

    basis: Tensor
    bands: Tensor

    def __init__(self, taper: Tensor, bands: Tensor) -> None:
        super().__init__()
        bins = int(bands.sum(1).nonzero().max()) + 1
        angles = 2 * torch.pi * torch.outer(torch.arange(400), torch.arange(bins)).double() / 400
        basis = torch.cat([angles.cos(), angles.sin()], dim=1).float() * taper[:, None]
        self.register_buffer("basis", nn.functional.pad(basis, (0, 0, 0, 80)), persistent=False)
        self.register_buffer("bands", bands[:bins].repeat(2, 1), persistent=False)

    def forward(self, audio: Tensor) -> Tensor:
        with torch.autocast(audio.device.type, enabled=False):
            parts = windows(audio.reshape(audio.shape[0], -1, 160), 3) @ self.basis
            return (parts * parts) @ self.bands


BIN_HZ = np.linspace(0, RATE / 2, 201)[:, None]


def slaney_bands(count: int) -> Tensor:
    """Triangles of equal area on Slaney's mel scale, as Resemblyzer was trained with."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / step, count + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(step * (mels - 15)))
    rising, falling = (BIN_HZ - edges[:-2]) / np.diff(edges)[:-1], (edges[2:] - BIN_HZ) / np.diff(edges)[1:]
    return torch.tensor(np.minimum(rising, falling).clip(0) * 2 / (edges[2:] - edges[:-2])).float()


def symmetric_bands(count: int, top_hz: float) -> Tensor:
    """Triangles of equal height, each as wide on both sides as the gap below it, as in SpeechBrain."""
    edges = 700 * ((1 + top_hz / 700) ** np.linspace(0, 1, count + 2) - 1)
    return torch.tensor((1 - np.abs(BIN_HZ - edges[1:-1]) / np.diff(edges)[:-1]).clip(0)).float()
