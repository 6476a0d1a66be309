"""Spoof, defer and ISS rates by codec, loss, trunk and day. The console's trends use them too."""

import math
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
from numpy.typing import NDArray

from agent.offline import plots
from agent.offline.auditlog import UNKNOWN, VERDICTS, End, Flag
from agent.offline.sheets import Sheet

LOSS_EDGES = (0.01, 0.04, 0.15)
LOSS_BANDS = ("under 1%", "1% to 4%", "4% to 15%", "15% or more", UNKNOWN)
MOST_ROWS = 100
"""Of codecs or trunks. The quietest beyond these share a row."""
HEADINGS = ("Legs", "Spoof", "Spoof %", "Deferred %", "ISS flagged %", "Median ISS")
NOTE = "Days are in UTC. The ISS columns count only legs that have an ISS."
_CODES = ("verdict", "codec", "loss", "trunk", "day")


@dataclass(frozen=True)
class Rates:
    legs: int
    spoof: int
    deferred: int
    with_iss: int = 0
    flagged: int = 0
    median_iss: float = math.nan

    def percentages(self) -> dict[str, float]:
        shares = {"Spoof": self.spoof / self.legs, "Deferred": self.deferred / self.legs}
        shares |= {"ISS flagged": self.flagged / self.with_iss} if self.with_iss else {}
        return {name: 100 * share for name, share in shares.items()}

    def cells(self) -> list[str]:
        shares = [f"{share:.2f}" for share in self.percentages().values()]
        last = [f"{self.median_iss:.5f}"] if self.with_iss else ["-", "-"]
        return [str(self.legs), str(self.spoof), *shares, *last]


def loss_band(loss: float | None) -> str:
    return UNKNOWN if loss is None else LOSS_BANDS[bisect_right(LOSS_EDGES, loss)]


def rates_sheet(
    title: str, heading: str, groups: Iterable[tuple[str, Rates]], note: str = "", *, iss: bool = True
) -> Sheet:
    shown = slice(None if iss else -2)
    rows = [[name, *rates.cells()[shown]] for name, rates in groups]
    return Sheet(title, [heading, *HEADINGS[shown]], rows, note)


def rates_charts(days: Mapping[date, Rates], first: date, last: date) -> Iterator[str]:
    """One for each rate, since deferrals would flatten the rest on a shared scale."""
    lines: dict[str, dict[date, float]] = defaultdict(dict)
    for day, rates in days.items():
        for name, share in rates.percentages().items():
            lines[name][day] = share
    return (plots.daily(f"{name}, % of legs", shares, first, last, "%") for name, shares in lines.items())


class Audit:
    """Keeps a few numbers for each leg, so events may come in any order and any number of times."""

    def __init__(self, events: Iterable[End | Flag]) -> None:
        names: dict[str, int] = defaultdict(lambda: len(names))
        legs, flags, codes, iss = array("q"), array("q"), array("i"), array("f")
        for event in events:
            if isinstance(event, Flag):
                flags.append(hash(event.leg))
                continue
            legs.append(hash(event.leg))
            iss.append(math.nan if event.iss is None else event.iss)
            loss = LOSS_BANDS.index(loss_band(event.loss))
            verdict, day = VERDICTS.index(event.verdict), event.day.toordinal()
            codes.extend((verdict, names[event.codec], loss, names[event.trunk], day))
        distinct, first = np.unique(legs, return_index=True)
        self.legs = len(distinct)
        self._names = list(names)
        self._codes = dict(zip(_CODES, np.reshape(codes, (-1, len(_CODES)))[first].T, strict=True))
        self._iss = np.asarray(iss)[first]
        self._flagged = np.isin(distinct, flags)

    def sheets(self) -> list[Sheet]:
        losses = ((LOSS_BANDS[band], rates) for band, rates in self._by("loss"))
        return [
            rates_sheet("In all", "", [("all legs", self._rates(np.arange(self.legs)))]),
            rates_sheet("By codec", "Codec", self._busiest("codec")),
            rates_sheet("By packet loss", "Loss", losses),
            rates_sheet("By trunk", "Trunk", self._busiest("trunk")),
            rates_sheet("By day", "Day", ((str(day), rates) for day, rates in self._days().items()), NOTE),
        ]

    def charts(self) -> list[str]:
        days = self._days()
        return list(rates_charts(days, min(days), max(days))) if len(days) > 1 else []

    def _days(self) -> dict[date, Rates]:
        return {date.fromordinal(day): rates for day, rates in self._by("day")}

    def _groups(self, column: str) -> Sequence[tuple[int, NDArray[np.intp]]]:
        order = np.argsort(self._codes[column], kind="stable")
        codes, starts = np.unique(self._codes[column][order], return_index=True)
        return list(zip(codes.tolist(), np.split(order, starts[1:]), strict=True))

    def _by(self, column: str) -> Iterator[tuple[int, Rates]]:
        return ((code, self._rates(members)) for code, members in self._groups(column))

    def _busiest(self, column: str) -> Iterator[tuple[str, Rates]]:
        groups = sorted(self._groups(column), key=lambda group: (-len(group[1]), self._names[group[0]]))
        for code, members in groups[:MOST_ROWS]:
            yield self._names[code], self._rates(members)
        if rest := [members for _, members in groups[MOST_ROWS:]]:
            yield f"{len(rest)} more", self._rates(np.concatenate(rest))

    def _rates(self, members: NDArray[np.intp]) -> Rates:
        spoof, _, deferred = np.bincount(self._codes["verdict"][members], minlength=len(VERDICTS)).tolist()
        measured = members[~np.isnan(self._iss[members])]
        median = float(np.median(self._iss[measured])) if len(measured) else math.nan
        return Rates(len(members), spoof, deferred, len(measured), int(self._flagged[measured].sum()), median)
