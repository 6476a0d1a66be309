"""The three forms of the default models agree: trainable weights, INT8 graphs, and graphs for a GPU."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import soundfile
import torch

from agent.detect import bundle
from agent.detect.runtime import Model
from agent.media import gate
from agent.media.frontend import levelled
from scripts.export.floating import has_integer_ops
from scripts.networks.catalogue import DETECTORS, restored
from scripts.networks.gate import GateNetwork
from tests.rig import CLIPS

WEIGHTS = Path(__file__).parents[2] / "weights"


@pytest.fixture(scope="module", params=["genuine", "synthetic"])
def speech(request):
    return levelled(soundfile.read(CLIPS / f"{request.param}.wav", dtype="float32")[0][4_000:28_000])


@pytest.fixture(scope="module")
def for_gpu():
    """The graphs that a GPU would get, run on the CPU."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bundle, "Model", lambda path, provider: Model(path))
        return bundle.Bundle(provider="cuda")


@pytest.mark.parametrize("name", DETECTORS)
def test_the_trainable_weights_score_as_the_shipped_graphs(engine, speech, name):
    trained = restored(DETECTORS[name](), WEIGHTS / f"{name}.pt")(torch.from_numpy(speech)[None]).item()
    assert engine.bundle.detectors[name].start()(speech) == pytest.approx(trained, abs=0.4)


def test_the_gates_trainable_weights_are_those_that_ship():
    rows = np.random.default_rng(0).normal(size=(20, gate.FEATURES)).astype(np.float32)
    state = np.zeros(gate.STATE, np.float32)
    trained = restored(GateNetwork(), WEIGHTS / "gate.pt").one_leg(torch.tensor(rows), torch.tensor(state))
    assert Model(bundle.DEFAULT / "gate.onnx")(rows, state)[0] == pytest.approx(trained[0].tolist(), abs=1e-3)


def test_the_graphs_for_a_gpu_score_as_the_integer_ones(engine, for_gpu, speech):
    found, wanted = (
        [d.start()(speech) for d in each.detectors.values()] for each in (for_gpu, engine.bundle)
    )
    assert found != wanted
    assert found == pytest.approx(wanted, abs=0.4)
    assert for_gpu.embed(speech) @ engine.bundle.embed(speech) > 0.999


def test_a_gpu_gets_no_integer_operator():
    manifest = json.loads((bundle.DEFAULT / bundle.MANIFEST).read_bytes())
    files = {manifest["gpu"].get(name, name) for name in manifest["sha256"]}
    assert [name for name in files if has_integer_ops(onnx.load(bundle.DEFAULT / name))] == []


def test_the_meters_hear_noise_and_cost_no_second_encoding(speech, monkeypatch):
    models, calls, run = bundle.Bundle(), [], Model.__call__
    monkeypatch.setattr(Model, "__call__", lambda self, *given: calls.append(given) or run(self, *given))
    noisy = levelled(speech + np.random.default_rng(0).normal(0, 0.02, len(speech)).astype(np.float32))
    names = models.first_stage, *models.meters
    clean, heard = ({name: models.detectors[name].start()(x) for name in names} for x in (speech, noisy))
    assert heard["noise"] > clean["noise"] + 0.3
    assert sum(given[0].ndim == 2 for given in calls) == 2 * 6
