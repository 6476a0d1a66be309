"""ONNX Runtime sessions, set up for many small calls from many threads."""

from functools import cached_property
from pathlib import Path

import numpy as np
import onnxruntime as ort

from agent.errors import InputError
from agent.media.audio import Samples

PROVIDERS = {
    "cpu": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "tensorrt": "TensorrtExecutionProvider",
}


class Model:
    """One ONNX graph, loaded on first use. Each call takes its inputs in order, on its caller's thread."""

    def __init__(self, graph: Path | bytes, provider: str = "cpu") -> None:
        """A session keeps the bytes that it is given, so a large model is better read from its file."""
        self._graph, self._provider = graph, provider

    @cached_property
    def _session(self) -> ort.InferenceSession:
        options, provider = ort.SessionOptions(), PROVIDERS[self._provider]
        options.intra_op_num_threads = 1
        options.enable_cpu_mem_arena = False  # Each model's arena would keep its own peak for ever.
        options.log_severity_level = 3
        try:
            session = ort.InferenceSession(self._graph, options, providers=[provider])
        except Exception as error:  # ONNX Runtime's errors share no narrower base class.
            name = self._graph if isinstance(self._graph, Path) else "a model"
            raise InputError(f"{name} cannot be loaded: {error}") from error
        if provider not in session.get_providers():
            raise InputError(f"this build of ONNX Runtime cannot start the {self._provider} provider")
        return session

    @cached_property
    def _shapes(self) -> dict[str, list[int]]:
        return {given.name: given.shape for given in self._session.get_inputs()}

    def __call__(self, *inputs: Samples) -> list[Samples]:
        outputs: list[Samples] = self._session.run(None, dict(zip(self._shapes, inputs, strict=True)))
        return outputs

    def zero_state(self) -> list[Samples]:
        """Zeros for every input but the first."""
        return [np.zeros(shape, np.float32) for shape in list(self._shapes.values())[1:]]
