import math

import numpy as np
import pytest

from agent.decide.tables import Scope, Table
from scripts.reproduce.decisions import Outcome, Utterance, decide, platt

AS_IS = Table("as is", Scope(("L16",)), (1.0,) * 16, (0.0,) * 16, 0)
CALLS = [
    Utterance(True, 5.0, [3, 3, *[-9] * 14]),  # Right at 0.5 s, and surely wrong from then on.
    Utterance(False, 1.9, [-3, 0, *[-3] * 6]),  # One step is not enough: right at 1 s.
    Utterance(True, 0.9, [1, 1, 1, 1]),  # Never sure.
]


def test_outcomes_match_those_worked_out_by_hand():
    outcome = decide(CALLS, AS_IS)
    assert outcome == Outcome(3, 2, 0, 1, 1, pytest.approx(0.5 + 1 + 0.9), pytest.approx(4.0375 + 1.9 + 0.9))
    assert (outcome.error, outcome.whole_error, outcome.gain) == (0, 0.5, 1)


def test_the_floor_bars_short_prefixes_and_their_gain():
    outcome = decide(CALLS, AS_IS, floor_s=1.5)
    assert (outcome.commits, outcome.wrong, outcome.gain) == (2, 1, 0)
    assert outcome.waited_s == pytest.approx(1.75 + 1.75 + 0.9)


def test_no_commits_give_no_error_rate():
    assert math.isnan(decide(CALLS[2:], AS_IS).error)


def test_pooling_weighs_each_call_the_same():
    assert Outcome.pooled(decide([call], AS_IS, floor_s=1.5) for call in CALLS).error == 0.5


def test_each_prefix_length_gets_its_own_calibrator():
    rng, gaps = np.random.default_rng(0), np.linspace(0, 1, 16)
    table = platt([Utterance(sign > 0, 5, rng.normal(sign * gaps)) for sign in (-1, 1) * 2000])
    np.testing.assert_allclose(table.slopes, 2 * gaps, atol=0.2)  # The true log-odds of two unit Gaussians.
    np.testing.assert_allclose(table.offsets, 0, atol=0.2)
