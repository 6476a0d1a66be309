"""Spoof, defer and ISS rates by codec, loss, trunk and day."""

import math
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
from numpy.typing import NDArray

from agent.offline.auditlog import UNKNOWN, VERDICTS, End, Flag
from agent.offline.sheets import Chart, Sheet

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
    with_iss: int
    flagged: int
    median_iss: float

    def percentages(self) -> dict[str, float]:
        shares = {"Spoof": self.spoof / self.legs, "Deferred": self.deferred / self.legs}
        shares |= {"ISS flagged": self.flagged / self.with_iss} if self.with_iss else {}
        return {name: 100 * share for name, share in shares.items()}

    def cells(self) -> list[str]:
        shares = [f"{share:.2f}" for share in self.percentages().values()]
        last = [f"{self.median_iss:.5f}"] if self.with_iss else ["-", "-"]
        return [str(self.legs), str(self.spoof), *shares, *last]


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
            loss = LOSS_BANDS.index(UNKNOWN) if event.loss is None else bisect_right(LOSS_EDGES, event.loss)
            verdict, day = VERDICTS.index(event.verdict), event.day.toordinal()
            codes.extend((verdict, names[event.codec], loss, names[event.trunk], day))
        distinct, first = np.unique(legs, return_index=True)
        self.legs = len(distinct)
        self._names = list(names)
        self._codes = dict(zip(_CODES, np.reshape(codes, (-1, len(_CODES)))[first].T, strict=True))
        self._iss = np.asarray(iss)[first]
        self._flagged = np.isin(distinct, flags)

    def sheets(self) -> list[Sheet]:
        def sheet(title: str, heading: str, groups: Iterable[tuple[str, Rates]], note: str = "") -> Sheet:
            return Sheet(
                title, [heading, *HEADINGS], [[name, *rates.cells()] for name, rates in groups], note
            )

        return [
            sheet("In all", "", [("all legs", self._rates(np.arange(self.legs)))]),
            sheet("By codec", "Codec", self._busiest("codec")),
            sheet("By packet loss", "Loss", ((LOSS_BANDS[band], rates) for band, rates in self._by("loss"))),
            sheet("By trunk", "Trunk", self._busiest("trunk")),
            sheet("By day", "Day", ((str(date.fromordinal(day)), r) for day, r in self._by("day")), NOTE),
        ]

    def charts(self) -> Iterator[Chart]:
        """One for each rate, since deferrals would flatten the rest on a shared scale."""
        days = dict(self._by("day"))
        start, lines = min(days), defaultdict(list)
        for day, rates in days.items():
            for name, share in rates.percentages().items():
                lines[name].append((day - start, share))
        for name, points in lines.items() if len(days) > 1 else ():
            tops = _axis_top(max(days) - start, 1), _axis_top(max(share for _, share in points), 0.01)
            yield Chart(name, f"Days after {date.fromordinal(start)}", "% of legs", {name: points}, tops)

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


def _axis_top(highest: float, finest: float) -> float:
    """Four divisions, each a round number of at least `finest`."""
    division = max(highest / 4, finest)
    unit = max(10.0 ** math.floor(math.log10(division)) / 2, finest)
    return 4 * unit * math.ceil(division / unit)
