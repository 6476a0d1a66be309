"""ONNX Runtime sessions, set up for many small calls from many threads."""

import json
import tempfile
import threading
from functools import cached_property
from pathlib import Path

import numpy as np
import onnxruntime as ort

from agent.detect import placement
from agent.detect.placement import PROVIDERS as PROVIDERS
from agent.errors import InputError
from agent.media.audio import Samples


class Model:
    """One ONNX graph, loaded on first use. Each call takes its inputs in order, on its caller's thread."""

    def __init__(self, graph: Path | bytes, provider: str = "cpu") -> None:
        """A session keeps the bytes that it is given, so a large model is better read from its file."""
        self._graph, self._provider = graph, provider
        self._profile: tempfile.TemporaryDirectory[str] | None = None
        self._lock = threading.Lock()
        self.runs_on = {provider}
        """The providers that do its heavy work. On a GPU, this is known only after the first call."""

    @cached_property
    def _session(self) -> ort.InferenceSession:
        options, provider = ort.SessionOptions(), PROVIDERS[self._provider]
        if provider not in ort.get_available_providers():
            raise InputError(f"this build of ONNX Runtime has no {self._provider} provider")
        options.intra_op_num_threads = 1
        options.enable_cpu_mem_arena = False  # An arena, even a shared one, keeps its peak for ever.
        options.log_severity_level = 4  # It would write errors, which it also raises, to a stalled journal.
        if self._provider != "cpu":
            self._profile = tempfile.TemporaryDirectory()
            options.enable_profiling, options.profile_file_prefix = True, f"{self._profile.name}/first-call"
        providers = [provider, PROVIDERS["cuda"]] if self._provider == "tensorrt" else [provider]
        try:
            session = ort.InferenceSession(self._graph, options, providers=providers)
        except Exception as error:  # ONNX Runtime's errors share no narrower base class.
            name = self._graph if isinstance(self._graph, Path) else "a model"
            raise InputError(f"{name} cannot be loaded: {error}") from error
        if provider not in session.get_providers():
            raise InputError(f"this build of ONNX Runtime cannot start the {self._provider} provider")
        session.disable_fallback()  # It would move to the CPU for good after one failure, and tell nobody.
        return session

    @cached_property
    def _shapes(self) -> dict[str, list[int]]:
        return {given.name: given.shape for given in self._session.get_inputs()}

    def __call__(self, *inputs: Samples) -> list[Samples]:
        outputs: list[Samples] = self._session.run(None, dict(zip(self._shapes, inputs, strict=True)))
        if self._profile:
            self._read_profile()
        return outputs

    def zero_state(self) -> list[Samples]:
        """Zeros for every input but the first."""
        return [np.zeros(shape, np.float32) for shape in list(self._shapes.values())[1:]]

    def _read_profile(self) -> None:
        with self._lock:
            if self._profile:
                with self._profile:
                    profile = json.loads(Path(self._session.end_profiling()).read_bytes())
                self.runs_on, self._profile = placement.providers_in(profile), None
