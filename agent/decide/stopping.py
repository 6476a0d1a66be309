"""The stopping rule that gives a leg's first answer, from its first window of speech."""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass

from agent.decide.evidence import Evidence, Verdict
from agent.decide.tables import Tables, log_odds
from agent.detect.window import LAST_STEP, STEP_SECONDS
from agent.media.audio import Channel
from agent.settings import Policy


@dataclass(frozen=True, slots=True)
class StepScores:
    """The detectors' raw scores for a window, as far as one of its steps."""

    step: int
    scores: Mapping[str, float]
    channel: Channel


class StoppingRule:
    """Gives a verdict once enough consecutive steps have passed a threshold."""

    def __init__(self, tables: Tables, policy: Policy) -> None:
        self._tables = tables
        self._policy = policy
        self._clear_at, self._accuse_at = map(
            log_odds, policy.thresholds(tables.bonafide_threshold, tables.spoof_threshold)
        )
        self._latest: deque[float] = deque(maxlen=policy.steps)
        self.peak = -math.inf
        """The highest spoof threshold, in log-odds, that would have been passed."""
        self.trough = math.inf
        """The lowest bonafide threshold, in log-odds, that would have been passed."""
        self.evidence = Evidence()
        self.verdict: Verdict | None = None

    def wants(self, step: int) -> bool:
        """The last steps always count, so that a verdict is possible however late the first may be."""
        return STEP_SECONDS[step] >= self._policy.min_speech_s or step > LAST_STEP - self._policy.steps

    def weigh(self, scored: StepScores) -> None:
        """Update the evidence, without deciding."""
        odds, table = self._tables.weigh(scored.scores, scored.channel, scored.step)
        if not math.isfinite(odds):
            raise ValueError("a detector's score is not a number")
        seconds = STEP_SECONDS[scored.step]
        self.evidence = Evidence(seconds, odds, scored.scores, table.name, seconds)

    def step(self, scored: StepScores) -> None:
        self.weigh(scored)
        self._latest.append(self.evidence.log_odds)
        if len(self._latest) < self._policy.steps:
            return
        self.peak, self.trough = max(self.peak, min(self._latest)), min(self.trough, max(self._latest))
        if self.peak >= self._accuse_at:
            self.verdict = "spoof"
        elif self.trough <= self._clear_at:
            self.verdict = "bonafide"
