"""What a leg's voice says about its verdict: the Identity Sensitivity Score, and whom it sounds like.

The score is Dar and Ross's, from "Probing Speaker Identity Sensitivity in Audio Deepfake Detectors".
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from agent.decide.voiceprints import Voices
from agent.detect.runtime import Model
from agent.media.audio import Samples

PROTOTYPES = 10
MATCH = 0.56
"""The similarity at which the default speaker model takes two voices for one."""


def sensitivity(log_odds: float, similarities: Samples, alpha: float) -> float:
    """The interquartile range of the spoof probabilities, as each prototype's similarity nudges them."""
    nudged = (1 + np.tanh((log_odds + alpha * similarities.astype(np.float64)) / 2)) / 2
    low, high = np.quantile(nudged, [0.25, 0.75])
    return float(high - low)


@dataclass(frozen=True)
class Voice:
    similarities: Samples
    """To the prototypes chosen for this leg."""
    sounds_like: tuple[str, float] | None

    def iss(self, log_odds: Mapping[str, float], alpha: float) -> dict[str, float]:
        if len(self.similarities) < 2:
            return {}
        return {
            name: round(sensitivity(odds, self.similarities, alpha), 5) for name, odds in log_odds.items()
        }


@dataclass(frozen=True)
class Identity:
    model: Model
    reference: Voices
    enrolled: Voices
    prototypes: int = PROTOTYPES
    match: float = MATCH

    def voice(self, speech: Samples) -> Voice:
        """The prototypes are the reference set's first, leaving out any that could be the caller's own."""
        embedding = self.model(speech[None])[0][0]
        others, enrolled = self.reference.similarities(embedding), self.enrolled.similarities(embedding)
        best = max(
            zip(self.enrolled.names, enrolled.tolist(), strict=True), key=lambda pair: pair[1], default=None
        )
        return Voice(
            others[others < self.match][: self.prototypes], best if best and best[1] >= self.match else None
        )
