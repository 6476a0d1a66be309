import numpy as np
import pytest

from agent.decide.identity import sensitivity


@pytest.mark.parametrize(
    ("log_odds", "cosines", "alpha", "expected"),
    [
        # The quartiles of five are the second and the fourth: σ(1) − σ(−1).
        (0, [0.4, -0.2, 0, 0.2, -0.4], 5, 0.731059 - 0.268941),
        (2, [0.4, -0.2, 0, 0.2, -0.4], 5, 0.952574 - 0.731059),
        # Those of ten lie at ranks 2.25 and 6.75, among σ(−1), σ(−0.5) … σ(3.5).
        (-1, np.arange(10) / 10, 5, (0.25 * 0.880797 + 0.75 * 0.924142) - (0.75 * 0.5 + 0.25 * 0.622459)),
        (1, [0.3] * 10, 5, 0),
        (2000, [-1, 0, 1], 5, 0),
    ],
)
def test_iss_matches_values_worked_out_on_paper(log_odds, cosines, alpha, expected):
    assert sensitivity(log_odds, np.array(cosines, np.float32), alpha) == pytest.approx(expected, abs=1e-5)
