"""AASIST (Jung et al., ICASSP 2022), in the paper's whole-window form and in a streaming form.

Feature maps are [batch, channel, time, band]. With time outermost, carrying columns from one
block to the next is a plain copy.
"""

import re
from collections.abc import Mapping
from itertools import pairwise

import torch
from torch import Tensor, nn

from scripts.networks.base import Streaming
from scripts.networks.graph import GraphAttention, GraphPool, StackedAttention
from scripts.networks.sinc import SincBank

WINDOW = 64_600
WIDTHS = (32, 32, 64, 64, 64, 64)
COPIES = 4
"""ONNX Runtime's fast integer convolution needs a multiple of this many input channels."""
HISTORY = 4
"""Columns that a block's two convolutions need from before the new ones."""
FLOOR = -1.25
KNEE = 0.005


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, (3, 2), padding=(0, 1))
        self.bn2 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, (3, 2))
        self.conv_downsample = nn.Conv2d(inputs, outputs, (3, 1)) if inputs != outputs else None

    def activate(self, hidden: Tensor, tamed: bool) -> Tensor:
        normed: Tensor = self.bn2(hidden)
        return normed.clamp(min=FLOOR) if tamed else torch.selu(normed)

    def forward(self, columns: Tensor, tamed: bool) -> Tensor:
        """The first and last two columns are context only."""
        hidden = self.conv2(self.activate(self.conv1(columns), tamed))
        skip = self.conv_downsample(columns[:, :, 1:-1]) if self.conv_downsample else columns[:, :, 2:-2]
        return nn.functional.max_pool2d(hidden + skip, (3, 1))

    def whole(self, maps: Tensor, tamed: bool) -> Tensor:
        """As published: padded with zeros, on [batch, channel, band, time], which suits long inputs."""

        def convolve(conv: nn.Conv2d, inputs: Tensor) -> Tensor:
            return nn.functional.conv2d(
                inputs, conv.weight.transpose(2, 3), conv.bias, padding=(int(conv.padding[1]), 1)
            )

        hidden = convolve(self.conv2, self.activate(convolve(self.conv1, maps), tamed))
        skip = convolve(self.conv_downsample, maps) if self.conv_downsample else maps
        return nn.functional.max_pool2d(hidden + skip, (1, 3))


