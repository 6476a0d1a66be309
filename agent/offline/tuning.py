"""Sets what depends on the decisions themselves: the ISS settings, and the references for drift."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from agent.decide.identity import sensitivity
from agent.decide.tables import Spread, Tables
from agent.media.audio import Samples
from agent.offline.calibrate import FEWEST_CLIPS
from agent.offline.metrics import Floats
from agent.offline.trials import Result

ALPHAS = (5.0, 4.0, 3.0, 2.0, 1.0, 0.5)
FEWEST_TO_RETUNE = 500
"""With fewer calls, tables that have ISS settings keep them."""
FLAGGED = 0.12
"""The share of calibration calls above the ISS threshold."""


def largest_alpha(fused: Floats, similarities: Sequence[Samples], spoof: Sequence[bool]) -> float:
    """The largest that keeps fakes ranked above genuine calls, whichever prototype nudges each."""
    lows, highs = np.array([(row.min(), row.max()) for row in similarities]).T
    fake = np.array(spoof)
    for alpha in ALPHAS:
        if np.median((fused + alpha * lows)[fake]) > np.median((fused + alpha * highs)[~fake]):
            return alpha
    return ALPHAS[-1]


def spread(values: Sequence[float]) -> Spread:
    mean, deviation, median = (round(float(figure(values)), 5) for figure in (np.mean, np.std, np.median))
    return Spread(mean, deviation, median, len(values))


def tune(tables: Tables, results: Sequence[Result]) -> Tables:
    """`results` were played against `tables`. Without a speaker model there is nothing to set."""
    voiced = [
        (result, result.voice.similarities)
        for result in results
        if result.voice and result.answer["iss_scores"]
    ]
    spoof = [result.trial.clip.spoof for result, _ in voiced]
    if len(set(spoof)) < 2 or (len(voiced) < FEWEST_TO_RETUNE and tables.iss_threshold < 1):
        return tables
    fused = np.array([result.answer["scores"]["fused"] for result, _ in voiced])
    alpha = largest_alpha(fused, [similarities for _, similarities in voiced], spoof)
    iss = [
        sensitivity(score, similarities, alpha)
        for score, (_, similarities) in zip(fused, voiced, strict=True)
    ]
    measures: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for (result, _), score, value in zip(voiced, fused, iss, strict=True):
        label = "spoof" if result.trial.clip.spoof else "bonafide"
        measures[result.answer["table"]][f"{label}_score"].append(score)
        measures[result.answer["table"]][f"{label}_iss"].append(value)
    references = {
        name: {key: spread(values) for key, values in own.items()}
        for name, own in measures.items()
        if len(own) == 4 and min(map(len, own.values())) >= FEWEST_CLIPS
    }
    return replace(
        tables,
        tables=tuple(
            replace(table, reference=references.get(table.name, table.reference)) for table in tables.tables
        ),
        iss_alpha=alpha,
        iss_threshold=round(float(np.quantile(iss, 1 - FLAGGED)), 5),
    )
