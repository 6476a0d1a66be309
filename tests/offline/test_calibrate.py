from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from agent.decide.stopping import StepScores
from agent.decide.tables import log_odds
from agent.errors import InputError
from agent.media.audio import Channel
from agent.offline import calibrate, metrics, refit, site, tuning
from agent.offline.cliplist import Clip
from agent.offline.trials import Result, Trial
from agent.settings import Policy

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


def test_a_meter_corrects_the_scale_of_damaged_calls():
    rng, made = np.random.default_rng(0), []
    for spoof, damaged in [(False, 0), (True, 0), (False, 1), (True, 1)] * 600:
        # Damage halves the distance between the classes, and lowers both.
        scores = {"good": rng.normal((4 - 2 * damaged) * (spoof - 0.5) - damaged), "room": damaged}
        steps = [StepScores(step, scores, Channel("PCMU")) for step in range(16)]
        made.append(Result(Trial((Clip(Path(), spoof, "", "-", "-"),), None), steps, []))
    tables = calibrate.fit(made, {"gate": "g", "good": "a", "room": "b"}, 0.01, 0.03, meters=["room"])
    assert list(tables.weights) == ["good"]
    odds = [tables.weigh({"good": 0.5, "room": room}, Channel("PCMU"), 15)[0] for room in (0, 1)]
    assert odds == pytest.approx([4 * 0.5, 2 * (0.5 + 1)], abs=0.4)


def at_a_site(count, seed, shift=0.0):
    return [
        Result(
            Trial((replace(result.trial.clip, path=Path(str(index))),), None),
            [replace(s, scores={**s.scores, "good": s.scores["good"] + shift}) for s in result.steps],
            [],
        )
        for index, result in enumerate(results(count, seed)[: 2 * count])
    ]


@pytest.mark.parametrize("seed", range(4))
def test_a_refit_on_two_dozen_calls_keeps_the_tables_and_accuses_no_more(fitted, seed):
    after = refit.refit(fitted, at_a_site(12, seed), 0.002, 0.03)
    assert [table.name for table in after.tables] == [table.name for table in fitted.tables]
    assert after.weights["good"] == pytest.approx(fitted.weights["good"], rel=0.05)
    assert after.spoof_threshold >= fitted.spoof_threshold
    assert after.bonafide_threshold <= fitted.bonafide_threshold
    at_threshold = {"good": log_odds(fitted.spoof_threshold) / 3, "noise": 0}
    was, now = (tables.weigh(at_threshold, Channel("PCMU"), 15)[0] for tables in (fitted, after))
    assert now == pytest.approx(was, abs=0.2)


def test_a_refit_on_many_calls_follows_the_site(fitted):
    after = refit.refit(fitted, at_a_site(1500, 5, shift=1), 0.002, 0.03)
    assert after.notes["adjusted"]
    assert after.weigh({"good": 1, "noise": 0}, Channel("PCMU"), 15)[0] == pytest.approx(0, abs=0.7)


def test_a_refit_that_cross_validates_worse_changes_no_weight(fitted):
    tried = [refit.refit(fitted, at_a_site(12, seed), 0.002, 0.03) for seed in range(8)]
    kept = [after for after in tried if not after.notes["adjusted"]]
    assert kept
    assert all((after.weights, after.tables) == (fitted.weights, fitted.tables) for after in kept)


def test_a_refit_notices_swapped_labels(fitted):
    with pytest.raises(InputError, match="labels swapped"):
        refit.refit(fitted, results(20, 0, swapped=True), 0.01, 0.03)