class Aasist(Streaming):
    """`tamed` is the form for telephone speech in INT8. It makes three changes, and needs fine-tuning.

    It keeps the 51 of the 70 filters that lie in the telephone band, and runs them at 8 kHz. Loud peaks are
    compressed, or they would take up nearly all of each activation's range. And the encoder's SELUs become
    a plain floor, which saturation applies for free.
    """

    copier: Tensor

    def __init__(self, tamed: bool = False) -> None:
        super().__init__()
        self.tamed = tamed
        self.bank = SincBank(51, 65, band_pool=3, narrow=True) if tamed else SincBank(70, 129, band_pool=3)
        self.block, self.overlap = 3**7, self.bank.overlap
        self.warmup_frames = 0 if tamed else 1  # Published weights never saw a frame from before the audio.
        self.fill_frames = (WINDOW // 2 if tamed else WINDOW) // self.block
        self.first_bn = nn.BatchNorm2d(1)
        copier = torch.eye(self.bank.bands).repeat_interleave(COPIES, 1)
        self.register_buffer("copier", copier, persistent=False)
        self.widths = (COPIES if tamed else 1, *WIDTHS)
        self.encoder = nn.ModuleList(Residual(*widths) for widths in pairwise(self.widths))
        self.pos_S = nn.Parameter(torch.randn(1, self.bank.bands, 64))
        self.GAT_layer_S, self.pool_S = GraphAttention(64, 64, 2.0), GraphPool(0.5, 64)
        self.GAT_layer_T, self.pool_T = GraphAttention(64, 64, 2.0), GraphPool(0.7, 64)
        for branch in "12":
            self.register_parameter(f"master{branch}", nn.Parameter(torch.randn(1, 1, 64)))
            self.add_module(f"HtrgGAT_layer_ST{branch}1", StackedAttention(64, 32))
            self.add_module(f"HtrgGAT_layer_ST{branch}2", StackedAttention(32, 32))
            self.add_module(f"pool_hS{branch}", GraphPool(0.5, 32))
            self.add_module(f"pool_hT{branch}", GraphPool(0.5, 32))
        self.drop_way, self.drop = nn.Dropout(0.2), nn.Dropout(0.5)
        self.out_layer = nn.Linear(5 * 32, 2)

    def load_published(self, checkpoint: Mapping[str, Tensor]) -> None:
        """Published kernels are [band, time], and each block holds a `bn1` whose result is never used."""
        state = {
            re.sub(r"^(encoder\.\d)\.0", r"\1", name): value.transpose(2, 3) if value.ndim == 4 else value
            for name, value in checkpoint.items()
            if ".bn1." not in name
        }
        state["pos_S"] = state["pos_S"][:, : self.bank.bands]
        for name in ("encoder.0.conv1.weight", "encoder.0.conv_downsample.weight"):
            state[name] = state[name].repeat(1, self.widths[0], 1, 1) / self.widths[0]
        self.load_state_dict(state)

    def train(self, mode: bool = True) -> "Aasist":
        """Fine-tuning keeps the encoder's batch statistics, on which the checkpoint's knowledge rests."""
        super().train(mode)
        self.first_bn.eval()
        self.encoder.eval()
        return self

    def first_map(self, peaks: Tensor) -> Tensor:
        """[batch, time, band] to [batch, time, band, channel]."""
        if not self.tamed:
            return torch.selu(self.first_bn(peaks[:, None]))[:, 0, ..., None]
        compressed = KNEE * torch.log(1 + peaks / KNEE)
        return (torch.selu(self.first_bn(compressed[:, None])) @ self.copier).view(*peaks.shape, COPIES)

    def initial_state(self, batch: int) -> list[Tensor]:
        return [torch.zeros(batch, HISTORY, self.bank.bands, width) for width in self.widths[:-1]]

    def encode(self, audio: Tensor, state: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Each block's output lags one column, so the frames lag one frame."""
        columns, kept = self.first_map(self.bank(audio)), []
        for block, history in zip(self.encoder, state, strict=True):
            columns = torch.cat([history.to(columns.dtype), columns], dim=1)
            kept.append(columns[:, -HISTORY:])
            columns = block(columns.permute(0, 3, 1, 2), self.tamed).permute(0, 2, 3, 1)
        return columns, kept

    def whole_window(self, audio: Tensor) -> Tensor:
        """The paper's logits, spoof first, for [batch, WINDOW] samples."""
        maps = self.first_map(self.bank.whole(audio)).permute(0, 3, 2, 1)
        for block in self.encoder:
            assert isinstance(block, Residual)
            maps = block.whole(maps, self.tamed)
        return self.logits(maps.permute(0, 3, 2, 1))

    def branch(self, name: str, temporal: Tensor, spectral: Tensor) -> list[Tensor]:
        part = self.get_submodule
        temporal, spectral, master = part(f"HtrgGAT_layer_ST{name}1")(
            temporal, spectral, self.get_parameter(f"master{name}")
        )
        nodes = part(f"pool_hT{name}")(temporal), part(f"pool_hS{name}")(spectral), master
        updates = part(f"HtrgGAT_layer_ST{name}2")(*nodes)
        return [self.drop_way(node + update) for node, update in zip(nodes, updates, strict=True)]

    def logits(self, frames: Tensor) -> Tensor:
        magnitudes = frames.abs()
        spectral = self.pool_S(self.GAT_layer_S.attend(magnitudes.amax(1) + self.pos_S))
        temporal = self.pool_T(self.GAT_layer_T.attend(magnitudes.amax(2)))
        temporal, spectral, master = map(
            torch.maximum, self.branch("1", temporal, spectral), self.branch("2", temporal, spectral)
        )
        summary = [temporal.abs().amax(1), temporal.mean(1), spectral.abs().amax(1), spectral.mean(1)]
        logits: Tensor = self.out_layer(self.drop(torch.cat([*summary, master[:, 0]], dim=1)))
        return logits

    def score(self, frames: Tensor) -> Tensor:
        logits = self.logits(frames)
        return logits[:, 0] - logits[:, 1]
