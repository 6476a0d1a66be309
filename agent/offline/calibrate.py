"""Fits fusion weights, Platt tables and thresholds to scored clips."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from agent.decide.stopping import StoppingRule
from agent.decide.tables import Table, Tables, damage_in, fuse, log_odds, probability
from agent.detect.window import STEP_SECONDS
from agent.errors import InputError
from agent.offline.metrics import Floats
from agent.offline.plan import FAMILIES, Slot, slot_of
from agent.offline.trials import Result
from agent.settings import Policy

Flags = NDArray[np.bool_]

DAMAGED = 0.5
"""A meter's reading from which a call counts as damaged."""
FEWEST_CLIPS = 10
"""Of each class, for a table."""
SHORTNESS = np.log(np.array(STEP_SECONDS) / STEP_SECONDS[-1])
LOOSEST_THRESHOLD = 0.9
"""However clean the clips, a commit needs this probability."""


def logistic(
    columns: Floats,
    spoof: Floats,
    weights: Floats,
    ridge: Floats,
    least: Sequence[float | None] | None = None,
    base: Floats | float = 0.0,
) -> Floats:
    """Logistic regression at even prior odds, with Platt's softened targets. A clip's weights sum to 1.

    `least` bounds each coefficient from below, and `base` holds the log-odds that they add to.
    """
    sizes = np.where(spoof, weights[spoof == 1].sum(), weights[spoof == 0].sum())
    targets = np.where(spoof, (sizes + 1) / (sizes + 2), 1 / (sizes + 2))
    weights = weights / sizes * weights.sum() / 2

    def cost(values: Floats) -> tuple[float, Floats]:
        odds = base + columns @ values
        loss = weights @ (np.logaddexp(0, odds) - targets * odds) + ridge @ values**2 / 2
        return float(loss), columns.T @ (weights * (special.expit(odds) - targets)) + ridge * values

    bounds = [(low, None) for low in least or [None] * columns.shape[1]]
    return np.asarray(optimize.minimize(cost, np.zeros(columns.shape[1]), jac=True, bounds=bounds).x)


def fusion(results: Sequence[Result], names: Sequence[str]) -> tuple[dict[str, float], float]:
    """Weights and a bias. Weights are never negative, and are shrunk, as new fakes will differ."""
    scores = np.array([[result.steps[-1].scores[name] for name in names] for result in results])
    spread = scores.std(axis=0) + 1e-9
    columns = np.column_stack([np.ones(len(scores)), (scores - scores.mean(axis=0)) / spread])
    spoof = np.array([result.trial.clip.spoof for result in results], dtype=float)
    ridge = np.array([0, *[0.02 * len(results)] * len(names)])
    kinds = [(result.trial.clip.source, result.trial.clip.spoof) for result in results]
    sizes = Counter(kinds)
    shares = np.array([sizes[kind] ** -0.5 for kind in kinds])  # No one large source decides.
    fitted = logistic(columns, spoof, shares / shares.mean(), ridge, least=[None, *[0] * len(names)])
    values = fitted[1:] / spread
    if not values.any():
        raise InputError(
            "no detector scores the spoof clips above the bonafide ones: are the labels swapped?"
        )
    bias = fitted[0] - values @ scores.mean(axis=0)
    return dict(zip(names, values.round(5).tolist(), strict=True)), round(float(bias), 5)


def platt_tables(
    results: Sequence[Result], weights: Mapping[str, float], bias: float, meters: Sequence[str]
) -> tuple[tuple[Table, ...], dict[str, tuple[float, float]]]:
    """One regression serves all tables, which is far steadier than one for each on its own few clips.

    The slope and the offset are each a sum of effects: of the prefix's length, the codec and the loss,
    and of each meter's reading. The meters' effects are the same in all tables, and are returned apart.
    """
    slots = [slot_of(result.steps[-1].channel) for result in results]
    counts = Counter((slot, result.trial.clip.spoof) for slot, result in zip(slots, results, strict=True))
    kept = [
        slot for slot in dict.fromkeys(slots) if min(counts[slot, False], counts[slot, True]) >= FEWEST_CLIPS
    ]
    if not kept:
        raise InputError(f"no channel has {FEWEST_CLIPS} bonafide and {FEWEST_CLIPS} spoof clips with speech")
    families, losses = sorted({slot.family for slot in slots}), sorted({slot.loss for slot in slots})

    def effects(slot: Slot) -> Floats:
        """[step, effect]"""
        kinds = [slot.family == family for family in families] + [slot.loss == loss for loss in losses]
        return np.column_stack([np.ones_like(SHORTNESS), SHORTNESS, np.tile(kinds, (len(SHORTNESS), 1))])

    rows, spoof, shares = [], [], []
    for slot, result in zip(slots, results, strict=True):
        fused = np.array([[fuse(weights, bias, scored.scores)] for scored in result.steps])
        readings = [[damage_in(scored.scores[meter]) for meter in meters] for scored in result.steps]
        own = np.hstack([effects(slot)[: len(fused)], readings])
        rows.append(np.hstack([own, own * fused]))
        spoof += [float(result.trial.clip.spoof)] * len(fused)
        shares += [1 / len(fused)] * len(fused)
    ridge = np.tile([1e-3, 1, *[8] * (len(families) + len(losses)), *[2] * len(meters)], 2)
    offset, slope = np.split(logistic(np.vstack(rows), np.array(spoof), np.array(shares), ridge), 2)
    first = len(slope) - len(meters)
    pairs = np.column_stack([slope, offset])[first:].round(4).tolist()
    slope, offset = slope[:first], offset[:first]
    tables = tuple(
        Table(
            slot.name,
            slot.scope,
            slopes=tuple((effects(slot) @ slope).clip(0).round(4).tolist()),
            offsets=tuple((effects(slot) @ offset).round(4).tolist()),
            clips=counts[slot, False] + counts[slot, True],
        )
        for slot in kept
    )
    return tables, {meter: (pair[0], pair[1]) for meter, pair in zip(meters, pairs, strict=True)}


