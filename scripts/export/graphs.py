"""From PyTorch functions to FP32 ONNX graphs."""

import io
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from agent.media import gate
from scripts.networks.aasist import Aasist
from scripts.networks.base import Streaming
from scripts.networks.ecapa import Ecapa
from scripts.networks.gate import GateNetwork
from scripts.networks.rawnet2 import PublishedRawNet2


class _Method(nn.Module):
    def __init__(self, owner: nn.Module, method: Callable[..., Any]) -> None:
        super().__init__()
        self.net = owner
        self.forward = method


def trace(
    owner: nn.Module,
    method: Callable[..., Any],
    inputs: Mapping[str, Tensor],
    outputs: list[str],
    varying_axis: int | None = None,
) -> onnx.ModelProto:
    """Export one method. Only the first input may vary in size, along `varying_axis`."""
    file, names = io.BytesIO(), list(inputs)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # Sizes become constants on purpose.
        torch.onnx.export(
            _Method(owner, method).eval(),
            tuple(inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=names,
            output_names=outputs,
            dynamic_axes=None if varying_axis is None else {names[0]: {varying_axis: "length"}},
            opset_version=17,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue())


def encoder_inputs(audio: Tensor, state: list[Tensor]) -> dict[str, Tensor]:
    return {"audio": audio} | {f"state{index}": part for index, part in enumerate(state)}


def encoder(model: Streaming) -> onnx.ModelProto:
    def encode(audio: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        frames, kept = model.encode(audio, list(state))
        return frames, *kept

    inputs = encoder_inputs(torch.zeros(1, model.block + model.overlap), model.initial_state(1))
    return trace(model, encode, inputs, ["frames", *(f"next_{name}" for name in list(inputs)[1:])])


def head(model: Streaming, method: Callable[[Tensor], Tensor]) -> onnx.ModelProto:
    with torch.no_grad():
        frames = model.eval().frames(torch.zeros(1, 3 * model.block + model.overlap))
    return trace(model, method, {"frames": frames}, ["score"], None if model.fill_frames else 1)


def speech_gate(model: GateNetwork) -> onnx.ModelProto:
    inputs = {"features": torch.zeros(5, gate.FEATURES), "state": torch.zeros(gate.STATE)}
    return trace(model, model.one_leg, inputs, ["odds", "next_state"], varying_axis=0)


def whole_window(model: Aasist | PublishedRawNet2, window: int) -> onnx.ModelProto:
    return trace(model, model.whole_window, {"audio": torch.zeros(1, window)}, ["logits"])


def speaker(model: Ecapa) -> onnx.ModelProto:
    return trace(model, model.forward, {"audio": torch.zeros(1, 16_000)}, ["embedding"], varying_axis=1)
