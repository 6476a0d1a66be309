"""The tables that say which legs are analysed, with what, and how they are judged."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from agent import numbers, stored

SHIPPED_MODELS = stored.shipped("models")
SHIPPED_TABLES = stored.shipped("calibration_tables")
MOST_STEPS = 16
"""Those of the first window."""
DIRECTIONS = ("caller", "callee")
OPEN_RANGES = {
    "theta": (0.5, 1),
    "spoof_threshold": (0.5, 1),
    "bonafide_threshold": (0, 0.5),
    "iss_prototypes": (1, 1000),
    "iss_alpha": (0, 100),
    "iss_threshold": (0, 1),
    "match_threshold": (0, 1),
}


@dataclass(frozen=True)
class LegFilter:
    """The [filter] table. A leg is never left out for something that its source does not tell."""

    directions: tuple[str, ...] = DIRECTIONS
    """Whose voices are analysed."""
    numbers: tuple[str, ...] = ()
    """If given, only calls from or to these."""
    ignore_speakers: tuple[str, ...] = ()
    """Numbers whose voice is not analysed when they are called. A calling number can be forged."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "directions", tuple(each.strip().lower() for each in self.directions))
        if not self.directions or not set(self.directions) <= set(DIRECTIONS):
            raise ValueError(f'directions must hold "caller", "callee" or both, not {list(self.directions)}')
        for key in ("numbers", "ignore_speakers"):
            try:
                object.__setattr__(self, key, numbers.listed(getattr(self, key)))
            except ValueError as error:
                raise ValueError(f"{key} {error}") from None

    def admits(self, details: Mapping[str, str]) -> bool:
        direction = details.get("direction")
        if direction in DIRECTIONS and direction not in self.directions:
            return False
        if (
            direction == "callee"
            and "callee" in details
            and _matches(details["callee"], self.ignore_speakers)
        ):
            return False
        parties = [details.get(party) for party in DIRECTIONS]
        return not self.numbers or any(not number or _matches(number, self.numbers) for number in parties)


def _matches(number: str, patterns: tuple[str, ...]) -> bool:
    given = numbers.bare(number[:200]) if patterns else ""
    return any(fnmatchcase(given, pattern) or numbers.same(given, pattern) for pattern in patterns)


@dataclass(frozen=True)
class PoolSettings:
    """The [pool] table."""

    threads: int = field(default_factory=lambda: min(len(os.sched_getaffinity(0)), 4))
    max_legs: int = 1000
    max_wait_s: float = 30.0
    no_media_s: float = 10.0

    def __post_init__(self) -> None:
        for key, value in vars(self).items():
            if not value > 0:
                raise ValueError(f"{key} must be above 0, not {value}")
        if self.threads > 256:
            raise ValueError(f"threads must be at most 256, not {self.threads}")


@dataclass(frozen=True)
class ModelSettings:
    """The `[models]` table."""

    bundle: Path = SHIPPED_MODELS
    tables: Path = SHIPPED_TABLES / "default.json"
    prototypes: Path = SHIPPED_TABLES / "prototypes.json"
    enrollments: Path = field(default_factory=lambda: stored.state("enrollments.json"))
    """Nobody is enrolled while this file does not exist."""
    provider: Literal["cpu", "cuda", "tensorrt"] = "cpu"
    prompts: Path | None = None

    @property
    def prompt_store(self) -> Path:
        """Beside the enrollments, unless it is set. No prompt is registered while it does not exist."""
        return self.prompts or self.enrollments.with_name("prompts.json")


@dataclass(frozen=True)
class Policy:
    """The [decision] table."""

    spoof_threshold: float | None = None
    """Commit `spoof` at this `p_spoof` or above. The default comes with the calibration tables."""
    bonafide_threshold: float | None = None
    """Commit `bonafide` at this `p_spoof` or below. The default comes with the calibration tables."""
    theta: float | None = None
    """Both thresholds at once, as θ and 1 − θ."""
    steps: int = 2
    """How many consecutive steps must pass a threshold for the first answer."""
    min_speech_s: float = 1.5
    """Steps with less speech than this do not count."""
    recheck_s: float | None = None
    """Accepted and ignored, since every second of a leg is analysed."""
    iss_prototypes: int = 10
    iss_alpha: float | None = None
    iss_threshold: float | None = None
    """The defaults of these two come with the calibration tables."""
    defer_flagged: bool = False
    """Hold back a commit whose ISS is above the threshold."""
    match_threshold: float = 0.56
    """Name an enrolled person at this similarity or above. The default suits the default speaker model."""
    report_voiceprints: bool = False
    """Put an accused voice's embedding in `leg_end`, so that it can be recognised on other calls."""

    def __post_init__(self) -> None:
        if self.theta is not None and (self.spoof_threshold, self.bonafide_threshold) != (None, None):
            raise ValueError(
                "theta sets both thresholds, so leave out spoof_threshold and bonafide_threshold"
            )
        for key, (low, high) in OPEN_RANGES.items():
            value = getattr(self, key)
            if value is not None and not low < value < high:
                raise ValueError(f"{key} must be above {low} and below {high}, not {value}")
        if not 1 <= self.steps <= MOST_STEPS:
            raise ValueError(f"steps must be from 1 to {MOST_STEPS}, not {self.steps}")
        if not 0 <= self.min_speech_s <= 4:
            raise ValueError(f"min_speech_s must be from 0 to 4, not {self.min_speech_s}")

    def thresholds(self, bonafide: float, spoof: float) -> tuple[float, float]:
        """The thresholds in force, given the tables' own."""
        if self.theta is not None:
            return 1 - self.theta, self.theta
        return self.bonafide_threshold or bonafide, self.spoof_threshold or spoof
