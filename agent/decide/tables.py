"""Calibration tables: from the detectors' raw scores to the log-odds of spoof, per channel and step."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

from agent import stored
from agent.decide.monitoring import Monitoring
from agent.detect.window import STEP_ENDS
from agent.errors import InputError
from agent.media.audio import Channel
from agent.settings import ModelSettings

FORMAT = 2
DEFAULT = ModelSettings.tables
RELEASED = DEFAULT.with_name("released.json")
"""The default tables of the previous models. A site's operating point is measured from theirs."""
LOWEST_THRESHOLD = 0.6


def probability(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2


def log_odds(probability: float) -> float:
    return math.log(probability / (1 - probability))


def damage_in(reading: float) -> float:
    """A meter's reading, held to the range that tables are fitted on."""
    return min(max(reading, 0), 1)


def fuse(weights: Mapping[str, float], bias: float, scores: Mapping[str, float]) -> float:
    return bias + sum(weight * scores[name] for name, weight in weights.items())


@dataclass(frozen=True)
class Scope:
    """The channels that a table is for. Ranges include their start and not their end."""

    codecs: tuple[str, ...]
    bitrate_bps: tuple[float, float] = (0, 1e9)
    loss: tuple[float, float] = (0, 2)

    def __post_init__(self) -> None:
        if not all(0 <= low < high for low, high in (self.bitrate_bps, self.loss)):
            raise ValueError("a range must run upwards from 0 or more")

    def covers(self, channel: Channel) -> bool:
        return (
            channel.codec.upper() in self.codecs
            and self.bitrate_bps[0] <= (channel.bitrate_bps or 0) < self.bitrate_bps[1]
            and self.loss[0] <= channel.loss < self.loss[1]
        )


@dataclass(frozen=True)
class Spread:
    """How one measure fell on one class of calibration calls."""

    mean: float
    deviation: float
    median: float
    count: int


@dataclass(frozen=True)
class Table:
    name: str
    scope: Scope
    slopes: tuple[float, ...]
    offsets: tuple[float, ...]
    """Platt's two numbers, for each step of a window."""
    clips: int
    reference: Mapping[str, Spread] = field(default_factory=dict)
    """What drift is measured from: bonafide_score, bonafide_iss, spoof_score and spoof_iss."""

    def __post_init__(self) -> None:
        for values in (self.slopes, self.offsets):
            if len(values) != len(STEP_ENDS) or not all(map(math.isfinite, values)):
                raise ValueError(f"table {self.name} needs {len(STEP_ENDS)} finite slopes and offsets")

    def log_odds(self, fused: float, step: int) -> float:
        return self.slopes[step] * fused + self.offsets[step]


@dataclass(frozen=True)
class Tables:
    models: Mapping[str, str]
    """The checksums of the gate and the detectors that the tables were fitted on."""
    weights: Mapping[str, float]
    bias: float
    bonafide_threshold: float
    spoof_threshold: float
    tables: tuple[Table, ...]
    iss_alpha: float = 5.0
    iss_threshold: float = 1.0
    fake_peaks: tuple[float, ...] = ()
    """Percentiles of the highest `p_spoof` that the calibration fakes held: what a threshold would catch."""
    notes: Mapping[str, Any] = field(default_factory=dict)
    monitoring: Monitoring = field(default_factory=Monitoring)
    damage: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """For each meter of noise, echo or earlier coding: what a reading of 1 adds to a slope and an offset."""

    def __post_init__(self) -> None:
        if not 0 < self.bonafide_threshold < 0.5 < self.spoof_threshold < 1:
            raise ValueError("bonafide_threshold must be between 0 and 0.5, and spoof_threshold 0.5 and 1")
        if not self.tables or {*self.weights, *self.damage} != self.models.keys() - {"gate"}:
            raise ValueError("it needs at least one table, and a weight for each detector")
        numbers = self.bias, self.iss_alpha, self.iss_threshold, *self.weights.values(), *self.fake_peaks
        if not all(map(math.isfinite, chain(numbers, *self.damage.values()))):
            raise ValueError("every weight and setting must be a finite number")

    @property
    def harshest(self) -> Table:
        """The table that is slowest to accuse: it needs the highest score to reach the spoof threshold."""
        needed = log_odds(self.spoof_threshold)
        return max(self.tables, key=lambda table: (needed - table.offsets[-1]) / max(table.slopes[-1], 1e-9))

    def pick(self, channel: Channel) -> Table:
        return next((table for table in self.tables if table.scope.covers(channel)), None) or self.harshest

    def fuse(self, scores: Mapping[str, float]) -> float:
        return fuse(self.weights, self.bias, scores)

    def weigh(self, scores: Mapping[str, float], channel: Channel, step: int) -> tuple[float, Table]:
        """The calibrated log-odds of spoof, and the table that gave them."""
        table = self.pick(channel)
        slope, offset = self.platt(table, scores, step)
        return slope * self.fuse(scores) + offset, table

    def platt(self, table: Table, scores: Mapping[str, float], step: int) -> tuple[float, float]:
        """The table's slope and offset, corrected for the damage that the meters hear."""
        slope, offset = table.slopes[step], table.offsets[step]
        for meter, (to_slope, to_offset) in self.damage.items():
            amount = damage_in(scores[meter])
            slope, offset = slope + amount * to_slope, offset + amount * to_offset
        return max(slope, 0), offset

    def save(self, path: Path) -> None:
        stored.write(path, FORMAT, asdict(self))

    @property
    def carried_over(self) -> bool:
        """Whether these stand in for a site's tables that were fitted on the previous models."""
        return "carried_over" in self.notes

    @classmethod
    def read(cls, path: Path) -> "Tables":
        with stored.reading(path, "calibration table", FORMAT) as fields:
            fields["tables"] = tuple(map(_table, fields["tables"]))
            fields["fake_peaks"] = tuple(fields["fake_peaks"])
            fields["monitoring"] = Monitoring(**fields.get("monitoring", {}))
            damage = fields.get("damage", {}).items()
            fields["damage"] = {meter: (slope, offset) for meter, (slope, offset) in damage}
            return cls(**fields)

    @classmethod
    def load(cls, path: Path, models: Mapping[str, str]) -> "Tables":
        """Tables for these models. Those of other models are refused, except across an upgrade."""
        tables = cls.read(path)
        if tables.models == models:
            return tables
        current, released = cls.read(DEFAULT), cls.read(RELEASED)
        if (tables.models, models) == (released.models, current.models):
            return _carried_over(tables, released, current)
        if (tables, models) == (current, released.models):
            return released
        others = [name for name in {**tables.models, **models} if tables.models.get(name) != models.get(name)]
        raise InputError(
            f"{path} was fitted on other models ({', '.join(others)}): "
            "make tables for this bundle with `ringtrue calibrate`"
        )


def _carried_over(site: Tables, released: Tables, current: Tables) -> Tables:
    """The current tables, with each threshold moved by as many log-odds as the site had moved its own."""

    def moved(key: str) -> float:
        own, old, new = (log_odds(getattr(tables, key)) for tables in (site, released, current))
        return round(probability(new + own - old), 12)

    return replace(
        current,
        spoof_threshold=min(max(moved("spoof_threshold"), LOWEST_THRESHOLD), 1 - 1e-12),
        bonafide_threshold=min(max(moved("bonafide_threshold"), 1e-12), 1 - LOWEST_THRESHOLD),
        notes={**current.notes, "carried_over": dict(site.notes)},
    )


def _table(fields: dict[str, Any]) -> Table:
    ranges: dict[str, Any] = {key: tuple(values) for key, values in fields["scope"].items()}
    reference = {name: Spread(**spread) for name, spread in fields["reference"].items()}
    platt = tuple(fields["slopes"]), tuple(fields["offsets"])
    return Table(fields["name"], Scope(**ranges), *platt, fields["clips"], reference)
