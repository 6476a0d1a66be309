from itertools import pairwise

import pytest

from scripts.benchmark import arithmetic, models
from scripts.benchmark.__main__ import DEMO


def test_the_arithmetic_counted_is_that_of_the_layers():
    columns, widths, expected = 8000 / 3, (4, 32, 32, 64, 64, 64, 64), 0
    for inputs, outputs in pairwise(widths):
        skip = 3 * inputs * outputs * (inputs != outputs)
        expected += columns * (18 * 6 * inputs * outputs + 17 * (6 * outputs * outputs + skip))
        columns /= 3
    assert arithmetic.integer_macs()["aasist"] == pytest.approx(expected, rel=0.05)


def test_every_detector_is_timed_beside_the_plain_recipe(monkeypatch, engine):
    monkeypatch.setattr(models, "ROUNDS", 1)
    monkeypatch.setattr(models, "CALL_S", 8)
    monkeypatch.setattr(models, "SEGMENTS", 5)  # More blocks than the shared encoder remembers.
    [sheet] = models.measure(DEMO, None)
    rows = {name: cells for name, *cells in sheet.rows}
    for name in (*engine.tables.weights, models.WHOLE):
        cost, ratio, _ = rows[name]
        assert float(cost) == pytest.approx(float(rows[models.PLAIN][0]) / float(ratio), rel=0.05, abs=0.01)
    assert rows["aasist"][-1].endswith("%")
