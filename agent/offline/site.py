"""Sets the spoof threshold from a site's own genuine calls."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import special

from agent.decide.tables import LOWEST_THRESHOLD, Tables, probability
from agent.errors import InputError
from agent.events.record import Fields
from agent.ingest.recordings import open_recording
from agent.offline import playback
from agent.offline.calibrate import FEWEST_CLIPS
from agent.offline.diarization import has_two_voices
from agent.offline.enrollment import one_channel
from agent.offline.parallel import on_every_core
from agent.offline.trials import CHECKED_S, Rig, main_speech
from agent.offline.tuning import spread

CONFIDENCE = 0.95
NEVER = 1 - 1e-15
"""A threshold that no leg reaches, so that no accusation hides a higher peak."""


@dataclass(frozen=True)
class Heard:
    path: Path
    peaks: list[float]
    """`Leg.peak` for each channel with enough speech to be accused."""
    answers: list[Fields]
    """Each channel's first `commit` or `defer`."""
    mixed: bool = False
    """Whether it is a mono recording that seems to hold two people."""
    error: str | None = None


def calls_needed(rate: float) -> int:
    """So many calls without a false alarm show, with `CONFIDENCE`, that the true rate is no higher."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log(1 - rate))


def hear(rig: Rig, tables: Tables, paths: Sequence[Path], channel: int | None = None) -> list[Heard]:
    deaf = replace(rig, policy=replace(rig.policy, spoof_threshold=NEVER, theta=None))
    return on_every_core(partial(_hear, deaf, tables, channel), paths)


def _hear(rig: Rig, tables: Tables, channel: int | None, path: Path) -> Heard:
    try:
        with open_recording(path) as recording:
            legs = playback.play(recording, str(path), partial(rig.open, tables), channel)
        bundle, mono = rig.loaded(), recording.channels == 1
        mixed = mono and has_two_voices(bundle, main_speech(bundle, one_channel(path, 1), CHECKED_S))
    except (InputError, OSError) as error:
        return Heard(path, [], [], error=str(error))
    peaks = sorted({played.leg.peak for played in legs} - {-math.inf})  # Twin channels count once.
    return Heard(path, peaks, [played.events[0] for played in legs], mixed)


def with_own_references(tables: Tables, heard: Sequence[Heard]) -> Tables:
    """Drift is then measured from the site's own genuine calls, on each table that has enough of them."""
    changed = []
    for table in tables.tables:
        own = [a for file in heard for a in file.answers if a["table"] == table.name and a["iss"] is not None]
        reference = dict(table.reference)
        if reference and len(own) >= FEWEST_CLIPS:
            reference["bonafide_score"] = spread([answer["scores"]["fused"] for answer in own])
            reference["bonafide_iss"] = spread([answer["iss"] for answer in own])
        changed.append(replace(table, reference=reference))
    return replace(tables, tables=tuple(changed))


def threshold(peaks: Sequence[float], rate: float) -> float:
    """The lowest `p_spoof` that keeps false alarms within the rate, as surely as the calls allow."""
    if len(peaks) + 1 < 1 / rate:
        raise InputError(
            f"{len(peaks)} legs have enough speech, and a false-alarm rate of {rate * 100:g}% needs at least "
            f"{math.ceil(1 / rate) - 1}, or {calls_needed(rate)} to be {CONFIDENCE:.0%} sure"
        )
    chances = special.bdtr(np.arange(len(peaks)), len(peaks), rate)
    allowed = max(int(np.sum(chances <= 1 - CONFIDENCE)) - 1, 0)
    return min(max(probability(sorted(peaks)[-1 - allowed] + 0.01), LOWEST_THRESHOLD), NEVER)


def caught(tables: Tables) -> float:
    """The share of the tables' own calibration fakes that their threshold catches."""
    return float(np.mean(np.array(tables.fake_peaks) >= tables.spoof_threshold))
