"""Legs as CSV that a spreadsheet opens safely."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, tzinfo

from agent.diagnostics import printable
from agent.offline import wording
from agent.offline.summary import LegSummary

Cell = str | float | None
BYTE_ORDER_MARK = "\ufeff"
"""Without it, Excel does not read the file as UTF-8."""
LEG_COLUMNS = (
    *("started", "verdict", "p_spoof", "impersonation", "sounds_like", "caller", "callee", "direction"),
    *("channel", "audio_s", "synthetic_stretches", "summary", "codec", "call_id", "leg"),
)


def leg_cells(leg: LegSummary, zone: tzinfo | None = None) -> dict[str, Cell]:
    last = leg.last
    return {
        "started": datetime.fromtimestamp(leg.started).astimezone(zone).isoformat(" ", "seconds"),
        "verdict": leg.verdict,
        "p_spoof": leg.p_spoof,
        "impersonation": leg.impersonation.reason if leg.impersonation else None,
        "sounds_like": leg.person,
        "synthetic_stretches": ", ".join(f"{each.start_s:g} to {each.end_s:g} s" for each in leg.stretches),
        "summary": wording.headline(leg),
    } | {name: getattr(last, name) for name in LEG_COLUMNS[5:] if hasattr(last, name)}


def lines(columns: Sequence[str], rows: Iterable[Mapping[str, Cell]]) -> Iterator[str]:
    """The header, and then each row as it comes."""
    yield BYTE_ORDER_MARK + _line(columns)
    for row in rows:
        yield _line(_inert(row.get(name)) for name in columns)


def _inert(cell: Cell) -> Cell:
    """An apostrophe keeps text from being run as a formula.

    Where a spreadsheet splits on semicolons, what follows one begins a cell too.
    """
    if not isinstance(cell, str):
        return cell
    parts = printable(cell).split(";")
    return ";".join(f"'{part}" if part.lstrip(' "').startswith(tuple("=+-@")) else part for part in parts)


def _line(cells: Iterable[Cell]) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(cells)
    return text.getvalue()
