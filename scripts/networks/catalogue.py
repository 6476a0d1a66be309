"""The detectors that the project trains, by name."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import torch
from torch import nn

from scripts.networks.aasist import Aasist
from scripts.networks.base import Streaming
from scripts.networks.rawnet2 import RawNet2
from scripts.networks.resnet import ResNet

Network = TypeVar("Network", bound=nn.Module)

DETECTORS: dict[str, Callable[[], Streaming]] = {
    "resnet": ResNet,
    "aasist": partial(Aasist, tamed=True),
    "rawnet2": RawNet2,
}


def restored(model: Network, path: Path, prefix: str = "") -> Network:
    weights = torch.load(path, map_location="cpu")
    model.load_state_dict({name: weights[prefix + name] for name in model.state_dict()})
    return model.eval()