def extremes(result: Result, tables: Tables, policy: Policy) -> tuple[float, float]:
    """The lowest and highest log-odds that a clip holds for long enough to commit."""
    rule = StoppingRule(tables, policy)
    for scored in result.steps:
        if rule.wants(scored.step):
            rule.step(scored)
    return (rule.trough, rule.peak) if rule.peak > -np.inf else (np.nan, np.nan)


def threshold(peaks: Floats, groups: Sequence[Flags], budget: float) -> float:
    """Log-odds that at most this share of the peaks reach, in all together and in each group alone."""
    parts = [part[~np.isnan(part)] for part in (peaks, *(peaks[group] for group in groups))]
    tops = [np.quantile(part, 1 - budget, method="higher") + 0.01 for part in parts if len(part)]
    return float(min(max([log_odds(LOOSEST_THRESHOLD), *tops]), log_odds(0.99999)))


def percentiles(peaks: Floats) -> tuple[float, ...]:
    """Of `p_spoof`, in steps of 1%. A clip too short to commit counts as 0."""
    chances = special.expit(np.nan_to_num(peaks, nan=-np.inf))
    return tuple(np.quantile(chances, np.arange(0.005, 1, 0.01)).round(5).tolist())


def labels(results: Sequence[Result]) -> Flags:
    spoof = np.array([result.trial.clip.spoof for result in results], dtype=bool)
    if min(spoof.sum(), (~spoof).sum()) < FEWEST_CLIPS:
        raise InputError(
            f"calibration needs {FEWEST_CLIPS} bonafide and {FEWEST_CLIPS} spoof clips with speech"
        )
    return spoof


def with_thresholds(tables: Tables, results: Sequence[Result], accused: float, cleared: float) -> Tables:
    """`accused` and `cleared` are the shares of genuine clips and of fakes that may get a wrong commit.

    Both hold on G.711 alone as well. Poor evidence must not clear a fake, so `cleared` also holds on the
    calls that the meters find damaged.
    """
    spoof, last = labels(results), [result.steps[-1] for result in results]
    lows, highs = np.array([extremes(result, tables, Policy()) for result in results]).T
    g711 = np.array([slot_of(scored.channel).name == FAMILIES[0].name for scored in last])
    damaged = np.array([any(scored.scores[meter] > DAMAGED for meter in tables.damage) for scored in last])
    return replace(
        tables,
        spoof_threshold=round(probability(threshold(highs[~spoof], [g711[~spoof]], accused)), 5),
        bonafide_threshold=round(
            probability(-threshold(-lows[spoof], [g711[spoof], damaged[spoof]], cleared)), 5
        ),
        fake_peaks=percentiles(highs[spoof & (g711 if (spoof & g711).any() else True)]),
        notes={"calls": len(results), "accused_budget": accused, "cleared_budget": cleared},
    )


def fit(
    results: Sequence[Result],
    models: Mapping[str, str],
    accused: float,
    cleared: float,
    meters: Sequence[str] = (),
) -> Tables:
    """Tables from these results alone, which takes thousands of them."""
    results = [result for result in results if result.steps]
    labels(results)
    weights, bias = fusion(results, [name for name in results[0].steps[-1].scores if name not in meters])
    platt, damage = platt_tables(results, weights, bias, meters)
    tables = Tables(models, weights, bias, 1 - LOOSEST_THRESHOLD, LOOSEST_THRESHOLD, platt, damage=damage)
    return with_thresholds(tables, results, accused, cleared)
