"""Where the models' work really runs. ONNX Runtime silently gives the CPU what a GPU provider cannot do."""

from collections.abc import Iterable, Mapping
from typing import Any

PROVIDERS = {
    "cpu": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "tensorrt": "TensorrtExecutionProvider",
}
HEAVY = ("Conv", "MatMul", "Gemm", "LSTM", "GRU", "Attention", "Einsum")
"""In the names of the operators that take nearly all the time, such as QLinearConv. The CPU is always left
some light ones, such as those on shapes."""


def providers_in(profile: Iterable[Mapping[str, Any]]) -> set[str]:
    """Those that ran heavy operators, from ONNX Runtime's profile of a run."""
    names = {provider: name for name, provider in PROVIDERS.items()}
    nodes = [entry["args"] for entry in profile if entry.get("args", {}).get("provider")]
    heavy = [
        node
        for node in nodes
        if any(part in node["op_name"] for part in HEAVY) or node["op_name"].startswith("TRTKernel")
    ]
    return {names.get(node["provider"], node["provider"]) for node in heavy or nodes}


def joined(providers: Iterable[str]) -> str:
    """Such as `cuda+cpu`."""
    return "+".join(sorted(set(providers), reverse=True))
