"""ISS beside its two controls: the margin, and ISS with the embeddings dealt out to the wrong clips."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from agent.decide.identity import sensitivity
from agent.decide.tables import Tables
from agent.media.audio import Samples
from agent.offline.metrics import Floats, area_under_curve
from scripts.reproduce.decisions import ratio

SHUFFLES = 10
RESAMPLES = 1000

Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Risks:
    """The last axis of each is the clip."""

    log_odds: Floats
    wrong: Flags
    iss: Floats
    shuffled: Floats

    @classmethod
    def of(cls, log_odds: Floats, similarities: Samples, spoof: Flags) -> "Risks":
        def iss(rows: Samples) -> Floats:
            return np.array(
                [sensitivity(*pair, Tables.iss_alpha) for pair in zip(log_odds, rows, strict=True)]
            )

        rng = np.random.default_rng(0)
        shuffled = np.array([iss(rng.permutation(similarities)) for _ in range(SHUFFLES)])
        return cls(log_odds, (log_odds > 0) != spoof, iss(similarities), shuffled)

    @property
    def margin(self) -> Floats:
        """Nearness to the boundary on ISS's scale, p(1 − p). It knows nothing of the voice."""
        return np.asarray(special.expit(self.log_odds) * special.expit(-self.log_odds))

    def among(self, chosen: NDArray[Any]) -> "Risks":
        return Risks(*(values[..., chosen] for values in vars(self).values()))

    def each(self, measure: Callable[[Floats, Any], float], against: NDArray[Any]) -> tuple[float, ...]:
        """A measure of ISS, of the margin, and its median over the shuffles."""
        shuffled = float(np.median([measure(risk, against) for risk in self.shuffled]))
        return measure(self.iss, against), measure(self.margin, against), shuffled

    def lead_over_margin(self) -> tuple[float, float]:
        """A 95% interval for ISS's AUC less the margin's, from resampling the clips."""
        if math.isnan(auc(self.iss, self.wrong)):
            return math.nan, math.nan
        rng, count = np.random.default_rng(0), len(self.wrong)
        draws = (self.among(rng.integers(count, size=count)) for _ in range(RESAMPLES))
        leads = [auc(draw.iss, draw.wrong) - auc(draw.margin, draw.wrong) for draw in draws]
        low, high = np.nanquantile(leads, [0.025, 0.975])
        return low, high


def auc(risk: Floats, wrong: Flags) -> float:
    return area_under_curve(risk, wrong) if 0 < wrong.sum() < len(wrong) else math.nan


def wrong_over_right(risk: Floats, wrong: Flags) -> float:
    if not 0 < wrong.sum() < len(wrong):
        return math.nan
    return ratio(float(np.median(risk[wrong])), float(np.median(risk[~wrong])))


def movement(risk: Floats, moved: Floats) -> float:
    """How many times as far the riskiest quarter moved as the safest."""
    ranked, quarter = moved[np.argsort(risk)], max(len(risk) // 4, 1)
    return ratio(ranked[-quarter:].mean(), ranked[:quarter].mean())
