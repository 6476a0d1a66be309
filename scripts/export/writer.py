"""Writes a model bundle: its ONNX files and its manifest."""

import hashlib
from functools import partial
from pathlib import Path
from typing import Any

import onnx

from agent import stored
from agent.detect import bundle
from scripts.export import graphs
from scripts.export.floating import floating, has_integer_ops
from scripts.networks.base import Streaming
from scripts.networks.resnet import DAMAGE, ResNet


class BundleWriter:
    """Without a gate of its own, a bundle gets the default one."""

    def __init__(self, folder: Path, gate: onnx.ModelProto | None = None, **settings: Any) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._checksums: dict[str, str] = {}
        self._detectors: dict[str, Any] = {}
        self._for_gpu: dict[str, str] = {}
        self._manifest = {"band_hz": None, **settings, "detectors": self._detectors, "gpu": self._for_gpu}
        self._manifest["gate"] = {
            "model": self._file("gate", gate or onnx.load(bundle.DEFAULT / "gate.onnx"))
        }

    def streaming(self, name: str, model: Streaming, encoder: onnx.ModelProto) -> None:
        self._detectors[name] = {
            "encoder": self._file(f"{name}-encoder", encoder),
            "head": self._file(f"{name}-head", graphs.head(model, model.score)),
            **{key: getattr(model, key) for key in ("block", "overlap", "warmup_frames", "fill_frames")},
        }
        if isinstance(model, ResNet):
            self._detectors[name]["shared"] = True
            self._manifest["meters"] = {
                kind: self._detectors[name]
                | {"head": self._file(f"{kind}-head", graphs.head(model, partial(model.meter, kind)))}
                for kind in DAMAGE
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
        if has_integer_ops(graph):
            self._for_gpu[name] = self._file(f"{stem}-gpu", floating(graph))
        return name
