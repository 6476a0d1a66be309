"""Converts the project's own weights into two bundles: OUT/int8, which is `models/`, and OUT/fp32.

python -m scripts.export.trained OUT WEIGHTS PACK
"""

import argparse
import logging
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor

from agent.detect.bundle import DEFAULT
from agent.media.audio import NARROW_RATE
from scripts.export import graphs, quantize
from scripts.export.writer import BundleWriter
from scripts.networks import BAND_HZ
from scripts.networks.base import Streaming
from scripts.networks.catalogue import DETECTORS, restored
from scripts.networks.ecapa import Ecapa
from scripts.networks.gate import GateNetwork
from scripts.networks.rawnet2 import RawNet2
from scripts.train.examples import Maker
from scripts.train.pack import read_pack

EXAMPLES = 96


def example_speech(maker: Maker) -> list[Tensor]:
    rng = np.random.default_rng(0)
    return [torch.tensor(maker.example(rng).audio[None]) / 32768 for _ in range(EXAMPLES)]


@torch.no_grad()
def encoder_inputs(model: Streaming, examples: list[Tensor]) -> list[quantize.Feed]:
    """What the encoder is called with, on a few blocks of each example."""
    feeds = []
    for speech in examples:
        state = model.initial_state(1)
        for start in range(2_000, 10_000, model.block):
            audio = speech[:, start : start + model.block + model.overlap]
            feeds.append({name: value.numpy() for name, value in graphs.encoder_inputs(audio, state).items()})
            state = model.encode(audio, state)[1]
    return feeds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("weights", type=Path, help="a folder with gate.pt and each detector's .pt")
    parser.add_argument("pack", type=Path, help="training audio, to measure activation ranges on")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    gate = graphs.speech_gate(restored(GateNetwork(), args.weights / "gate.pt"))
    settings = {"band_hz": BAND_HZ, "rate_hz": NARROW_RATE, "first_stage": "resnet"}
    fp32, int8 = (BundleWriter(args.out / kind, gate, **settings) for kind in ("fp32", "int8"))
    examples = example_speech(Maker(read_pack(args.pack), args.out / "fp32" / "gate.onnx"))
    for name, network in DETECTORS.items():
        model = restored(network(), args.weights / f"{name}.pt")
        fp32.streaming(name, model, graph := graphs.encoder(model))
        if isinstance(model, RawNet2):
            int8.streaming(name, model, quantize.adaptive(graph))
        else:
            int8.streaming(name, model, quantize.fixed(graph, encoder_inputs(model, examples)))
    if (args.weights / "ecapa.pt").exists():
        speaker = quantize.adaptive(graphs.speaker(restored(Ecapa(), args.weights / "ecapa.pt", "ecapa.")))
    else:  # Stored voiceprints hold only for just this file.
        speaker = onnx.load(DEFAULT / "ecapa.onnx")
    for writer in (fp32, int8):
        writer.speaker(speaker)
        writer.finish()


if __name__ == "__main__":
    main()
