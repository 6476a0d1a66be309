"""The fitted settings of the analysis that follows a leg's first answer. They are part of the tables."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Monitoring:
    """Scores are in calibrated log-odds. The defaults are cautious, for tables that hold no such settings.

    `python -m scripts.measure.monitoring` fits them.
    """

    screen_slope: float = 1.0
    screen_offset: float = 0.0
    """These two turn the first stage's score into an estimate of what all the detectors would say."""
    screen_threshold: float = 0.0
    """The other detectors run on a segment whose estimate is at least this."""
    margin: float = 0.0
    """To be accused, a run of one voice's speech must on average pass the spoof threshold by this much,"""
    brevity: float = 4.0
    """and by this much divided by its length in seconds,"""
    familiarity: float = 3.0
    """and by this much more if the voice had been heard for a while before the run."""
    doubt: float = 1.0
    """A run that reaches this, less its allowance for brevity, keeps the leg from ending `bonafide`."""
    same_voice: float = 0.27
    """The similarity at which a segment is taken for a voice that the leg already has."""
    baseline_rise: float = 3.5
    baseline_floor: float = 0.0
    """A voice like an enrolled person's is reported when that far above their baseline, and above this."""

    def __post_init__(self) -> None:
        if not all(map(math.isfinite, vars(self).values())):
            raise ValueError("every monitoring setting must be a finite number")
