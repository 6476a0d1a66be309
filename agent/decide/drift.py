"""Notices when the calls stop resembling those that a table was fitted on."""

import math
import threading
from collections import defaultdict, deque
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from agent.decide.tables import Spread, Tables
from agent.events.types import Drift

LEGS = 150
"""The latest legs of each table that are compared with its reference."""
ERRORS = 4.0
"""Standard errors by which a mean must exceed the expected one."""


def excess(
    values: np.ndarray[Any, Any], genuine: Spread, fake: Spread, fake_share: float
) -> tuple[float, float]:
    """The expected mean of such a mix of calls, and by how many standard errors these exceed it."""
    mix = ((1 - fake_share, genuine), (fake_share, fake))
    expected = sum(share * spread.mean for share, spread in mix)
    variance = sum(
        share * spread.deviation**2 * (1 / len(values) + share / spread.count) for share, spread in mix
    )
    variance += fake_share * (fake.mean - genuine.mean) ** 2 / len(values)  # The share is an estimate.
    return expected, float(values.mean() - expected) / math.sqrt(variance + 1e-12)


class DriftMonitor:
    """Watches each leg's first answer. Threads may share it.

    Only a change for the worse counts: scores or ISS that rise. More fakes than usual are not drift, so the
    reference is mixed to match the share of legs that score like fakes.
    """

    def __init__(self, tables: Tables) -> None:
        self._references = {table.name: table.reference for table in tables.tables if table.reference}
        self._recent: dict[str, deque[tuple[float, float]]] = defaultdict(lambda: deque(maxlen=LEGS))
        self._lock = threading.Lock()

    def observe(self, table: str | None, scores: Mapping[str, float], iss: float | None) -> Drift | None:
        """Takes those fields of an answer. Gives an event at most once in every `LEGS` legs of a table."""
        if table not in self._references or iss is None:
            return None
        reference = self._references[table]
        with self._lock:
            recent = self._recent[table]
            recent.append((scores["fused"], iss))
            if len(recent) < LEGS:
                return None
            fused, sensitivities = np.array(recent).T
            fake_share = min(2 * float(np.mean(fused > reference["spoof_score"].median)), 1)
            measures: dict[Literal["score", "iss"], Any] = {"score": fused, "iss": sensitivities}
            for measure, values in measures.items():
                expected, errors = excess(
                    values, reference[f"bonafide_{measure}"], reference[f"spoof_{measure}"], fake_share
                )
                if errors > ERRORS:
                    recent.clear()
                    mean = round(float(values.mean()), 4)
                    return Drift(
                        table=table, measure=measure, mean=mean, expected=round(expected, 4), legs=LEGS
                    )
        return None
