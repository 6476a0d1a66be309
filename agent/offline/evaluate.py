"""Figures of accuracy from played trials, with intervals from resampling speakers."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from agent.decide.identity import sensitivity
from agent.decide.tables import Tables, probability
from agent.offline import metrics
from agent.offline.channels import Route
from agent.offline.cliplist import Clip
from agent.offline.trials import Result, Trial

RESAMPLES = 300
MOST_JOINED = 100

Calls = NDArray[np.void]
CALL = np.dtype(
    [
        ("spoof", "?"),
        ("speaker", "i4"),
        ("p_spoof", "f8"),  # At the end of the first window, whatever was decided before it.
        ("verdict", "U8"),
        ("decided_s", "f8"),
    ]
)


@dataclass(frozen=True)
class Figure:
    value: float
    low: float
    high: float


def joined(clips: Sequence[Clip], route: Route | None, seconds: float) -> Iterator[Trial]:
    """One long call for each known speaker, repeating their clips where those are too few."""
    voices: dict[tuple[Any, ...], list[Clip]] = defaultdict(list)
    for clip in clips:
        if clip.speaker:
            voices[clip.spoof, clip.source, clip.generator, clip.speaker].append(clip)
    return (Trial(tuple(own[:MOST_JOINED]), route, seconds) for own in voices.values())


def calls_of(results: Sequence[Result], tables: Tables) -> Calls:
    speakers: dict[str, int] = {}
    rows = []
    for result in results:
        clip, chance = result.trial.clip, np.nan
        for last in result.steps[-1:]:
            chance = probability(tables.weigh(last.scores, last.channel, last.step)[0])
        decided_s = next((event["speech_s"] for event in result.events if event["event"] == "commit"), np.nan)
        speaker = speakers.setdefault(clip.speaker or str(clip.path), len(speakers))
        rows.append((clip.spoof, speaker, chance, result.events[-1]["verdict"], decided_s))
    return np.array(rows, CALL)


def rows(results: Sequence[Result], calls: Calls) -> Iterator[dict[str, Any]]:
    """What became of each call, for grouping in other ways."""
    for result, call in zip(results, calls, strict=True):
        end, numbers = result.events[-1], {"window_p_spoof": call["p_spoof"], "decided_s": call["decided_s"]}
        yield {
            "path": str(result.trial.clip.path),
            "label": "spoof" if result.trial.clip.spoof else "bonafide",
            **{key: end.get(key) for key in ("verdict", "reason", "p_spoof", "p_peak", "speech_s")},
            "first_answer": result.answer.get("verdict", "deferred"),
            "first_p_spoof": result.answer["p_spoof"],
            **{key: None if np.isnan(value) else round(float(value), 7) for key, value in numbers.items()},
            "window_scores": {
                name: round(s, 3) for last in result.steps[-1:] for name, s in last.scores.items()
            },
        }


def scored(calls: Calls) -> tuple[metrics.Floats, NDArray[np.bool_]] | None:
    """Probabilities and labels, if both classes have some."""
    kept = calls[~np.isnan(calls["p_spoof"])]
    return (kept["p_spoof"], kept["spoof"]) if len(set(kept["spoof"])) == 2 else None


def _share(spoof: bool | None, verdict: str) -> Callable[[Calls], float]:
    def share(calls: Calls) -> float:
        verdicts = calls["verdict"] if spoof is None else calls["verdict"][calls["spoof"] == spoof]
        return float(np.mean(verdicts == verdict)) if len(verdicts) else np.nan

    return share


def _decided_s(calls: Calls) -> float:
    seconds = calls["decided_s"][~np.isnan(calls["decided_s"])]
    return float(np.median(seconds)) if len(seconds) else np.nan


MEASURES: dict[str, Callable[[Calls], float]] = {
    "eer": lambda calls: metrics.equal_error_rate(*both) if (both := scored(calls)) else np.nan,
    "accused": _share(False, "spoof"),
    "caught": _share(True, "spoof"),
    "cleared": _share(True, "bonafide"),
    "deferred": _share(None, "deferred"),
    "decided_s": _decided_s,
    "calibration_error": lambda calls: (
        metrics.calibration_error(*both) if (both := scored(calls)) else np.nan
    ),
}


def _cases(calls: Calls) -> dict[str, float]:
    """How many calls each share is of. The EER is the mean of two shares."""
    fakes = int(calls["spoof"].sum())
    genuine = len(calls) - fakes
    both = 4 * genuine * fakes / len(calls)
    return {"eer": both, "accused": genuine, "caught": fakes, "cleared": fakes, "deferred": len(calls)}


def figures(calls: Calls) -> dict[str, Figure | None]:
    """Each measure with its 95% interval, or None where these calls cannot give it."""
    rng = np.random.default_rng(0)
    order = np.argsort(calls["speaker"])
    speakers = np.split(order, np.flatnonzero(np.diff(calls["speaker"][order])) + 1)
    draws = []
    for _ in range(RESAMPLES):
        drawn = calls[np.concatenate([speakers[i] for i in rng.integers(len(speakers), size=len(speakers))])]
        draws.append([measure(drawn) for measure in MEASURES.values()])
    found: dict[str, Figure | None] = dict.fromkeys(MEASURES)
    for (name, measure), values in zip(MEASURES.items(), np.array(draws).T, strict=True):
        if not np.isnan(value := measure(calls)):
            low, high = np.nanquantile([value, *values], [0.025, 0.975])
            low = min(low, value)  # Resampling inflates the calibration error.
            if count := _cases(calls).get(name):
                # Resampling sees no doubt in 0 of n, so the interval is never narrower than the binomial one.
                hits = value * count
                low = min(low, special.betaincinv(hits, count - hits + 1, 0.025) if hits else 0)
                high = max(high, special.betaincinv(hits + 1, count - hits, 0.975) if hits < count else 1)
            found[name] = Figure(*(round(float(number), 4) for number in (value, low, high)))
    return found


def detector_eers(results: Sequence[Result], tables: Tables) -> dict[str, float]:
    heard = [result for result in results if result.steps]
    spoof = [result.trial.clip.spoof for result in heard]
    if len(set(spoof)) < 2:
        return {}
    return {
        name: round(metrics.equal_error_rate([result.steps[-1].scores[name] for result in heard], spoof), 4)
        for name in tables.weights
    }


def iss_figures(results: Sequence[Result], alpha: float) -> dict[str, float]:
    """How well ISS finds the wrong first answers (a deferral counts by its lean), beside two controls."""
    voiced = [
        (result, result.voice.similarities)
        for result in results
        if result.voice and result.answer["iss_scores"]
    ]
    answers = [result.answer for result, _ in voiced]
    wrong = np.array([(result.answer["p_spoof"] > 0.5) != result.trial.clip.spoof for result, _ in voiced])
    if len(set(wrong)) < 2:
        return {}
    fused = np.array([answer["scores"]["fused"] for answer in answers])
    others = np.random.default_rng(0).permutation(len(voiced))
    rankings = {
        "auc": [answer["iss"] for answer in answers],
        "margin_auc": (-np.abs(fused)).tolist(),
        "shuffled_auc": [
            sensitivity(score, voiced[other][1], alpha) for score, other in zip(fused, others, strict=True)
        ],
    }
    flagged = sum(event["event"] == "iss_flag" for result in results for event in result.events) / len(
        results
    )
    found = {name: metrics.area_under_curve(values, wrong) for name, values in rankings.items()}
    commits = np.flatnonzero([answer["event"] == "commit" for answer in answers])
    if len(commits) >= 10:  # At equal coverage: hold back the same fifth of the commits, by either ranking.
        found["commit_error"] = wrong[commits].mean()
        for name, ranking in (("without_sensitive", "auc"), ("without_closest", "margin_auc")):
            found[name] = wrong[
                commits[np.argsort(np.array(rankings[ranking])[commits])][: len(commits) * 4 // 5]
            ].mean()
    return {name: round(float(value), 4) for name, value in {"flagged": flagged, **found}.items()}


@dataclass(frozen=True)
class Group:
    genuine: int
    fakes: int
    figures: dict[str, Figure | None]

    @classmethod
    def of(cls, calls: Calls) -> "Group":
        return cls(int(np.sum(~calls["spoof"])), int(np.sum(calls["spoof"])), figures(calls))


@dataclass(frozen=True)
class ChannelReport:
    overall: Group
    sources: dict[str, Group]
    detector_eers: dict[str, float]
    iss: dict[str, float]

    @classmethod
    def of(cls, results: Sequence[Result], tables: Tables, alpha: float) -> "ChannelReport":
        calls, sources = calls_of(results, tables), np.array([result.trial.clip.source for result in results])
        groups = {source: Group.of(calls[sources == source]) for source in sorted(set(sources.tolist()))}
        return cls(Group.of(calls), groups, detector_eers(results, tables), iss_figures(results, alpha))
