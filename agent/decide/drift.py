"""Notices when the calls stop resembling those that a table was fitted on."""

import math
import threading
from collections import defaultdict, deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from agent.decide.tables import Spread, Tables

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

    def observe(self, answer: Mapping[str, Any]) -> dict[str, Any] | None:
        """A `drift` event, at most once in every `LEGS` legs of a table."""
        name = answer["table"]
        if name not in self._references or answer["iss"] is None:
            return None
        reference = self._references[name]
        with self._lock:
            recent = self._recent[name]
            recent.append((answer["scores"]["fused"], answer["iss"]))
            if len(recent) < LEGS:
                return None
            scores, iss = np.array(recent).T
            fake_share = min(2 * float(np.mean(scores > reference["spoof_score"].median)), 1)
            for measure, values in (("score", scores), ("iss", iss)):
                expected, errors = excess(
                    values, reference[f"bonafide_{measure}"], reference[f"spoof_{measure}"], fake_share
                )
                if errors > ERRORS:
                    recent.clear()
                    means = {"mean": round(float(values.mean()), 4), "expected": round(expected, 4)}
                    return {"event": "drift", "table": name, "measure": measure, **means, "legs": LEGS}
        return None
