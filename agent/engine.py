"""The models, tables and policy that all legs share."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agent.decide import tables, voiceprints
from agent.decide.identity import Identity
from agent.decide.policy import Policy
from agent.decide.voiceprints import Voices
from agent.detect import bundle
from agent.detect.runtime import PROVIDERS
from agent.leg import Leg, LegInfo


@dataclass(frozen=True)
class ModelSettings:
    """The `[models]` table."""

    bundle: Path = bundle.DEFAULT
    tables: Path = tables.DEFAULT
    prototypes: Path = voiceprints.REFERENCE
    enrollments: Path = field(default_factory=voiceprints.default_store)
    """Nobody is enrolled while this file does not exist."""
    provider: str = "cpu"

    def __post_init__(self) -> None:
        if self.provider not in PROVIDERS:
            raise ValueError(f"provider must be one of {', '.join(PROVIDERS)}, not {self.provider!r}")


def load_identity(models: ModelSettings, loaded: bundle.Bundle, policy: Policy) -> Identity | None:
    """None for a bundle without a speaker model."""
    if loaded.speaker is None:
        return None
    model = loaded.checksums["speaker"]
    enrolled = voiceprints.load(models.enrollments) if models.enrollments.exists() else {}
    reference = Voices(voiceprints.load(models.prototypes), model)
    return Identity(
        loaded.speaker, reference, Voices(enrolled, model), policy.iss_prototypes, policy.match_threshold
    )


class Engine:
    """Threads can share it: ONNX Runtime releases the GIL."""

    def __init__(self, models: ModelSettings | None = None, policy: Policy | None = None) -> None:
        self.models = models or ModelSettings()
        self.policy = policy or Policy()
        self.bundle = bundle.Bundle(self.models.bundle, self.models.provider)
        self.tables = tables.Tables.load(self.models.tables, self.bundle.scoring_checksums)
        self.identity = load_identity(self.models, self.bundle, self.policy)

    def describe(self) -> dict[str, Any]:
        bonafide, spoof = self.policy.thresholds(self.tables.bonafide_threshold, self.tables.spoof_threshold)
        return {
            "models": {name: checksum[:12] for name, checksum in self.bundle.checksums.items()},
            "provider": self.models.provider,
            "spoof_threshold": spoof,
            "bonafide_threshold": bonafide,
            "enrolled": len(self.identity.enrolled.names) if self.identity else 0,
            "warnings": self.warnings(),
        }

    def warnings(self) -> list[str]:
        """What is switched off for want of an admin's hand. None of it is worth stopping detection for."""
        if self.identity is None:
            return ["the bundle has no speaker model, so there is no ISS and nobody is named"]
        return [
            f"{len(voices.stale)} voiceprints in {path} come from another speaker model and are not used: "
            "re-enroll them with `ringtrue enroll add --replace`"
            for voices, path in (
                (self.identity.reference, self.models.prototypes),
                (self.identity.enrolled, self.models.enrollments),
            )
            if voices.stale
        ]

    def open(self, info: LegInfo) -> Leg:
        return Leg(info, self.bundle, self.tables, self.policy, self.identity)
