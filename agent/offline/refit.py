"""Adjusts existing tables to a site's labelled clips, only as far as the clips can justify."""

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from agent.decide.tables import Table, Tables
from agent.errors import InputError
from agent.offline import calibrate
from agent.offline.calibrate import FEWEST_CLIPS
from agent.offline.metrics import Floats, area_under_curve
from agent.offline.plan import slot_of
from agent.offline.site import calls_needed
from agent.offline.trials import Result

RIDGE = 40.0
"""The existing tables count for about as much as 300 clips."""
FOLDS = 5


def refit(before: Tables, results: Sequence[Result], accused: float, cleared: float) -> Tables:
    """The weights and offsets change only if that predicts held-out speakers better.

    A threshold is tightened where the clips demand it, and loosened only if there are enough to be sure.
    """
    results = [result for result in results if result.steps]
    spoof = calibrate.labels(results)
    if area_under_curve(_odds(before, results), spoof) < 0.35:
        raise InputError("the spoof clips score below the bonafide ones: are the labels swapped?")
    improves = _cross_validated_loss(before, results) < _loss(_odds(before, results), spoof)
    after = calibrate.with_thresholds(
        _adjusted(before, results) if improves else before, results, accused, cleared
    )
    clips = Counter(clip.spoof for clip in {result.trial.clip for result in results})
    if clips[False] < calls_needed(accused):
        after = replace(after, spoof_threshold=max(after.spoof_threshold, before.spoof_threshold))
    if clips[True] < calls_needed(cleared):
        lower = min(after.bonafide_threshold, before.bonafide_threshold)
        after = replace(after, bonafide_threshold=lower, fake_peaks=before.fake_peaks)
    return replace(after, notes={**after.notes, "adjusted": bool(improves)})


def _odds(tables: Tables, results: Sequence[Result]) -> Floats:
    last = (result.steps[-1] for result in results)
    return np.array([tables.weigh(scored.scores, scored.channel, scored.step)[0] for scored in last])


def _loss(odds: Floats, spoof: calibrate.Flags) -> float:
    """The log loss at even prior odds."""
    return float(np.logaddexp(0, -odds[spoof]).mean() + np.logaddexp(0, odds[~spoof]).mean())


def _cross_validated_loss(before: Tables, results: Sequence[Result]) -> float:
    clips = [result.trial.clip for result in results]
    spoof, odds = np.array([clip.spoof for clip in clips]), _odds(before, results)
    folds = np.array([zlib.crc32(ascii(clip.speaker or clip.path.name).encode()) % FOLDS for clip in clips])
    for fold in set(folds):
        held, rest = (list(compress(results, part)) for part in (folds == fold, folds != fold))
        if len(set(spoof[folds != fold])) == 2:
            odds[folds == fold] = _odds(_adjusted(before, rest), held)
    return _loss(odds, spoof)


def _adjusted(before: Tables, results: Sequence[Result]) -> Tables:
    """One regression on top of the existing log-odds: for each detector's weight, and each table's offset."""
    before = replace(before, tables=(*before.tables, *_new_tables(before, results)))
    last = [result.steps[-1] for result in results]
    picked = [before.pick(scored.channel) for scored in last]
    slopes = [before.platt(table, s.scores, s.step)[0] for table, s in zip(picked, last, strict=True)]
    scores = np.array([[scored.scores[name] for name in before.weights] for scored in last])
    scores *= np.array(slopes)[:, None]
    spread = np.sqrt(np.mean(scores**2, axis=0)) + 1e-9
    own = np.array([[table is each for each in before.tables] for table in picked])
    columns = np.column_stack([scores / spread, own, np.ones(len(last))])
    weights, uses = np.array(list(before.weights.values())), Counter(r.trial.clip for r in results)
    fitted = calibrate.logistic(
        columns,
        np.array([result.trial.clip.spoof for result in results], dtype=float),
        np.array([1 / uses[result.trial.clip] for result in results]),
        np.full(columns.shape[1], RIDGE),
        least=[*(-weights * spread), *[None] * (len(before.tables) + 1)],
        base=_odds(before, results),
    )
    weights = (weights + fitted[: len(weights)] / spread).round(5)
    shifts = fitted[len(weights) : -1] + fitted[-1]
    tables = tuple(
        replace(table, offsets=tuple((np.array(table.offsets) + shift).round(4).tolist()))
        for table, shift in zip(before.tables, shifts, strict=True)
    )
    return replace(before, weights=dict(zip(before.weights, weights.tolist(), strict=True)), tables=tables)


def _new_tables(before: Tables, results: Sequence[Result]) -> list[Table]:
    """A channel that had no table starts from the harshest, which it would otherwise get."""
    slots = Counter(
        slot_of(channel)
        for channel in (result.steps[-1].channel for result in results)
        if not before.pick(channel).scope.covers(channel)
    )
    return [
        replace(before.harshest, name=slot.name, scope=slot.scope, clips=count, reference={})
        for slot, count in slots.items()
        if count >= 2 * FEWEST_CLIPS
    ]
