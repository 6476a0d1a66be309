"""All that stands behind one decision, and the event fields that tell it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from agent.decide.evidence import Evidence, Verdict
from agent.decide.identity import Resemblance
from agent.decide.tables import Tables, probability
from agent.settings import Policy


def p_spoof(evidence: Evidence) -> float | None:
    return round(probability(evidence.log_odds), 5) if evidence.seconds else None


@dataclass(frozen=True)
class Decision:
    evidence: Evidence
    scores: Mapping[str, float]
    """Uncalibrated log-odds, by detector and `fused`. Empty where nothing was scored."""
    iss: Mapping[str, float]
    iss_threshold: float
    naming: Mapping[str, Any]

    @classmethod
    def of(cls, evidence: Evidence, voice: Resemblance | None, tables: Tables, policy: Policy) -> "Decision":
        scores = {}
        if raw := evidence.scores:
            scores = {name: raw[name] for name in tables.weights} | {"fused": tables.fuse(raw)}
        iss = voice.iss(scores, policy.iss_alpha or tables.iss_alpha) if voice else {}
        threshold = policy.iss_threshold or tables.iss_threshold
        return cls(evidence, scores, iss, threshold, voice.naming() if voice else {})

    @property
    def lean(self) -> Verdict | None:
        if not self.evidence.seconds:
            return None
        return "spoof" if self.evidence.log_odds > 0 else "bonafide"

    @property
    def flagged(self) -> bool:
        return self.iss.get("fused", 0) > self.iss_threshold

    def summary(self) -> dict[str, Any]:
        return {"p_spoof": p_spoof(self.evidence), "iss": self.iss.get("fused")}

    def fields(self) -> dict[str, Any]:
        scores = {name: round(score, 3) for name, score in self.scores.items()}
        workings = {"scores": scores, "iss_scores": dict(self.iss), "table": self.evidence.table}
        return {**self.summary(), **self.naming, **workings}
