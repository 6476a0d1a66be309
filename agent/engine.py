"""The models, tables and policy that all legs share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent.decide import tables
from agent.decide.policy import Policy
from agent.detect import bundle
from agent.detect.runtime import PROVIDERS
from agent.leg import Leg, LegInfo


@dataclass(frozen=True)
class ModelSettings:
    """The `[models]` table."""

    bundle: Path = bundle.DEFAULT
    tables: Path = tables.DEFAULT
    provider: str = "cpu"

    def __post_init__(self) -> None:
        if self.provider not in PROVIDERS:
            raise ValueError(f"provider must be one of {', '.join(PROVIDERS)}, not {self.provider!r}")


class Engine:
    """Threads can share it: ONNX Runtime releases the GIL."""

    def __init__(self, models: ModelSettings | None = None, policy: Policy | None = None) -> None:
        self.models = models or ModelSettings()
        self.policy = policy or Policy()
        self.bundle = bundle.Bundle(self.models.bundle, self.models.provider)
        self.tables = tables.Tables.load(self.models.tables, self.bundle.scoring_checksums)

    def describe(self) -> dict[str, Any]:
        bonafide, spoof = self.policy.thresholds(self.tables.bonafide_threshold, self.tables.spoof_threshold)
        return {
            "models": {name: checksum[:12] for name, checksum in self.bundle.checksums.items()},
            "provider": self.models.provider,
            "spoof_threshold": spoof,
            "bonafide_threshold": bonafide,
        }

    def open(self, info: LegInfo) -> Leg:
        return Leg(info, self.bundle, self.tables, self.policy)
