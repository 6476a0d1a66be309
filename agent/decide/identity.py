"""What a leg's voice says about its verdict: the Identity Sensitivity Score, and whom it sounds like.

The score is Dar and Ross's, from "Probing Speaker Identity Sensitivity in Audio Deepfake Detectors".
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from agent.decide.voiceprints import Gallery
from agent.media.audio import Samples
from agent.settings import Policy

CLONE_SLACK = 0.1
"""A clone is less like its original than the person's own calls are, by about this much similarity."""


def sensitivity(log_odds: float, similarities: Samples, alpha: float) -> float:
    """The interquartile range of the spoof probabilities, as each prototype's similarity nudges them."""
    nudged = (1 + np.tanh((log_odds + alpha * similarities.astype(np.float64)) / 2)) / 2
    low, high = np.quantile(nudged, [0.25, 0.75])
    return float(high - low)


@dataclass(frozen=True)
class Resemblance:
    similarities: Samples
    """To the prototypes chosen for this voice."""
    sounds_like: tuple[str, float] | None
    may_imitate: tuple[str, float] | None = None
    """The same, by the looser standard that suits a clone."""

    def iss(self, log_odds: Mapping[str, float], alpha: float) -> dict[str, float]:
        if len(self.similarities) < 2:
            return {}
        return {
            name: round(sensitivity(odds, self.similarities, alpha), 5) for name, odds in log_odds.items()
        }

    def naming(self) -> dict[str, Any]:
        """The event fields that name the enrolled person, if there is one."""
        if self.sounds_like is None:
            return {}
        return {"sounds_like": self.sounds_like[0], "similarity": round(self.sounds_like[1], 3)}


@dataclass(frozen=True)
class Speakers:
    """The known voices that a leg's are compared with."""

    reference: Gallery
    enrolled: Gallery
    prototypes: int = Policy.iss_prototypes
    match: float = Policy.match_threshold
    baselines: Mapping[str, float] = field(default_factory=dict)
    """The calibrated log-odds of each enrolled person's own recordings, where the models have scored them."""

    def resemblance(self, embedding: Samples) -> Resemblance:
        """The prototypes are the reference set's first, leaving out any that could be the caller's own."""
        others, enrolled = self.reference.similarities(embedding), self.enrolled.similarities(embedding)
        near = None
        if len(enrolled) and enrolled.max() >= self.match - CLONE_SLACK:
            near = self.enrolled.names[int(enrolled.argmax())], float(enrolled.max())
        named = near if near and near[1] >= self.match else None
        return Resemblance(others[others < self.match][: self.prototypes], named, near)
