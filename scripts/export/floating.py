"""Rewrites an INT8 graph for CUDA and TensorRT, which do not run its integer operators.

The weights stay the same 8-bit values, and become floats when the graph is loaded. The activations are no
longer rounded, so the scores are those of the INT8 graph without its rounding noise.
"""

from collections.abc import Iterator

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import numpy_helper
from onnx.helper import make_node

INTEGER_OPS = {"ConvInteger", "MatMulInteger", "DynamicQuantizeLinear", "QuantizeLinear", "DequantizeLinear"}


def floating(quantised: onnx.ModelProto) -> onnx.ModelProto:
    model = onnx.ModelProto()
    model.CopyFrom(quantised)
    graph = model.graph
    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}

    def constant(name: str, value: ArrayLike) -> str:
        graph.initializer.append(numpy_helper.from_array(np.asarray(value, np.float32), name))
        return name

    def widened(weights: str, zero: ArrayLike, scale: ArrayLike, out: str) -> Iterator[onnx.NodeProto]:
        yield make_node("Cast", [weights], [f"{out}.cast"], to=onnx.TensorProto.FLOAT)
        yield make_node("Sub", [f"{out}.cast", constant(f"{out}.zero", zero)], [f"{out}.centred"])
        yield make_node("Mul", [f"{out}.centred", constant(f"{out}.scale", scale)], [out])

    def replaced(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
        given, out = node.input[0], node.output[0]
        if node.op_type == "DynamicQuantizeLinear":
            constant(node.output[1], 1)
            yield make_node("Identity", [given], [out])
        elif node.op_type.endswith("Integer"):
            yield from widened(node.input[1], values[node.input[3]], 1, f"{out}.weights")
            plain = make_node(node.op_type.removesuffix("Integer"), [given, f"{out}.weights"], [out])
            plain.attribute.extend(node.attribute)
            yield plain
        elif node.op_type == "QuantizeLinear":  # Its saturation stands in for the activation function.
            low, high = (np.array([0, 255]) - values[node.input[2]]) * values[node.input[1]]
            yield make_node(
                "Clip", [given, constant(f"{out}.low", low), constant(f"{out}.high", high)], [out]
            )
        elif given in values:  # Signed weights and biases are symmetric, with a scale for each output.
            scale = values[node.input[1]].reshape(-1, *[1] * (values[given].ndim - 1))
            yield from widened(given, 0, scale, out)
        else:
            yield make_node("Identity", [given], [out])

    nodes = [
        new for node in graph.node for new in (replaced(node) if node.op_type in INTEGER_OPS else [node])
    ]
    used = {name for node in nodes for name in node.input}
    kept = [tensor for tensor in graph.initializer if tensor.name in used]
    del graph.node[:], graph.initializer[:], graph.value_info[:]
    graph.node.extend(nodes)
    graph.initializer.extend(kept)
    return model


def has_integer_ops(model: onnx.ModelProto) -> bool:
    return any(node.op_type in INTEGER_OPS for node in model.graph.node)
