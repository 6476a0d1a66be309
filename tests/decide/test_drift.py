import numpy as np
import pytest

from agent.decide.drift import LEGS, DriftMonitor
from agent.decide.identity import sensitivity
from agent.offline.tuning import spread
from tests.scripted import table, tables

COSINES = np.linspace(-0.2, 0.2, 10)


def answers(count, fakes=0.0, genuine_mean=-3.0, seed=1):
    rng = np.random.default_rng(seed)
    scores = rng.normal(np.where(rng.random(count) < fakes, 3, genuine_mean), 1.5)
    return [{"table": "g711", "scores": {"fused": s}, "iss": sensitivity(s, COSINES, 5)} for s in scores]


@pytest.fixture
def monitor():
    reference = {}
    for label, fakes in (("bonafide", 0), ("spoof", 1)):
        calls = answers(500, fakes, seed=0)
        reference[f"{label}_score"] = spread([call["scores"]["fused"] for call in calls])
        reference[f"{label}_iss"] = spread([call["iss"] for call in calls])
    return DriftMonitor(tables(table(reference=reference)))


@pytest.mark.parametrize("traffic", [{}, {"fakes": 0.5}, {"fakes": 1}, {"genuine_mean": -5}])
def test_more_fakes_or_cleaner_calls_are_not_drift(monitor, traffic):
    assert not any(monitor.observe(**answer) for answer in answers(2000, **traffic))


def test_genuine_calls_that_score_higher_are_drift_and_are_not_reported_at_every_leg(monitor):
    assert not any(monitor.observe(**answer) for answer in answers(500))
    found = [monitor.observe(**answer) for answer in answers(2 * LEGS, genuine_mean=-1.5)]
    first, second = (index for index, event in enumerate(found) if event)
    assert second - first == LEGS
    assert found[first].table == "g711"
    assert found[first].mean > found[first].expected


def test_unscored_legs_are_passed_over(monitor):
    assert monitor.observe(None, {}, None) is None
