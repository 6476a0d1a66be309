"""Deleting: old calls, old voiceprints, and all that is held about one number."""

import json
import time
from dataclasses import dataclass

from agent.console import legs, numbers, search, voices
from agent.console.database import Database
from agent.errors import InputError
from agent.settings import ConsoleSettings
from agent.settings.console import DAY_S

BATCH = 500
"""Legs are deleted so many at a time, so that events and marks get their turn in between."""
ERASED = "[erased]"


def expire(database: Database, settings: ConsoleSettings) -> bool:
    """Deletes some of what is past its time, and returns whether there is more."""
    oldest = time.time() - settings.keep_days * DAY_S
    with database.transaction():
        database.execute("DELETE FROM voiceprints WHERE at < ?", [voices.oldest_kept(settings)])
        database.execute("DELETE FROM gateways WHERE seen < ?", [oldest])
        deleted = database.execute(
            "DELETE FROM legs WHERE id IN (SELECT id FROM legs WHERE started < ? LIMIT ?)", [oldest, BATCH]
        )
    if deleted.rowcount < BATCH:
        database.scrub()
    return deleted.rowcount == BATCH


@dataclass(frozen=True)
class Erasure:
    """All that is held about one number."""

    leg_ids: list[int]
    forms: list[str]
    """The number as those legs have it."""
    notes: dict[int, str]
    """The notes on other calls that name it, as they will be without it, by their marks' ids."""

    @classmethod
    def of(cls, database: Database, number: str) -> "Erasure":
        if not (key := numbers.key(number)):
            raise InputError(f"{number!r} is not a telephone number")
        found, forms, notes = set(), set(), {}
        for party in ("caller", "callee"):
            for stored in search.keys_like(database, party, key):
                select = f"SELECT id FROM legs WHERE {party}_key = ?"
                if numbers.same_line(key, stored) and (own := legs.ids(database.execute(select, [stored]))):
                    found.update(own)
                    forms.add(getattr(legs.load(database, own[:1])[0].summary.last, party))
        if pattern := numbers.in_text(key):
            calls = database.execute("SELECT id, call_id FROM legs INDEXED BY by_call")
            found.update(leg for leg, call_id in calls if pattern.search(call_id))
            for mark_id, leg, note in database.execute("SELECT id, leg, note FROM marks"):
                if leg not in found and pattern.search(note):
                    notes[mark_id] = pattern.sub(ERASED, note)
        return cls(sorted(found), sorted(forms), notes)

    def carry_out(self, database: Database) -> None:
        """The file is then rebuilt, because SQLite leaves copies of moved rows in the free parts of pages."""
        chosen = "FROM legs WHERE id IN (SELECT value FROM json_each(?))"
        with database.transaction():
            database.execute(f"INSERT OR IGNORE INTO erased SELECT key {chosen}", [json.dumps(self.leg_ids)])
            database.execute(f"DELETE {chosen}", [json.dumps(self.leg_ids)])
            for mark_id, note in self.notes.items():
                database.execute("UPDATE marks SET note = ? WHERE id = ?", [note, mark_id])
        database.execute("VACUUM")
        if not database.scrub():
            raise InputError(
                "the calls are deleted, but a backup or other reader holds a copy: erase once more"
            )
