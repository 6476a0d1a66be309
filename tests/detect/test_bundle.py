import json
import shutil

import numpy as np
import onnx
import pytest

from agent.detect.bundle import DEFAULT, Bundle
from agent.errors import InputError
from tests.detect.loudness import add_loudness_detector


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(DEFAULT, tmp_path / "bundle")


def change(folder, edit):
    manifest = json.loads((folder / "manifest.json").read_text())
    edit(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


def test_the_default_models_are_small_and_convolve_in_integers():
    assert sum(path.stat().st_size for path in DEFAULT.iterdir()) < 60e6
    for path in [*DEFAULT.glob("*-encoder.onnx"), DEFAULT / "ecapa.onnx"]:
        graph = onnx.load(path).graph
        dequantised = {node.output[0] for node in graph.node if node.op_type == "DequantizeLinear"}
        assert all(set(node.input[:2]) <= dequantised for node in graph.node if node.op_type == "Conv")
        assert {weights.data_type for weights in graph.initializer} & {
            onnx.TensorProto.INT8,
            onnx.TensorProto.UINT8,
        }


def test_signed_weights_cannot_saturate_on_processors_without_vnni():
    """Those add two products of a byte and a weight in 16 bits."""
    peaks = [
        np.abs(onnx.numpy_helper.to_array(weights).astype(int)).max()
        for path in DEFAULT.glob("*.onnx")
        for weights in onnx.load(path).graph.initializer
        if weights.data_type == onnx.TensorProto.INT8
    ]
    assert 255 < 2 * 255 * max(peaks) < 2**15


def test_a_bundle_that_is_not_warmed_loads_only_what_is_used(folder):
    change(folder, lambda manifest: manifest.update(detectors={"mine": {"model": "manifest.json"}}))
    assert Bundle(folder, warm=False).speaker(np.ones((1, 16_000), np.float32))[0].shape == (1, 192)


def test_a_score_depends_on_the_prefix_and_not_on_the_steps_before(engine):
    speech = np.random.default_rng(0).normal(0, 0.08, 20_000).astype(np.float32)
    for detector in engine.bundle.detectors.values():
        stepwise = detector.start()
        scores = [stepwise(speech[:end]) for end in range(2000, 20_001, 2000)]
        assert scores[-1] == detector.start()(speech) != scores[4]


def test_a_users_own_detector_needs_only_a_manifest_entry(folder):
    add_loudness_detector(folder)
    assert Bundle(folder).detectors["loudness"].start()(np.full(4000, -0.25, np.float32)) == pytest.approx(
        0.25, abs=1e-3
    )


def test_a_changed_setting_changes_the_checksum(folder, engine):
    change(folder, lambda manifest: manifest["detectors"]["rawnet2"].update(fill_frames=3))
    assert {name for name, _ in Bundle(folder).checksums.items() - engine.bundle.checksums.items()} == {
        "rawnet2"
    }


def test_a_damaged_model_is_refused(folder):
    with (folder / "gate.onnx").open("ab") as file:
        file.write(b"\0")
    with pytest.raises(InputError, match=r"gate\.onnx does not match its checksum"):
        Bundle(folder)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"model": "absent.onnx"}, "absent.onnx: No such file"),
        ({"model": "manifest.json"}, "cannot be loaded"),
        ({"model": "gate.onnx"}, "detector mine .* fails"),
        ({"model": "gate.onnx", "windows": 3}, "windows"),
    ],
)
def test_a_wrong_entry_names_its_cause(folder, entry, message):
    change(folder, lambda manifest: manifest.update(detectors={"mine": entry}))
    with pytest.raises(InputError, match=message):
        Bundle(folder)
