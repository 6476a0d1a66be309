"""ECAPA-TDNN (Desplanques et al., Interspeech 2020), compact or at the size that SpeechBrain published."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from scripts.networks import BAND_HZ
from scripts.networks.spectra import MelPower, symmetric_bands

EMBEDDING = 192


class Tdnn(nn.Module):
    def __init__(self, inputs: int, outputs: int, taps: int = 1, dilation: int = 1) -> None:
        super().__init__()
        reach = taps // 2 * dilation
        mode = "reflect" if reach else "zeros"
        self.conv = nn.Conv1d(inputs, outputs, taps, 1, reach, dilation, padding_mode=mode)  # type: ignore[arg-type]
        self.norm = nn.BatchNorm1d(outputs)

    def forward(self, maps: Tensor) -> Tensor:
        normed: Tensor = self.norm(torch.relu(self.conv(maps)))
        return normed


class Res2Block(nn.Module):
    def __init__(self, width: int, scale: int, dilation: int) -> None:
        super().__init__()
        self.part = width // scale
        self.tdnn1, self.tdnn2 = Tdnn(width, width), Tdnn(width, width)
        self.ladder = nn.ModuleList(Tdnn(self.part, self.part, 3, dilation) for _ in range(scale - 1))
        self.conv1, self.conv2 = nn.Conv1d(width, 128, 1), nn.Conv1d(128, width, 1)

    def forward(self, maps: Tensor) -> Tensor:
        parts = list(self.tdnn1(maps).split(self.part, dim=1))
        for index, rung in enumerate(self.ladder, 1):
            parts[index] = rung(parts[index] if index == 1 else parts[index] + parts[index - 1])
        changed: Tensor = self.tdnn2(torch.cat(parts, dim=1))
        return maps + changed * torch.sigmoid(
            self.conv2(torch.relu(self.conv1(changed.mean(2, keepdim=True))))
        )


def moments(maps: Tensor, weights: Tensor) -> Tensor:
    mean = (maps * weights).sum(2, keepdim=True)
    return torch.cat(
        [mean, ((maps - mean) ** 2 * weights).sum(2, keepdim=True).clamp(min=1e-12).sqrt()], dim=1
    )


class Ecapa(nn.Module):
    """[batch, samples] of any length to embeddings of unit length."""

    def __init__(self, width: int = 256, scale: int = 4, bands: int = 48, top_hz: float = BAND_HZ[1]) -> None:
        super().__init__()
        self.bank = MelPower(torch.hamming_window(400), symmetric_bands(bands, top_hz))
        self.blocks = nn.ModuleList([Tdnn(bands, width, 5), *(Res2Block(width, scale, d) for d in (2, 3, 4))])
        self.mfa = Tdnn(3 * width, 3 * width)
        self.asp_tdnn, self.asp_conv = Tdnn(9 * width, 128), nn.Conv1d(128, 3 * width, 1)
        self.asp_bn, self.fc = nn.BatchNorm1d(6 * width), nn.Conv1d(6 * width, EMBEDDING, 1)

    @classmethod
    def published(cls, checkpoint: Mapping[str, Tensor]) -> "Ecapa":
        def ours(name: str) -> str:
            name = re.sub(r"(conv\d?|fc)\.conv\.", r"\1.", re.sub(r"(norm|bn)\.norm\.", r"\1.", name))
            return (
                name.replace("res2net_block.blocks", "ladder")
                .replace("se_block.", "")
                .replace("asp.", "asp_")
            )

        model = cls(1024, 8, 80, 8000)
        model.load_state_dict({ours(name): value for name, value in checkpoint.items()})
        return model

    def features(self, audio: Tensor) -> Tensor:
        """Decibels in frames centred every 10 ms, less each band's mean."""
        padded = pad(audio, (200, 280))
        levels = 10 * torch.log10(self.bank(padded[:, : padded.shape[1] // 160 * 160]).clamp(min=1e-10))
        levels = torch.maximum(levels, levels.amax((1, 2), keepdim=True) - 80)
        return (levels - levels.mean(1, keepdim=True)).transpose(1, 2)

    def embed(self, maps: Tensor) -> Tensor:
        stages = []
        for block in self.blocks:
            stages.append(maps := block(maps))
        maps = self.mfa(torch.cat(stages[1:], dim=1))
        even = torch.ones_like(maps[:, :1]) / maps.shape[2]
        context = moments(maps, even).to(maps.dtype).expand(-1, -1, maps.shape[2])
        attention = self.asp_conv(torch.tanh(self.asp_tdnn(torch.cat([maps, context], dim=1)))).softmax(2)
        return normalize(self.fc(self.asp_bn(moments(maps, attention)))[:, :, 0].float())

    def forward(self, audio: Tensor) -> Tensor:
        return self.embed(self.features(audio))
