"""All that stands behind one decision, and the event fields that tell it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from agent.decide.examination import Evidence, Verdict
from agent.decide.identity import Voice
from agent.decide.policy import Policy
from agent.decide.tables import Tables, probability


@dataclass(frozen=True)
class Finding:
    evidence: Evidence
    scores: Mapping[str, float]
    """Uncalibrated log-odds, by detector and `fused`. Empty where nothing was scored."""
    iss: Mapping[str, float]
    iss_threshold: float
    sounds_like: tuple[str, float] | None

    @classmethod
    def of(cls, evidence: Evidence, voice: Voice | None, tables: Tables, policy: Policy) -> "Finding":
        scores = {**evidence.scores, "fused": tables.fuse(evidence.scores)} if evidence.scores else {}
        iss = voice.iss(scores, policy.iss_alpha or tables.iss_alpha) if voice else {}
        return cls(
            evidence,
            scores,
            iss,
            policy.iss_threshold or tables.iss_threshold,
            voice.sounds_like if voice else None,
        )

    @property
    def lean(self) -> Verdict | None:
        if not self.scores:
            return None
        return "spoof" if self.evidence.log_odds > 0 else "bonafide"

    @property
    def flagged(self) -> bool:
        return self.iss.get("fused", 0) > self.iss_threshold

    def summary(self) -> dict[str, Any]:
        fields: dict[str, Any] = {
            "p_spoof": round(probability(self.evidence.log_odds), 5) if self.scores else None,
            "iss": self.iss.get("fused"),
        }
        if self.sounds_like:
            fields |= {"sounds_like": self.sounds_like[0], "similarity": round(self.sounds_like[1], 3)}
        return fields

    def workings(self) -> dict[str, Any]:
        scores = {name: round(score, 3) for name, score in self.scores.items()}
        return {"scores": scores, "iss_scores": dict(self.iss), "table": self.evidence.table}
