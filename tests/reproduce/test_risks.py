import math

import numpy as np

from scripts.reproduce.risks import Risks, auc, movement, wrong_over_right


def test_the_controls_expose_an_iss_that_is_only_the_margin():
    rng, spoof = np.random.default_rng(0), np.arange(400) < 200
    risks = Risks.of(rng.normal(np.where(spoof, 5, -5), 3), rng.normal(0, 0.1, (400, 10)), spoof)
    areas, (low, high) = risks.each(auc, risks.wrong), risks.lead_over_margin()
    assert min(areas) > 0.8
    assert np.ptp(areas) < 0.03
    assert low < 0.005
    assert high < 0.03


def test_the_controls_fall_to_chance_where_the_voice_alone_tells_of_errors():
    rng, wrong = np.random.default_rng(0), np.arange(400) < 100
    similarities = rng.normal(0, np.where(wrong, 0.2, 0.01)[:, None], (400, 10))
    risks = Risks.of(rng.uniform(1, 2, 400), similarities, ~wrong)
    np.testing.assert_allclose(risks.each(auc, risks.wrong), [1, 0.5, 0.5], atol=0.1)
    assert risks.lead_over_margin()[0] > 0.3


def test_ratios_match_those_worked_out_by_hand():
    risk = np.array([8.0, 1, 2, 3])
    assert wrong_over_right(risk, risk == 8) == 4
    assert movement(risk, np.array([6.0, 2, 100, 100])) == 3
    assert math.isnan(wrong_over_right(risk, risk < 0))
    assert math.isnan(auc(risk, risk < 0))
