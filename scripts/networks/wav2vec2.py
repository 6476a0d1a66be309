"""A detector on the first six layers of wav2vec 2.0 (Baevski et al., 2020).

It attends within each block of 0.48 s alone, so no audio is encoded twice.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, layer_norm, scaled_dot_product_attention

from scripts.networks.base import Streaming
from scripts.networks.spectra import windows

PUBLISHED = "facebook/wav2vec2-base-960h"
CHANNELS = 512
SIZE = 768
HEAD_SIZE = 64
LAYERS = 6
REACH = 12
"""Frames to either side that the position convolution keeps, of the published 64."""


class FirstConv(nn.Module):
    """A ten-tap convolution whose channels are each normalised over the block.

    Their variances follow from the 10 × 10 covariance of the input, so the norm scales the kernel
    and never passes over the large output.
    """

    def __init__(self) -> None:
        super().__init__()
        self.kernel = nn.Parameter(torch.randn(10, CHANNELS))
        self.weight, self.bias = nn.Parameter(torch.ones(CHANNELS)), nn.Parameter(torch.zeros(CHANNELS))

    def forward(self, blocks: Tensor) -> Tensor:
        precision = torch.float16 if blocks.is_cuda else torch.float32
        with torch.autocast(blocks.device.type, enabled=False):
            taps = (
                windows(blocks.reshape(blocks.shape[0], -1, 5), 2) * 12
            )  # Near unit variance, as published.
            taps = taps - taps.mean(1, keepdim=True)
            covariance = taps.transpose(1, 2) @ taps / taps.shape[1]
            variance = (covariance @ self.kernel * self.kernel).sum(1, keepdim=True).clamp(min=0)
            kernel = self.kernel * self.weight / torch.sqrt(variance + 1e-5)
            return taps.to(precision) @ kernel.to(precision) + self.bias.to(precision)


class StridedConv(nn.Linear):
    """A convolution of stride 2 over [batch, time, channels], as one matrix product.

    Where loud moments dwarf quiet ones, `levelled` scales each row to its own peak and back. That
    changes nothing in floating point, and gives every row all 8 bits in integers.
    """

    def __init__(self, taps: int, levelled: bool) -> None:
        super().__init__(CHANNELS * taps, CHANNELS, bias=False)
        self.taps, self.levelled = taps, levelled

    def forward(self, input: Tensor) -> Tensor:
        end = (input.shape[1] - self.taps) // 2 * 2 + 2
        rows = input[:, :end].reshape(input.shape[0], -1, 2 * CHANNELS)
        if self.taps == 3:
            rows = torch.cat([rows, input[:, 2 : end + 1 : 2]], dim=2)
        if self.training or not self.levelled:
            return super().forward(rows)
        peaks = rows.amax(2, keepdim=True) + 0.7
        return super().forward(rows * (1 / peaks)) * peaks


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv, self.out = nn.Linear(SIZE, 3 * SIZE), nn.Linear(SIZE, SIZE)
        self.up, self.down = nn.Linear(SIZE, 4 * SIZE), nn.Linear(4 * SIZE, SIZE)
        self.norm1, self.norm2 = nn.LayerNorm(SIZE), nn.LayerNorm(SIZE)
        self.drop = nn.Dropout(0.1)

    def forward(self, frames: Tensor) -> Tensor:
        heads = self.qkv(frames).view(*frames.shape[:2], 3, -1, HEAD_SIZE).permute(2, 0, 3, 1, 4)
        attended = scaled_dot_product_attention(heads[0], heads[1], heads[2]).transpose(1, 2).flatten(2)
        frames = self.norm1(frames + self.drop(self.out(attended)))
        fed: Tensor = self.norm2(frames + self.drop(self.down(gelu(self.up(frames)))))
        return fed


class Wav2Vec2(Streaming):
    block = 7_680
    overlap = 80

    def __init__(self) -> None:
        super().__init__()
        self.bank = FirstConv()
        self.convs = nn.ModuleList(StridedConv(taps, i < 2) for i, taps in enumerate((3, 3, 3, 3, 2, 2)))
        self.conv_norm, self.project = nn.LayerNorm(CHANNELS), nn.Linear(CHANNELS, SIZE)
        self.position = nn.Conv1d(SIZE, SIZE, 2 * REACH + 1, padding=REACH, groups=16)
        self.norm = nn.LayerNorm(SIZE)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.mix = nn.Parameter(torch.zeros(LAYERS + 1))
        self.summary = nn.Sequential(nn.Dropout(0.1), nn.Linear(SIZE, 192), nn.GELU())
        self.verdict = nn.Linear(192, 1)

    def encode(self, audio: Tensor, state: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """One summary per block, of a learned mix of layers: early ones keep detail that later ones drop."""
        frames = gelu(self.bank(self.blocks(audio)))
        for conv in self.convs:
            frames = gelu(conv(frames))
        frames = self.project(self.conv_norm(frames))
        frames = self.norm(frames + gelu(self.position(frames.transpose(1, 2))).transpose(1, 2))
        shares = self.mix.softmax(0)
        mixed = shares[0] * layer_norm(frames, [SIZE])
        for index, layer in enumerate(self.layers, 1):
            frames = layer(frames)
            mixed = mixed + shares[index] * layer_norm(frames, [SIZE])
        summaries = self.summary(mixed).mean(1)
        return summaries.view(audio.shape[0], -1, summaries.shape[1]), state

    def score(self, frames: Tensor) -> Tensor:
        score: Tensor = self.verdict(frames.mean(1))[:, 0]
        return score

    def load_published(self, checkpoint: Mapping[str, Tensor]) -> None:
        weights = {name.removeprefix("wav2vec2."): value for name, value in checkpoint.items()}
        conv, position = "feature_extractor.conv_layers", "encoder.pos_conv_embed.conv"
        direction = weights[f"{position}.weight_v"]
        kernel = direction * weights[f"{position}.weight_g"] / direction.norm(dim=(0, 1), keepdim=True)
        state = {
            "bank.kernel": weights[f"{conv}.0.conv.weight"][:, 0].T,
            "position.weight": kernel[:, :, 64 - REACH : 65 + REACH],
            "position.bias": weights[f"{position}.bias"],
        }
        for index in range(len(self.convs)):
            state[f"convs.{index}.weight"] = (
                weights[f"{conv}.{index + 1}.conv.weight"].transpose(1, 2).flatten(1)
            )
        parts = {
            "bank": [f"{conv}.0.layer_norm"],
            "conv_norm": ["feature_projection.layer_norm"],
            "project": ["feature_projection.projection"],
            "norm": ["encoder.layer_norm"],
        }
        for layer in (f"layers.{index}" for index in range(LAYERS)):
            parts |= {
                f"{layer}.qkv": [f"encoder.{layer}.attention.{kind}_proj" for kind in "qkv"],
                f"{layer}.out": [f"encoder.{layer}.attention.out_proj"],
                f"{layer}.up": [f"encoder.{layer}.feed_forward.intermediate_dense"],
                f"{layer}.down": [f"encoder.{layer}.feed_forward.output_dense"],
                f"{layer}.norm1": [f"encoder.{layer}.layer_norm"],
                f"{layer}.norm2": [f"encoder.{layer}.final_layer_norm"],
            }
        for ours, theirs in parts.items():
            for kind in ("weight", "bias"):
                state[f"{ours}.{kind}"] = torch.cat([weights[f"{name}.{kind}"] for name in theirs])
        self.load_state_dict(self.state_dict() | state)
