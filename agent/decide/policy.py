"""The settings of the decisions: the `[decision]` table."""

from dataclasses import dataclass

from agent.decide import identity
from agent.decide.tables import Tables, log_odds
from agent.detect.window import STEP_SECONDS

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
class Policy:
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
    iss_prototypes: int = identity.PROTOTYPES
    iss_alpha: float | None = None
    iss_threshold: float | None = None
    """The defaults of these two come with the calibration tables."""
    defer_flagged: bool = False
    """Hold back a commit whose ISS is above the threshold."""
    match_threshold: float = identity.MATCH
    """Name an enrolled person at this similarity or above."""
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
        if not 1 <= self.steps <= len(STEP_SECONDS):
            raise ValueError(f"steps must be from 1 to {len(STEP_SECONDS)}, not {self.steps}")
        if not 0 <= self.min_speech_s <= 4:
            raise ValueError(f"min_speech_s must be from 0 to 4, not {self.min_speech_s}")

    def thresholds(self, bonafide: float, spoof: float) -> tuple[float, float]:
        """The thresholds in force, given the tables' own."""
        if self.theta is not None:
            return 1 - self.theta, self.theta
        return self.bonafide_threshold or bonafide, self.spoof_threshold or spoof

    def log_odds_thresholds(self, tables: Tables) -> tuple[float, float]:
        bonafide, spoof = self.thresholds(tables.bonafide_threshold, tables.spoof_threshold)
        return log_odds(bonafide), log_odds(spoof)
