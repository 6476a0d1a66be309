"""AASIST's graph attention layers. Parameter names follow the published checkpoints."""

import torch
from torch import Tensor, nn


def attention_vector(size: int) -> nn.Parameter:
    return nn.Parameter(nn.init.xavier_normal_(torch.empty(size, 1)))


class GraphAttention(nn.Module):
    """Every node attends to every node, by the product of their features."""

    def __init__(self, inputs: int, outputs: int, temperature: float, vectors: tuple[str, ...] = ("",)):
        super().__init__()
        self.temperature = temperature
        self.att_proj = nn.Linear(inputs, outputs)
        self.proj_with_att = nn.Linear(inputs, outputs)
        self.proj_without_att = nn.Linear(inputs, outputs)
        self.bn = nn.BatchNorm1d(outputs)
        self.drop = nn.Dropout(0.2)
        for suffix in vectors:
            self.register_parameter(f"att_weight{suffix}", attention_vector(outputs))

    def pairs(self, nodes: Tensor) -> Tensor:
        return torch.tanh(self.att_proj(nodes[:, :, None] * nodes[:, None]))

    def update(self, nodes: Tensor, affinity: Tensor) -> Tensor:
        attended = torch.softmax(affinity / self.temperature, dim=2) @ nodes
        mixed = self.proj_with_att(attended) + self.proj_without_att(nodes)
        return torch.selu(self.bn(mixed.transpose(1, 2)).transpose(1, 2))

    def attend(self, nodes: Tensor) -> Tensor:
        nodes = self.drop(nodes)
        return self.update(nodes, (self.pairs(nodes) @ self.get_parameter("att_weight"))[..., 0])


class StackedAttention(GraphAttention):
    """Attention over temporal and spectral nodes together, with a master node that gathers from all."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, temperature=100.0, vectors=("11", "12", "22", "M"))
        self.proj_type1 = nn.Linear(inputs, inputs)
        self.proj_type2 = nn.Linear(inputs, inputs)
        self.att_projM = nn.Linear(inputs, outputs)
        self.proj_with_attM = nn.Linear(inputs, outputs)
        self.proj_without_attM = nn.Linear(inputs, outputs)

    def forward(self, temporal: Tensor, spectral: Tensor, master: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        split = temporal.shape[1]
        nodes = self.drop(torch.cat([self.proj_type1(temporal), self.proj_type2(spectral)], dim=1))

        to_master = torch.tanh(self.att_projM(nodes * master)) @ self.get_parameter("att_weightM")
        gathered = torch.softmax(to_master.transpose(1, 2) / self.temperature, dim=2) @ nodes
        master = self.proj_with_attM(gathered) + self.proj_without_attM(master)

        # An edge is weighed by one of three vectors, by how many of its two ends are spectral.
        vectors = torch.cat([self.get_parameter(f"att_weight{kind}") for kind in ("11", "12", "22")], dim=1)
        is_spectral = (torch.arange(nodes.shape[1], device=nodes.device) >= split).long()
        kinds = is_spectral[:, None, None] + is_spectral[None, :, None] == torch.arange(
            3, device=nodes.device
        )
        nodes = self.update(nodes, (self.pairs(nodes) @ vectors * kinds).sum(3))
        return nodes[:, :split], nodes[:, split:], master


class GraphPool(nn.Module):
    """Keeps the highest-scoring share of the nodes, scaled by their scores, best first."""

    def __init__(self, share: float, size: int) -> None:
        super().__init__()
        self.share = share
        self.proj = nn.Linear(size, 1)
        self.drop = nn.Dropout(0.3)

    def forward(self, nodes: Tensor) -> Tensor:
        scores = torch.sigmoid(self.proj(self.drop(nodes)))
        best = scores.topk(max(int(int(nodes.shape[1]) * self.share), 1), dim=1).indices
        return (nodes * scores).gather(1, best.expand(-1, -1, nodes.shape[2]))
