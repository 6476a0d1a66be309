"""Stored legs: reading them, gathering them into calls, and marking them."""

import json
import sqlite3
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from agent.console.database import Database
from agent.errors import InputError
from agent.offline.summary import LegSummary, LoggedEvent

MARKS = {"fraud": "Fraud", "harmless": "Harmless synthetic voice", "real": "Real person"}
LONGEST_NOTE = 2000
CALL_SPREAD_S = 300
"""The legs of one call start within this of each other."""
CALL_GAP_S = 2
MOST_LEGS_PER_CALL = 32

_SAME_CALL = f"""
    other.call_id = legs.call_id
    AND other.started BETWEEN legs.started - {CALL_SPREAD_S} AND legs.started + {CALL_SPREAD_S}
    AND other.started <= legs.ended + {CALL_GAP_S} AND legs.started <= other.ended + {CALL_GAP_S}
    AND other.node = legs.node AND other.caller_key = legs.caller_key
"""
"""A call id alone is not enough: a caller chooses it, and some dialplans give every call the same one."""


class Mark(NamedTuple):
    mark: str
    note: str
    who: str
    at: float


@dataclass(frozen=True)
class StoredLeg:
    id: int
    summary: LegSummary
    marks: list[Mark]
    """The latest, which is the one that stands, comes first."""

    @property
    def mark(self) -> str:
        return self.marks[0].mark if self.marks else ""


def events_of(database: Database, leg_id: int) -> dict[str, LoggedEvent]:
    rows = database.execute("SELECT id, body FROM events WHERE leg = ?", [leg_id])
    return {event_id: LoggedEvent.of(json.loads(body)) for event_id, body in rows}


def load(database: Database, leg_ids: Iterable[int]) -> list[StoredLeg]:
    """Leaves out any that has been deleted."""
    found = []
    for leg_id in leg_ids:
        marks = database.execute(
            "SELECT mark, note, who, at FROM marks WHERE leg = ? ORDER BY id DESC", [leg_id]
        )
        history = [Mark(*row) for row in marks]
        if events := events_of(database, leg_id):
            found.append(StoredLeg(leg_id, LegSummary.of(events.values()), history))
    return found


def call_of(database: Database, leg_id: int) -> list[StoredLeg]:
    """The leg, and then the other legs of its call."""
    rows = database.execute(
        f"SELECT other.id FROM legs JOIN legs AS other INDEXED BY by_call ON {_SAME_CALL} WHERE legs.id = ? "
        "ORDER BY other.id != legs.id, other.suspicion DESC, other.id LIMIT ?",
        [leg_id, MOST_LEGS_PER_CALL],
    )
    return load(database, ids(rows))


def choose_leads(database: Database, call_id: str, starts: set[float]) -> None:
    """After a leg has changed. Its start may have moved, so that it has left one call and joined another."""
    leads = f"""NOT EXISTS (
        SELECT 1 FROM legs AS other INDEXED BY by_call
        WHERE {_SAME_CALL} AND (other.suspicion, -other.id) > (legs.suspicion, -legs.id)
    )"""
    for start in starts:
        database.execute(
            "UPDATE legs INDEXED BY by_call SET lead = NOT lead "
            f"WHERE call_id = ? AND started BETWEEN ? AND ? AND lead != ({leads})",
            [call_id, start - CALL_SPREAD_S, start + CALL_SPREAD_S],
        )


def mark(database: Database, leg_id: int, choice: str, note: str, who: str) -> None:
    """It is on disk when this returns. Earlier marks stay, as its history."""
    note = note.replace("\r\n", "\n").strip()
    if choice not in MARKS:
        raise InputError("Choose what the voice was.")
    if len(note) > LONGEST_NOTE:
        raise InputError(
            f"A note may have up to {LONGEST_NOTE:,} characters, and this one has {len(note):,}."
        )
    with database.transaction():
        if not database.execute("UPDATE legs SET mark = ? WHERE id = ?", [choice, leg_id]).rowcount:
            raise InputError("This call has just been deleted.")
        database.execute(
            "INSERT INTO marks (leg, mark, note, who, at) VALUES (?, ?, ?, ?, ?)",
            [leg_id, choice, note, who, time.time()],
        )
        forgotten = choice == "real" and (
            database.execute("DELETE FROM voiceprints WHERE leg = ?", [leg_id]).rowcount
        )
    if forgotten:
        database.scrub()


def ids(rows: Iterable[sqlite3.Row]) -> list[int]:
    return [row[0] for row in rows]
