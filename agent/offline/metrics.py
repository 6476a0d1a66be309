"""Figures of merit for scores where higher means more likely positive."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


def error_curve(scores: ArrayLike, positive: ArrayLike) -> tuple[Floats, Floats]:
    """The shares of false alarms and of misses, as the threshold falls through every distinct score."""
    order = np.argsort(scores)[::-1]
    ranked, hits = np.asarray(scores)[order], np.asarray(positive, dtype=bool)[order]
    last_of_tie = np.append(ranked[1:] != ranked[:-1], True)
    false_alarms = np.append(0, np.cumsum(~hits)[last_of_tie]) / np.sum(~hits)
    return false_alarms, 1 - np.append(0, np.cumsum(hits)[last_of_tie]) / np.sum(hits)


def equal_error_rate(scores: ArrayLike, positive: ArrayLike) -> float:
    false_alarms, misses = error_curve(scores, positive)
    return float(np.interp(0, false_alarms - misses, false_alarms))


def caught_at(scores: ArrayLike, positive: ArrayLike, false_alarm_rate: float) -> float:
    false_alarms, misses = error_curve(scores, positive)
    return float(1 - misses[false_alarms <= false_alarm_rate].min())


def area_under_curve(scores: ArrayLike, positive: ArrayLike) -> float:
    false_alarms, misses = error_curve(scores, positive)
    return float(np.sum(np.diff(false_alarms) * (1 - (misses[1:] + misses[:-1]) / 2)))


def reliability(chances: Floats, positive: NDArray[np.bool_]) -> tuple[Floats, Floats, Floats]:
    """For each tenth of probability with any cases: their weight, mean probability and share of positives.

    The classes weigh the same, because the probabilities are at even prior odds.
    """
    weights = np.where(positive, 0.5 / positive.sum(), 0.5 / (~positive).sum())
    tenths = np.minimum(chances * 10, 9).astype(int)
    mass, said, seen = np.array([np.bincount(tenths, weights * x, 10) for x in (1, chances, positive)])
    return mass[mass > 0], said[mass > 0] / mass[mass > 0], seen[mass > 0] / mass[mass > 0]


def calibration_error(chances: Floats, positive: NDArray[np.bool_]) -> float:
    mass, said, seen = reliability(chances, positive)
    return float(mass @ np.abs(said - seen))
