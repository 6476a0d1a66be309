"""The stopping rule, over one stretch of speech."""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from agent.decide.policy import Policy
from agent.decide.tables import Tables, log_odds
from agent.detect.window import LAST_STEP, STEP_SECONDS
from agent.media.audio import Channel

Verdict = Literal["spoof", "bonafide"]

MAX_WINDOWS = 3
RECHECK_SPOOF_S = 8.0
"""Speech that a re-examination must hear before it accuses."""


@dataclass(frozen=True, slots=True)
class Look:
    """The detectors' raw scores for one window, as far as one of its steps."""

    step: int
    scores: Mapping[str, float]
    channel: Channel


@dataclass(frozen=True, slots=True)
class Evidence:
    """Means over some speech. Windows of one voice are far from independent, so they never add up."""

    seconds: float = 0.0
    log_odds: float = 0.0
    scores: Mapping[str, float] | None = None
    table: str | None = None

    def __add__(self, later: "Evidence") -> "Evidence":
        if self.scores is None or later.scores is None:
            return self if later.scores is None else later
        seconds = self.seconds + later.seconds
        share = later.seconds / seconds
        scores = {name: old + share * (later.scores[name] - old) for name, old in self.scores.items()}
        return Evidence(
            seconds, self.log_odds + share * (later.log_odds - self.log_odds), scores, later.table
        )


class Examination:
    """Weighs up to three windows, and ends early with a verdict.

    Every look is another chance to accuse a real caller. So the `number`th examination of a leg
    needs `number` times the odds of the first, and more speech.
    """

    def __init__(self, tables: Tables, policy: Policy, number: int = 1) -> None:
        self._tables = tables
        self._policy = policy
        self._first = number == 1
        bonafide, spoof = policy.thresholds(tables.bonafide_threshold, tables.spoof_threshold)
        self._clear_at = log_odds(bonafide)
        self._accuse_at = log_odds(spoof)
        self._handicap = math.log(number)
        self._whole = Evidence()
        self._latest: deque[Evidence] = deque(maxlen=policy.steps)
        self.windows = 0
        self.closest = -math.inf
        """The highest spoof threshold, in log-odds, that would have been passed."""
        self.clearest = math.inf
        """Likewise the lowest bonafide threshold."""
        self.evidence = Evidence()
        self.verdict: Verdict | None = None

    @property
    def over(self) -> bool:
        nothing_to_follow = not self._first and self.windows > 0 and self._whole.log_odds < 0
        return self.verdict is not None or self.windows == MAX_WINDOWS or nothing_to_follow

    def wants(self, step: int) -> bool:
        return STEP_SECONDS[step] >= self._policy.min_speech_s

    def weigh(self, look: Look) -> None:
        """Update the evidence, without deciding."""
        table = self._tables.pick(look.channel)
        odds = table.log_odds(self._tables.fuse(look.scores), look.step)
        self.evidence = self._whole + Evidence(STEP_SECONDS[look.step], odds, look.scores, table.name)

    def step(self, look: Look) -> None:
        self.weigh(look)
        if look.step == LAST_STEP:
            self._whole = self.evidence
            self.windows += 1
        self._latest.append(self.evidence)
        if len(self._latest) < self._policy.steps:
            return
        held = [evidence.log_odds for evidence in self._latest]
        if self._first or self.evidence.seconds >= RECHECK_SPOOF_S:
            self.closest = max(self.closest, min(held) - self._handicap)
        self.clearest = min(self.clearest, max(held))
        if self.closest >= self._accuse_at:
            self.verdict = "spoof"
        elif self.clearest <= self._clear_at:
            self.verdict = "bonafide"
