"""What the detectors say of some speech."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Verdict = Literal["spoof", "bonafide"]


@dataclass(frozen=True, slots=True)
class Evidence:
    """Means over some speech. One voice's segments are far from independent, so their odds never add up."""

    seconds: float = 0.0
    log_odds: float = 0.0
    scores: Mapping[str, float] | None = None
    """The detectors' raw scores, over the part of the speech that all of them scored."""
    table: str | None = None
    scored_s: float = 0.0
    """The length of that part. The rest has only the first stage's estimate."""

    def __add__(self, later: "Evidence") -> "Evidence":
        if not (self.seconds and later.seconds):
            return self if self.seconds else later
        seconds, scored_s = self.seconds + later.seconds, self.scored_s + later.scored_s
        scores = self.scores or later.scores
        if self.scores and later.scores:
            share = later.scored_s / scored_s
            scores = {name: old + share * (later.scores[name] - old) for name, old in self.scores.items()}
        odds = self.log_odds + (later.log_odds - self.log_odds) * later.seconds / seconds
        return Evidence(seconds, odds, scores, later.table, scored_s)
