"""A scan's results as a page and a spreadsheet that can be handed on."""

import pickle
import shlex
import time
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from agent.engine import Engine
from agent.offline import document, plots, spreadsheet, wording
from agent.offline.document import text
from agent.offline.recurring import Recurrence, recurrences
from agent.offline.scan import ScanResult
from agent.offline.sheets import Sheet
from agent.offline.summary import LegSummary
from agent.stored import check_writable

MOST_TOLD = 200
"""Alerts whose whole story is on the page."""
MOST_DRAWN = 2000
"""Rows with a plot. Past this, a large archive's page would be too heavy to open."""
COLUMNS = ("file", "alert", *spreadsheet.LEG_COLUMNS, "recurring_audio", "error")


class _ListedLeg(NamedTuple):
    alert: bool
    suspicion: float
    name: str
    path: str
    packed: bytes
    """The summary, in a fraction of the memory that its objects take."""

    @property
    def leg(self) -> LegSummary:
        leg: LegSummary = pickle.loads(self.packed)
        return leg


class ScanReport:
    def __init__(self, html: Path | None, csv: Path | None, config: Path | None = None) -> None:
        """Checks at once that the files can be written. `config` goes into the commands that it gives."""
        if html:
            check_writable(html, ".html", ".htm")
        if csv:
            check_writable(csv, ".csv")
        self._html, self._csv, self._config = html, csv, config
        self._entries: list[_ListedLeg] = []
        self._errors: dict[str, str] = {}
        self._recurring: list[Recurrence] = []
        self._explained: dict[str, Recurrence] = {}

    def add(self, result: ScanResult) -> None:
        if result.events:
            leg = LegSummary.of_fields(result.events)
            self._entries.append(
                _ListedLeg(leg.alert, leg.suspicion, leg.last.leg, result.path, pickle.dumps(leg))
            )
        if result.error or not result.events:
            self._errors[result.path] = result.error or "no calls found"

    def write(self, engine: Engine) -> list[str]:
        """Returns a remark on each recurring sound, for the terminal."""
        self._recurring = recurrences([entry.leg for entry in self._entries if entry.alert], engine)
        self._explained = {name: each for each in self._recurring for name in each.explains}
        self._entries.sort(key=lambda entry: (not self._stands(entry), -entry.suspicion))
        if self._csv:
            with self._csv.open("w", encoding="utf-8", newline="") as file:
                file.writelines(spreadsheet.lines(COLUMNS, self._rows()))
        if self._html:
            with self._html.open("w", encoding="utf-8") as file:
                file.writelines(document.document("Ringtrue scan", self._parts(engine)))
        return [
            f"the same audio raised alerts in {len(each.heard_in):,} files. "
            f"If it is your own announcement, run: {self._command(each)}"
            for each in self._recurring
        ]

    def _stands(self, entry: _ListedLeg) -> bool:
        return entry.alert and entry.name not in self._explained

    def _command(self, recurrence: Recurrence) -> str:
        example = recurrence.example
        words = ["ringtrue", "prompts", "add", str(Path(example.path).absolute())]
        words += ["--from", f"{example.start_s:.1f}", "--to", f"{example.end_s:.1f}"]
        words += ["--audio-channel", str(example.channel)] if example.channel else []
        words += ["--config", str(self._config.absolute())] if self._config else []
        return shlex.join(words)

    def _rows(self) -> Iterator[dict[str, spreadsheet.Cell]]:
        for entry in self._entries:
            recurrence = self._explained.get(entry.name)
            yield spreadsheet.leg_cells(entry.leg) | {
                "file": entry.path,
                "alert": "yes" if self._stands(entry) else "no",
                "recurring_audio": self._command(recurrence) if recurrence else None,
            }
        for path, error in self._errors.items():
            yield {"file": path, "error": error}

    def _parts(self, engine: Engine) -> Iterator[str]:
        alerts = [entry for entry in self._entries if self._stands(entry)]
        about = engine.describe()
        yield (
            f'<p class="quiet">Made on {_when(time.time(), " at ")} by Ringtrue {version("ringtrue")}. '
            "A leg is one side of a call, and its score says how synthetic it sounded. "
            "A verdict can be wrong, so listen to a call before you act on it.</p>"
        )
        yield self._totals(len(alerts))
        yield from map(self._recurrence, self._recurring)
        if self._entries:
            yield (
                '<section class="card"><h2>All legs, the most suspicious first</h2><table class="legs">'
                "<thead><tr><th>When</th><th>Call</th><th>What Ringtrue found</th><th>Over the call</th>"
                '<th class="number">Score</th></tr></thead><tbody>'
            )
            yield from (self._row(number, entry) for number, entry in enumerate(self._entries))
            yield "</tbody></table></section>"
        yield from (_story(number, entry) for number, entry in enumerate(alerts[:MOST_TOLD]))
        if self._errors:
            yield document.table(
                Sheet("Files that could not be judged in full", ["File", "Why"], [*self._errors.items()])
            )
        models = ", ".join(f"{name} {checksum}" for name, checksum in about["models"].items())
        made_with = f"Spoof threshold: {about['spoof_threshold']}. Models: {models}."
        yield f'<p class="remark"><small>{text(made_with)}</small></p>'

    def _totals(self, alerts: int) -> str:
        verdicts = Counter(entry.leg.verdict for entry in self._entries if not entry.alert)
        totals = {
            "Alerts": alerts,
            **({"Recurring audio only": len(self._explained)} if self._explained else {}),
            **{wording.VERDICTS[verdict]: verdicts[verdict] for verdict in ("deferred", "bonafide")},
            **({"Files with faults": len(self._errors)} if self._errors else {}),
        }
        tiles = (
            f'<div class="card"><dt>{name}</dt><dd><strong>{n:,}</strong></dd></div>'
            for name, n in totals.items()
        )
        return f'<dl class="tiles">{"".join(tiles)}</dl>'

    def _recurrence(self, recurrence: Recurrence) -> str:
        example = recurrence.example
        return (
            f'<section class="card"><h2>The same audio recurs in {len(recurrence.heard_in):,} files</h2>'
            f"<p>It sounds synthetic, and is the only cause of alarm in {len(recurrence.explains):,} legs, "
            f"which are not counted as alerts. Listen to it once, in {text(example.path)} from "
            f"{wording.clock(example.start_s)} to {wording.clock(example.end_s)}.</p>"
            "<p>If it is not your own announcement, somebody is playing one recording to many people. "
            "If it is yours, this command makes Ringtrue leave it out from now on:</p>"
            f"<pre>{text(self._command(recurrence))}</pre></section>"
        )

    def _row(self, number: int, entry: _ListedLeg) -> str:
        leg = entry.leg
        name, label, told = text(entry.path), document.label(leg), wording.headline(leg)
        if entry.name in self._explained:
            label, told = (
                '<span class="label doubt">Recurring audio</span>',
                "Only the recurring audio raised an alarm.",
            )
        elif entry.alert and number < MOST_TOLD:
            name = f'<a href="#alert-{number + 1}">{name}</a>'
        return (
            f'<tr><td class="when">{_when(leg.started, "<small>")}</small></td>'
            f'<td class="who">{name}<small>{text(_parties(leg))}</small></td>'
            f"<td>{label}<small>{text(told)}</small></td>"
            f'<td class="shape">{plots.strip(leg) if number < MOST_DRAWN else ""}</td>'
            f'<td class="number">{wording.percent(leg.p_spoof)}</td></tr>'
        )


def _story(number: int, entry: _ListedLeg) -> str:
    leg = entry.leg
    return (
        f'<section class="card" id="alert-{number + 1}"><h2>{text(wording.headline(leg))}</h2>'
        f'<p class="quiet">{text(entry.path)} · {_when(leg.started, " at ")} · {text(_parties(leg))}</p>'
        f"{plots.timeline(leg)}{document.story(leg)}</section>"
    )


def _parties(leg: LegSummary) -> str:
    numbers = " to ".join(filter(None, (leg.last.caller, leg.last.callee)))
    return " · ".join(filter(None, (numbers, wording.side(leg), f"{wording.clock(leg.seconds)} long")))


def _when(seconds: float, joint: str) -> str:
    local = datetime.fromtimestamp(seconds).astimezone()
    return f"{local:%Y-%m-%d}{joint}{local:%H:%M %Z}"
