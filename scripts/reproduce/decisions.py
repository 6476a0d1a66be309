"""The streaming paper's calibrators and measures. The stopping rule is the daemon's own."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from agent.decide.stopping import StepScores, StoppingRule
from agent.decide.tables import Scope, Table, Tables
from agent.detect.window import LAST_STEP, STEP_SECONDS
from agent.media.audio import Channel
from agent.offline.calibrate import logistic
from agent.offline.metrics import equal_error_rate
from agent.settings import Policy

THETA = 0.9
FLOOR_S = Policy.min_speech_s


@dataclass(frozen=True)
class Utterance:
    spoof: bool
    seconds: float
    scores: Sequence[float]
    """One for each step, until the utterance or the window ends."""

    def score(self, step: int) -> float:
        return self.scores[min(step, len(self.scores) - 1)]

    def waited_s(self, step: int) -> float:
        return min(STEP_SECONDS[step], self.seconds)


def eer(utterances: Sequence[Utterance], step: int = LAST_STEP) -> float:
    return equal_error_rate([each.score(step) for each in utterances], [each.spoof for each in utterances])


def platt(utterances: Sequence[Utterance]) -> Table:
    """A regression of its own for each prefix length, where the product's tables share one."""
    spoof, ones = np.array([each.spoof for each in utterances], dtype=float), np.ones(len(utterances))
    fitted = [
        logistic(np.column_stack([ones, [each.score(step) for each in utterances]]), spoof, ones, np.zeros(2))
        for step in range(len(STEP_SECONDS))
    ]
    offsets, slopes = map(tuple, np.transpose(fitted).tolist())
    return Table("paper", Scope(("L16",)), slopes, offsets, len(utterances))


@dataclass(frozen=True)
class Outcome:
    """Counts, so that channels can be pooled."""

    calls: int
    commits: int
    wrong: int
    """Of the commits."""
    whole_wrong: int
    """Of as many whole-utterance decisions, taking the surest."""
    forced_wrong: int
    """Of all whole-utterance decisions."""
    waited_s: float
    whole_s: float
    """In all. A call with no commit waits to its end."""

    @classmethod
    def pooled(cls, outcomes: Iterable["Outcome"]) -> "Outcome":
        return cls(*map(sum, zip(*(vars(outcome).values() for outcome in outcomes), strict=True)))

    @property
    def coverage(self) -> float:
        return self.commits / self.calls

    @property
    def error(self) -> float:
        return ratio(self.wrong, self.commits)

    @property
    def whole_error(self) -> float:
        return ratio(self.whole_wrong, self.commits)

    @property
    def gain(self) -> float:
        """The share of whole-utterance scoring's errors that streaming avoids, at equal coverage."""
        return 1 - ratio(self.wrong, self.whole_wrong)


def ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


def decide(
    utterances: Sequence[Utterance], table: Table, theta: float = THETA, floor_s: float = 0
) -> Outcome:
    tables = Tables({"score": ""}, {"score": 1}, 0, 1 - theta, theta, (table,))
    policy = Policy(min_speech_s=floor_s)
    commits, waited_s = [], 0.0
    for each in utterances:
        rule, step = StoppingRule(tables, policy), 0
        while step < len(each.scores) and not rule.verdict:
            if rule.wants(step):
                rule.step(StepScores(step, {"score": each.scores[step]}, Channel("L16")))
            step += 1
        waited_s += each.waited_s(step - 1)
        if rule.verdict:
            commits.append((rule.verdict == "spoof") != each.spoof)
    whole = np.array([table.log_odds(each.scores[-1], LAST_STEP) for each in utterances])
    wrong = ((whole > 0) != [each.spoof for each in utterances])[np.argsort(-np.abs(whole), kind="stable")]
    whole_s = sum(each.waited_s(LAST_STEP) for each in utterances)
    whole_wrong = int(wrong[: len(commits)].sum())
    return Outcome(
        len(utterances), len(commits), sum(commits), whole_wrong, int(wrong.sum()), waited_s, whole_s
    )
