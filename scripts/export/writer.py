"""Writes a model bundle: its ONNX files and its manifest."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx

from agent import stored
from agent.detect import bundle
from agent.media.frontend import Band
from scripts.export import graphs
from scripts.networks.base import Streaming

Quantiser = Callable[[onnx.ModelProto], onnx.ModelProto]


class BundleWriter:
    """Without a gate of its own, a bundle gets the default one."""

    def __init__(self, folder: Path, band: Band | None = None, gate: onnx.ModelProto | None = None) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._checksums: dict[str, str] = {}
        self._detectors: dict[str, Any] = {}
        self._manifest: dict[str, Any] = {"band_hz": band, "detectors": self._detectors}
        self._manifest["gate"] = {
            "model": self._file("gate", gate or onnx.load(bundle.DEFAULT / "gate.onnx"))
        }

    def streaming(self, name: str, model: Streaming, encoder: onnx.ModelProto) -> None:
        self._detectors[name] = {
            "encoder": self._file(f"{name}-encoder", encoder),
            "head": self._file(f"{name}-head", graphs.head(model)),
            **{key: getattr(model, key) for key in ("block", "overlap", "warmup_frames", "fill_frames")},
        }

    def whole_window(self, name: str, graph: onnx.ModelProto, window: int) -> None:
        file = self._file(name, graph)
        self._detectors[name] = {"model": file, "window": window, "spoof_output": 0, "bonafide_output": 1}

    def speaker(self, graph: onnx.ModelProto) -> None:
        self._manifest["speaker"] = {"model": self._file("ecapa", graph)}

    def finish(self) -> None:
        stored.write(
            self._folder / bundle.MANIFEST, bundle.FORMAT, self._manifest | {"sha256": self._checksums}
        )

    def _file(self, stem: str, graph: onnx.ModelProto) -> str:
        name, content = f"{stem}.onnx", graph.SerializeToString()
        (self._folder / name).write_bytes(content)
        self._checksums[name] = hashlib.sha256(content).hexdigest()
        return name
