"""Converts the project's own weights into two bundles: OUT/int8, which is `models/`, and OUT/fp32.

python -m scripts.export.trained OUT WEIGHTS PACK
"""

import argparse
import logging
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from scripts.export import graphs, quantize
from scripts.export.rounding import round_weights
from scripts.export.writer import BundleWriter
from scripts.networks import BAND_HZ
from scripts.networks.aasist import Aasist
from scripts.networks.base import Streaming
from scripts.networks.catalogue import DETECTORS
from scripts.networks.ecapa import Ecapa
from scripts.networks.gate import GateNetwork
from scripts.train.examples import Maker
from scripts.train.pack import read_pack

Network = TypeVar("Network", bound=nn.Module)

EXAMPLES = 64


def loaded(model: Network, path: Path, prefix: str = "") -> Network:
    weights = torch.load(path, map_location="cpu")
    model.load_state_dict({name: weights[prefix + name] for name in model.state_dict()})
    return model.eval()


def example_speech(maker: Maker) -> list[Tensor]:
    rng = np.random.default_rng(0)
    examples = (maker.example(rng)[-1] for _ in range(EXAMPLES))
    return [torch.tensor(pcm[None]) / 32768 for pcm in examples if pcm is not None]


@torch.no_grad()
def encoder_inputs(model: Streaming, examples: list[Tensor]) -> list[quantize.Feed]:
    """What the encoder is called with, on a few blocks of each example."""
    feeds = []
    for speech in examples:
        state = model.initial_state(1)
        for start in range(8_000, 24_000, model.block):
            audio = speech[:, start : start + model.block + model.overlap]
            feeds.append({name: value.numpy() for name, value in graphs.encoder_inputs(audio, state).items()})
            state = model.encode(audio, state)[1]
    return feeds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("weights", type=Path, help="a folder with gate.pt, ecapa.pt and each detector's .pt")
    parser.add_argument("pack", type=Path, help="training audio, to measure activation ranges on")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    gate = graphs.speech_gate(loaded(GateNetwork(), args.weights / "gate.pt"))
    fp32, int8 = (BundleWriter(args.out / kind, BAND_HZ, gate) for kind in ("fp32", "int8"))
    examples = example_speech(Maker(read_pack(args.pack), args.out / "fp32" / "gate.onnx"))
    for name, network in DETECTORS.items():
        model = loaded(network(), args.weights / f"{name}.pt")
        fp32.streaming(name, model, graph := graphs.encoder(model))
        if isinstance(model, Aasist):
            graph = quantize.fixed(graph, encoder_inputs(model, examples))
        else:
            round_weights(model, examples)
            graph = quantize.adaptive(graphs.encoder(model))
        int8.streaming(name, model, graph)
    fp32.speaker(graph := graphs.speaker(loaded(Ecapa(), args.weights / "ecapa.pt", "ecapa.")))
    int8.speaker(quantize.adaptive(graph))
    fp32.finish()
    int8.finish()


if __name__ == "__main__":
    main()
