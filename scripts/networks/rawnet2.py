"""RawNet2 (Tak et al., ICASSP 2021): as published, and slim and trained on blocks so that it streams."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, max_pool1d

from scripts.networks.base import Streaming
from scripts.networks.sinc import SincBank


class Residual(nn.Module):
    """Two convolutions, a pool, and a scale and shift of each channel by the whole input's mean."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv1, self.bn2 = nn.Conv1d(inputs, outputs, 3, padding=1), nn.BatchNorm1d(outputs)
        self.conv2 = nn.Conv1d(outputs, outputs, 3, padding=1)
        self.conv_downsample = nn.Conv1d(inputs, outputs, 1) if inputs != outputs else nn.Identity()
        self.attention = nn.Linear(outputs, outputs)

    def forward(self, maps: Tensor) -> Tensor:
        maps = max_pool1d(
            self.conv2(leaky_relu(self.bn2(self.conv1(maps)), 0.3)) + self.conv_downsample(maps), 3
        )
        scale = torch.sigmoid(self.attention(maps.mean(2)))[:, :, None]
        return maps * scale + scale


class RawNet2Parts(Streaming):
    def __init__(self, bank: SincBank, widths: Sequence[int], memory: int, memory_layers: int) -> None:
        super().__init__()
        self.bank = bank
        self.first_bn = nn.BatchNorm1d(bank.bands)
        self.residuals = nn.Sequential(*(Residual(*pair) for pair in pairwise([bank.bands, *widths])))
        self.bn_before_gru = nn.BatchNorm1d(widths[-1])
        self.gru = nn.GRU(widths[-1], memory, memory_layers, batch_first=True)
        self.fc1_gru, self.fc2_gru = nn.Linear(memory, memory), nn.Linear(memory, 2)

    def describe(self, peaks: Tensor) -> Tensor:
        maps = self.residuals(torch.selu(self.first_bn(peaks.transpose(1, 2))))
        return torch.selu(self.bn_before_gru(maps)).transpose(1, 2)

    def logits(self, remembered: Tensor) -> Tensor:
        logits: Tensor = self.fc2_gru(self.fc1_gru(remembered))
        return logits


class PublishedRawNet2(RawNet2Parts):
    """The ASVspoof 2021 baseline, which sees a whole window at once."""

    def __init__(self) -> None:
        super().__init__(SincBank(20, 1025), (20, 20, 128, 128, 128, 128), memory=1024, memory_layers=3)

    def load_published(self, checkpoint: Mapping[str, Tensor]) -> None:
        def ours(name: str) -> str:
            name = re.sub(r"^block(\d)\.0", r"residuals.\1", name)
            return re.sub(r"^fc_attention(\d)\.0", r"residuals.\1.attention", name)

        self.load_state_dict({ours(name): value for name, value in checkpoint.items() if ".bn1." not in name})

    def whole_window(self, audio: Tensor) -> Tensor:
        """Logits, spoof first."""
        return self.logits(self.gru(self.describe(self.bank.whole(audio)))[0][:, -1])


class RawNet2(RawNet2Parts):
    """The peaks are compressed by a logarithm, so that quiet bands survive 8 bits."""

    block = 8 * 3**5

    def __init__(self) -> None:
        super().__init__(SincBank(48, 81, narrow=True), (64, 96, 128, 128), memory=128, memory_layers=1)
        self.overlap = self.bank.overlap

    def encode(self, audio: Tensor, state: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        frames = self.describe(torch.log(self.bank(self.blocks(audio)) + 1e-4))
        return frames.reshape(audio.shape[0], -1, 4, frames.shape[2]).amax(2), state

    def score(self, frames: Tensor) -> Tensor:
        logits = self.logits(self.gru(frames)[0].mean(1))
        return logits[:, 0] - logits[:, 1]
