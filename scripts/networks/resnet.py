"""The first stage: the stem and three stages of ResNet-18, on spectrograms of half a second.

Blocks are independent, so each is encoded once. Besides the log-odds of spoof, each block's frame estimates
the damage that the line has done, which calibration needs.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d, pad, relu

from agent.media.frontend import LEVEL
from scripts.networks.base import Streaming
from scripts.networks.spectra import windows

PUBLISHED = "timm/resnet18.a1_in1k"
DAMAGE = ("noise", "room", "coding")
HOP, SPAN, COLUMNS = 64, 256, 59
BINS = torch.arange(4, 116)
"""125 to 3,600 Hz."""
TAPERS = (256, 128, 48)
PULSE_TAPER, PULSE_STEPS, PULSE_BINS = 24, 16, 8
FLOOR = (LEVEL * 10 ** (-46 / 20)) ** 2
"""Anything quieter than this is lost in a telephone codec's own noise."""


def fourier(taper: int, start: int, bins: Tensor) -> Tensor:
    """[SPAN, cosine or sine, bin], scaled so that white noise gives its own power in each bin."""
    window = torch.hann_window(taper + 1)[1:]
    window = pad(window / window.norm(), (start, SPAN - taper - start))
    angles = 2 * torch.pi * torch.outer(torch.arange(SPAN), bins).double() / SPAN
    return torch.stack([angles.cos(), angles.sin()], dim=1).float() * window[:, None, None]


class Spectrograms(nn.Module):
    """Four maps: the log power at three resolutions, and how sharp the glottal pulses are in each band."""

    basis: Tensor
    pulses: Tensor
    spread: Tensor

    def __init__(self) -> None:
        super().__init__()
        bases = [fourier(taper, (SPAN - taper) // 2, BINS) for taper in TAPERS]
        self.register_buffer("basis", torch.stack(bases, dim=2).flatten(1), persistent=False)
        centres = BINS.view(PULSE_BINS, -1).float().mean(1)
        bases = [fourier(PULSE_TAPER, 56 + 8 * step, centres) for step in range(PULSE_STEPS)]
        self.register_buffer("pulses", torch.stack(bases, dim=2).flatten(1), persistent=False)
        spread = torch.eye(PULSE_BINS).repeat_interleave(len(BINS) // PULSE_BINS, 1)
        self.register_buffer("spread", spread, persistent=False)

    def forward(self, blocks: Tensor) -> Tensor:
        """[batch, samples] to [batch, map, column, bin]."""
        rows = blocks[:, : (COLUMNS - 1) * HOP + SPAN].reshape(blocks.shape[0], -1, HOP)
        with torch.autocast(blocks.device.type, enabled=False):  # Quiet bands need more than 8 bits.
            frames = windows(rows, SPAN // HOP)

            def power(basis: Tensor, *shape: int) -> Tensor:
                parts = frames @ basis
                real, imaginary = (parts * parts).chunk(2, dim=2)
                return (real + imaginary + FLOOR).view(-1, COLUMNS, *shape)

            levels = power(self.basis, len(TAPERS), len(BINS)).log()
            levels = (levels - levels.mean((1, 2, 3), keepdim=True)) / 3
            steps = power(self.pulses, PULSE_STEPS, PULSE_BINS)
            sharpness = (steps.mean(2).log() - steps.log().mean(2)) @ self.spread * 2 - 1
            return torch.cat([levels, sharpness[:, :, None].clamp(max=5)], dim=2).transpose(1, 2)


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.extend(
                [nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)]
            )

    def forward(self, maps: Tensor) -> Tensor:
        hidden = self.bn2(self.conv2(relu(self.bn1(self.conv1(maps)), inplace=True)))
        return relu(hidden + self.downsample(maps), inplace=True)


class ResNet(Streaming):
    block, overlap = 4_000, 0

    def __init__(self) -> None:
        super().__init__()
        self.bank = Spectrograms()
        self.conv1, self.bn1 = nn.Conv2d(4, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3 = (
            nn.Sequential(Residual(inputs, outputs), Residual(outputs, outputs))
            for inputs, outputs in ((64, 64), (64, 128), (128, 256))
        )
        self.verdict = nn.Linear(256 * len(BINS) // 16, 1 + len(DAMAGE))

    def load_published(self, checkpoint: Mapping[str, Tensor]) -> None:
        """ImageNet's weights, with nothing yet for the fourth map or the verdict."""
        state = {name: checkpoint.get(name, value) for name, value in self.state_dict().items()}
        for name, value in state.items():  # Batch norms undo this, and smaller kernels learn faster.
            if value.ndim == 4 or "running" in name:
                state[name] = value / (36 if name.endswith("var") else 6)
        state["conv1.weight"] = pad(state["conv1.weight"], (0, 0, 0, 0, 0, 1))
        state["verdict.weight"] = torch.zeros_like(state["verdict.weight"])
        self.load_state_dict(state)

    def encode(self, audio: Tensor, state: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        maps = self.bank(self.blocks(audio)).contiguous(memory_format=torch.channels_last)
        maps = max_pool2d(relu(self.bn1(self.conv1(maps)), inplace=True), 3, 2, 1)
        maps = self.layer3(self.layer2(self.layer1(maps)))
        return self.verdict(maps.mean(2).flatten(1) / 4).view(audio.shape[0], -1, 1 + len(DAMAGE)), state

    def score(self, frames: Tensor) -> Tensor:
        return frames.mean(1)[:, 0]

    def damage(self, frames: Tensor) -> Tensor:
        """[batch, kind of damage]"""
        return frames.mean(1)[:, 1:]

    def meter(self, kind: str, frames: Tensor) -> Tensor:
        return self.damage(frames)[:, DAMAGE.index(kind)]
