"""The speech gate's network."""

import torch
from torch import Tensor, nn

from agent.media.gate import FEATURES, STATE


class GateNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.frame = nn.Sequential(nn.Linear(FEATURES, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU())
        self.memory = nn.GRU(64, STATE, batch_first=True)
        self.out = nn.Linear(STATE, 1)

    def forward(self, features: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        remembered, last = self.memory(self.frame(features), state)
        return self.out(remembered)[..., 0], last

    def one_leg(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        odds, last = self.forward(features[None], state[None, None])
        return torch.flatten(odds), torch.flatten(last)
