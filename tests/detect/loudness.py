"""The smallest waveform-to-score model that a user might bring."""

import json

import onnx

GRAPH = """<ir_version: 8, opset_import: ["": 17]>
loudness (float[1, 8000] audio) => (float[1, 1] score) { size = Abs(audio)  score = ReduceMean(size) }"""


def add_loudness_detector(folder):
    onnx.save(onnx.parser.parse_model(GRAPH), folder / "loudness.onnx")
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["detectors"]["loudness"] = {"model": "loudness.onnx", "window": 8000}
    (folder / "manifest.json").write_text(json.dumps(manifest))
