"""Other people's networks, exported by us, against their authors' own code.

The recorded outputs are that code's. To check them, install `speechbrain`, and set RAWNET2_REFERENCE to
LA/Baseline-RawNet2/model.py of github.com/asvspoof-challenge/2021.
"""

import os
import runpy

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from agent.detect.bundle import Bundle  # noqa: E402
from scripts.export import published  # noqa: E402
from tests.export import seeded  # noqa: E402

RAWNET2_LOG_ODDS = [-1.21189, -1.35563, -1.31496]
ECAPA_EVERY_32ND = [
    [-0.1199, 0.00193, -0.05832, 0.01785, -0.02566, -0.01695],
    [-0.1036, 0.03084, -0.02669, 0.00832, -0.07082, -0.01494],
    [-0.10256, 0.01873, -0.04555, 0.03804, -0.06675, -0.02447],
]


@pytest.fixture(scope="module")
def checkpoints():
    layouts = {"rawnet2-asvspoof2021": seeded.rawnet2_layout(), "ecapa-speechbrain": seeded.ecapa_layout()}
    return {name: seeded.checkpoint(layout) for name, layout in layouts.items()}


@pytest.fixture(scope="module")
def exported(checkpoints, tmp_path_factory):
    """For each kind of bundle, RawNet2's scores and ECAPA's embeddings of the sounds."""
    folder, outputs = tmp_path_factory.mktemp("bundles"), {}
    published.export(folder, checkpoints)
    for kind in ("fp32", "int8"):
        bundle = Bundle(folder / kind)
        scores = [bundle.detectors["rawnet2-asvspoof2021"].start()(sound) for sound in seeded.sounds()]
        embeddings = [bundle.speaker(sound[None])[0][0] for sound in seeded.sounds()]
        outputs[kind] = np.array(scores), np.array(embeddings)
    return outputs


def test_rawnet2_gives_the_recorded_log_odds_of_spoof(exported):
    np.testing.assert_allclose(exported["fp32"][0], RAWNET2_LOG_ODDS, atol=1e-4)


def test_ecapa_gives_the_recorded_embeddings(exported):
    np.testing.assert_allclose(exported["fp32"][1][:, ::32], ECAPA_EVERY_32ND, atol=1e-4)


def test_int8_stays_close_to_fp32(exported):
    (scores, embeddings), (rough_scores, rough_embeddings) = exported["fp32"], exported["int8"]
    np.testing.assert_allclose(rough_scores, scores, atol=0.06)
    assert (embeddings * rough_embeddings).sum(axis=1).min() > 0.999


def test_a_checkpoint_that_lacks_a_layer_is_refused(checkpoints, tmp_path):
    for name, weights in checkpoints.items():
        with pytest.raises(RuntimeError, match="Missing key"):
            published.export(tmp_path, {name: dict(list(weights.items())[1:])})


def official_rawnet2(weights, sounds):
    """Its training labels are 0 for spoof and 1 for bona fide."""
    path = os.environ.get("RAWNET2_REFERENCE") or pytest.skip("needs RAWNET2_REFERENCE")
    sizes = {"first_conv": 1024, "in_channels": 1, "filts": [20, [20, 20], [20, 128], [128, 128]]}
    sizes |= {"nb_fc_node": 1024, "gru_node": 1024, "nb_gru_layer": 3, "nb_classes": 2}
    model = runpy.run_path(path)["RawNet"](sizes, "cpu").eval()
    model.load_state_dict(weights)
    with torch.no_grad():
        spoof, bonafide = model(torch.tensor(np.array([np.resize(sound, 64_600) for sound in sounds]))).T
    return (spoof - bonafide).numpy()


def official_ecapa(weights, sounds):
    pytest.importorskip("speechbrain")
    from speechbrain.lobes.features import Fbank
    from speechbrain.lobes.models.ECAPA_TDNN import ECAPA_TDNN
    from speechbrain.processing.features import InputNormalization

    model = ECAPA_TDNN(80, channels=[1024, 1024, 1024, 1024, 3072]).eval()
    model.load_state_dict(weights)
    bank, centre, whole = (
        Fbank(n_mels=80),
        InputNormalization(norm_type="sentence", std_norm=False),
        torch.ones(1),
    )
    with torch.no_grad():
        rows = [model(centre(bank(torch.tensor(sound[None])), whole), whole)[0, 0] for sound in sounds]
    return torch.nn.functional.normalize(torch.stack(rows)).numpy()


def test_rawnet2_matches_the_challenge_baseline(checkpoints, exported):
    expected = official_rawnet2(checkpoints["rawnet2-asvspoof2021"], seeded.sounds())
    np.testing.assert_allclose(RAWNET2_LOG_ODDS, expected, atol=2e-5)
    np.testing.assert_allclose(exported["fp32"][0], expected, atol=1e-4)


def test_ecapa_matches_speechbrain(checkpoints, exported):
    expected = official_ecapa(checkpoints["ecapa-speechbrain"], seeded.sounds())
    np.testing.assert_allclose(ECAPA_EVERY_32ND, expected[:, ::32], atol=2e-5)
    np.testing.assert_allclose(exported["fp32"][1], expected, atol=1e-4)
