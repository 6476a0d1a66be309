"""From FP32 graphs to INT8 ones, in two ways.

`fixed` measures each activation's range on speech beforehand, so that a stack of convolutions never leaves
the integers. It is the faster way, and suits the ResNet and the tamed AASIST. `adaptive` measures the
ranges on each call. It needs no speech, and copes with the rare huge values of published networks.

The filter banks (`/bank/` in a node's name) stay in floating point: 8 bits would bury the quiet bands.
"""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnxruntime import quantization

from agent.media.audio import Samples

Feed = dict[str, Samples]

PASSING = ("MaxPool", "Concat", "Slice", "Clip", "Relu", "Transpose")
INTEGER_OPS = ["Conv", "Add", *PASSING]
WEIGHTS = {"per_channel": True, "reduce_range": True}
"""Weights take 7 bits, because x86 processors without VNNI saturate on products of two full bytes."""
CLIPPED = 1e-5
"""The share of activations at either end that may fall outside a range."""


class _Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, feeds: Sequence[Feed]) -> None:
        self._feeds: Iterator[Feed] = iter(feeds)

    def get_next(self) -> Feed | None:
        return next(self._feeds, None)


def _simplified(graph: onnx.ModelProto, path: Path) -> onnx.ModelProto:
    """Fold constants and batch norms, in portable operators."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    ort.InferenceSession(graph.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return onnx.shape_inference.infer_shapes(onnx.load(path))


def _ranges(
    graph: onnx.ModelProto, names: Sequence[str], feeds: Sequence[Feed]
) -> dict[str, tuple[float, float]]:
    probe = onnx.ModelProto()
    probe.CopyFrom(graph)
    known = {output.name for output in graph.graph.output}
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name not in known)
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session, rng = ort.InferenceSession(probe.SerializeToString(), options), np.random.default_rng(0)
    draws = [[rng.choice(value.ravel(), 4096) for value in session.run(names, feed)] for feed in feeds]
    lows, highs = np.quantile(draws, [CLIPPED, 1 - CLIPPED], axis=(0, 2))
    return {name: (min(low, 0), max(high, 0)) for name, low, high in zip(names, lows, highs, strict=True)}


def _stack(graph: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    """The convolutions and all that joins them, which follow AASIST's one SELU, or ResNet's stem."""
    inside: set[str] = set()
    for node in graph.graph.node:
        if node.op_type in ("Selu", "Conv") or not inside.isdisjoint(node.input):
            inside.update(node.output)
            if node.op_type in INTEGER_OPS:
                yield node


def fixed(graph: onnx.ModelProto, feeds: Sequence[Feed]) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "graph.onnx")
        graph = _simplified(graph, path)
        nodes = list(_stack(graph))
        ranges = _ranges(graph, [node.output[0] for node in nodes], feeds)
        for node in reversed(nodes):  # Values that only pass through keep the scale of where they go.
            if node.op_type in PASSING and node.op_type != "Slice":
                ranges |= dict.fromkeys(
                    node.input[: 2 if node.op_type == "Concat" else 1], ranges[node.output[0]]
                )
        ranges |= {node.output[0]: ranges[node.input[0]] for node in nodes if node.op_type == "Slice"}
        overrides = {
            name: [{"rmin": np.float32(low), "rmax": np.float32(high)}]
            for name, (low, high) in ranges.items()
        }
        quantization.quantize_static(
            graph,
            path,
            _Reader(feeds[:4]),
            op_types_to_quantize=INTEGER_OPS,
            nodes_to_quantize=[node.name for node in nodes],
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"TensorQuantOverrides": overrides},
            **WEIGHTS,
        )
        return onnx.load(path)


def adaptive(graph: onnx.ModelProto) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "graph.onnx")
        banks = [node.name for node in graph.graph.node if "/bank/" in node.name]
        quantization.quantize_dynamic(graph, path, ["MatMul"], nodes_to_exclude=banks, **WEIGHTS)
        # ConvInteger is fast only on unsigned weights, which cannot saturate.
        quantization.quantize_dynamic(path, path, ["Conv"], weight_type=quantization.QuantType.QUInt8)
        return onnx.load(path)
