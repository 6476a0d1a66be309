from pathlib import Path

import numpy as np
import pytest

from agent.decide.policy import Policy
from agent.decide.stopping import StepScores
from agent.decide.tables import log_odds
from agent.errors import InputError
from agent.media.audio import Channel
from agent.offline import calibrate, metrics, site, tuning
from agent.offline.cliplist import Clip
from agent.offline.trials import Result, Trial

MODELS = {"gate": "g", "good": "a", "noise": "b"}
APART = {"PCMU": 3.0, "GSM": 1.5}


def results(count, seed, swapped=False):
    """Unit normals `APART` from each other, so the true log-odds are the score times that distance."""
    rng, made = np.random.default_rng(seed), []
    for codec, apart in APART.items():
        for spoof in (False, True) * count:
            scores = {"good": rng.normal(apart * (spoof - 0.5)), "noise": rng.normal()}
            looks = [StepScores(step, scores, Channel(codec, 64000)) for step in range(16)]
            made.append(Result(Trial((Clip(Path(), spoof != swapped, "", "-", "-"),), None), looks, []))
    return made


@pytest.fixture(scope="module")
def fitted():
    return calibrate.fit(results(1000, 0), MODELS, accused=0.002, cleared=0.03)


def test_each_channel_gets_its_true_log_odds(fitted):
    for codec, apart in APART.items():
        odds = fitted.pick(Channel(codec)).log_odds(fitted.fuse({"good": 1, "noise": 0}), 15)
        assert odds == pytest.approx(apart, rel=0.12)
    assert fitted.weights["noise"] < 0.05 * fitted.weights["good"]
    assert fitted.harshest.name == "gsm"


def test_the_thresholds_hold_their_budgets_on_new_calls(fitted):
    fresh = results(2000, 1)
    lows, highs = np.array([calibrate.extremes(result, fitted, Policy()) for result in fresh]).T
    spoof = np.array([result.trial.clip.spoof for result in fresh])
    assert 0 < np.mean(highs[~spoof] >= log_odds(fitted.spoof_threshold)) < 0.005
    assert 0 < np.mean(lows[spoof] <= log_odds(fitted.bonafide_threshold)) < 0.03
    assert site.caught(fitted) == pytest.approx(
        np.mean(highs[spoof][:2000] >= log_odds(fitted.spoof_threshold)), abs=0.04
    )


def test_too_few_clips_are_refused():
    with pytest.raises(InputError, match="needs 10 bonafide and 10 spoof"):
        calibrate.fit(results(4, 0), MODELS, 0.01, 0.03)


def test_swapped_labels_are_refused():
    with pytest.raises(InputError, match="labels swapped"):
        calibrate.fit(results(100, 0, swapped=True), MODELS, 0.01, 0.03)


def test_a_site_threshold_keeps_its_rate_with_the_promised_confidence():
    rng = np.random.default_rng(0)
    limits = [log_odds(site.threshold(rng.normal(1, 1, 400).tolist(), 0.02)) for _ in range(300)]
    assert 0.92 < np.mean(np.array(limits) > 1 + 2.054) < 1  # 2% of a unit normal lies above 2.054.


def test_a_site_is_told_how_many_calls_a_rate_needs():
    with pytest.raises(InputError, match=r"50 legs .* 1% needs at least 99, or 299"):
        site.threshold([0.0] * 50, 0.01)


def test_alpha_is_the_largest_that_keeps_the_ranking():
    cosines = [np.array([-0.2, 0.2])] * 2
    assert tuning.largest_alpha(np.array([-3, 3]), cosines, [False, True]) == 5
    assert tuning.largest_alpha(np.array([-0.5, 0.5]), cosines, [False, True]) == 2


def test_metrics_match_values_worked_out_on_paper():
    scores, spoof = [1, 2, 3, 5, 4, 6, 7, 8], [0, 0, 0, 0, 1, 1, 1, 1]
    assert metrics.equal_error_rate(scores, spoof) == 0.25
    assert metrics.area_under_curve(scores, spoof) == 15 / 16
    assert metrics.caught_at(scores, spoof, 0) == 0.75
    assert metrics.equal_error_rate([1] * 8, spoof) == metrics.area_under_curve([1] * 8, spoof) == 0.5
    assert metrics.calibration_error(np.full(4, 0.8), np.array([True, False, False, False])) == pytest.approx(
        0.3
    )
