"""Calls, alerts and coverage by day, the audit's rates, and each gateway's last sign of life."""

import sqlite3
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from agent.console.database import Database
from agent.offline import plots
from agent.offline.audit import LOSS_BANDS, MOST_ROWS, Rates, rates_charts, rates_sheet
from agent.offline.sheets import Sheet

SILENT_AFTER_S = 300
"""Five heartbeats."""
_SUMS = ", ".join(
    f"sum({name}) AS {name}"
    for name in ("legs", "calls", "spoof", "deferred", "alerts", "speech_s", "analysed_s")
)


@dataclass(frozen=True)
class Gateway:
    node: str
    seen: float
    version: str | None
    spoof_threshold: float | None
    heartbeat: float
    problems: str

    @property
    def silent(self) -> bool:
        """A gateway that sends no heartbeats may just have had no calls."""
        return bool(self.heartbeat) and time.time() - self.seen > SILENT_AFTER_S


def gateways(database: Database) -> list[Gateway]:
    rows = database.execute("SELECT node, seen, version, spoof_threshold, heartbeat, problems FROM gateways")
    return [Gateway(*row) for row in rows]


class Trends:
    def __init__(self, database: Database, first: date, last: date) -> None:
        self._database, self._first, self._last = database, first, last
        self._days = {date.fromisoformat(row["label"]): row for row in self._sums("node", "day")}
        self.calls, self.alerts = self._total("calls"), self._total("alerts")
        speech_s = self._total("speech_s")
        self.coverage = self._total("analysed_s") / speech_s if speech_s >= 1 else None
        self.calls_by_gateway = {row["label"]: row["calls"] for row in self._sums("node", "name")}

    def charts(self) -> list[str]:
        days, span = self._days, (self._first, self._last)
        heard = {
            day: min(100 * row["analysed_s"] / row["speech_s"], 100)
            for day, row in days.items()
            if row["speech_s"] >= 1
        }
        return [
            plots.daily("Calls", {day: row["calls"] for day, row in days.items()}, *span),
            plots.daily("Alerts", {day: row["alerts"] for day, row in days.items()}, *span),
            *([plots.daily("Speech analysed", heard, *span, "%")] if heard else []),
        ]

    def rates_charts(self) -> Iterator[str]:
        return rates_charts({day: _rates(row) for day, row in self._days.items()}, self._first, self._last)

    def sheets(self) -> list[Sheet]:
        def groups(kind: str) -> list[tuple[str, Rates]]:
            return [(row["label"], _rates(row)) for row in self._sums(kind, "name")]

        losses, trunks = sorted(groups("loss"), key=lambda group: LOSS_BANDS.index(group[0])), groups("trunk")
        more = f"These are the {MOST_ROWS} busiest of {len(trunks):,}." if len(trunks) > MOST_ROWS else ""
        days = [(str(day), _rates(row)) for day, row in sorted(self._days.items(), reverse=True)]
        return [
            rates_sheet("By trunk", "Trunk", trunks[:MOST_ROWS], more, iss=False),
            rates_sheet("By codec", "Codec", groups("codec")[:MOST_ROWS], iss=False),
            rates_sheet("By packet loss", "Loss", losses, iss=False),
            rates_sheet("By day", "Day", days, iss=False),
        ]

    def _total(self, column: str) -> float:
        return sum(row[column] for row in self._days.values())

    def _sums(self, kind: str, by: str) -> list[sqlite3.Row]:
        """The busiest first."""
        return self._database.execute(
            f"SELECT {by} AS label, {_SUMS} FROM tallies WHERE kind = ? AND day BETWEEN ? AND ? "
            "GROUP BY 1 ORDER BY 2 DESC, 1",
            [kind, str(self._first), str(self._last)],
        ).fetchall()


def _rates(row: sqlite3.Row) -> Rates:
    return Rates(row["legs"], row["spoof"], row["deferred"])
