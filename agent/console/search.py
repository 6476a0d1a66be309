"""Lists of legs: those that wait for a reviewer, and those that a search finds."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Any, NamedTuple

from agent.console import legs, numbers
from agent.console.database import Database
from agent.errors import InputError

PAGE = 50
EXPORT_BATCH = 1000
TERMS = ("number", "person", "from", "to", "verdict", "mark")
LONGEST_TERM = 200
VERDICTS = {
    "alert": ("Any alert", "alert"),
    "impersonation": ("Impersonation", "impersonation"),
    "spoof": ("Synthetic voice", "verdict = 'spoof'"),
    "deferred": ("No verdict", "verdict = 'deferred'"),
    "bonafide": ("Sounded real", "verdict = 'bonafide'"),
}
"""What each choice is called, and its condition."""
MARKS = {"none": "Alert not yet reviewed", **legs.MARKS}
NOTABLE = "(alert OR person != '' OR mark != '')"
"""SQLite uses the index of that name only for a query that repeats its condition."""


class Position(NamedTuple):
    """Of a leg in a search's results. A page begins after one, so new calls never shift it."""

    started: float
    leg_id: int


START = Position(math.inf, 0)


@dataclass(frozen=True)
class Search:
    number: str = ""
    person: str = ""
    first: date | None = None
    last: date | None = None
    verdict: str = ""
    mark: str = ""

    @classmethod
    def of(cls, form: Mapping[str, str]) -> "Search":
        terms = {name: form.get(name, "").strip() for name in ("number", "person", "verdict", "mark")}
        search = cls(first=day_in(form, "from"), last=day_in(form, "to"), **terms)
        if max(map(len, terms.values())) > LONGEST_TERM:
            raise InputError(f"A search term may have up to {LONGEST_TERM} characters.")
        if search.number and not numbers.key(search.number):
            raise InputError("The number has no digits.")
        if search.verdict not in ("", *VERDICTS) or search.mark not in ("", *MARKS):
            raise InputError("Choose the verdict and the review from their lists.")
        if search.first and search.last and search.first > search.last:
            raise InputError("The first date is after the last.")
        return search


def day_in(form: Mapping[str, str], name: str) -> date | None:
    if not (typed := form.get(name, "").strip()):
        return None
    try:
        if 1971 <= (day := date.fromisoformat(typed)).year < 9000:
            return day
    except ValueError:
        pass
    raise InputError(f"Write a date with its full year first, like {date.today()}.")


def midnight(day: date, zone: tzinfo | None) -> float:
    return datetime.combine(day, time(), zone).timestamp()


def waiting(database: Database, page: int = 0) -> list[int]:
    """Alerts without a mark, the most suspicious first."""
    return legs.ids(
        database.execute(
            "SELECT id FROM legs INDEXED BY waiting WHERE alert AND mark = '' "
            "ORDER BY suspicion DESC, started DESC LIMIT ? OFFSET ?",
            [PAGE, page * PAGE],
        )
    )


def count_waiting(database: Database) -> int:
    return int(database.value("SELECT count(*) FROM legs INDEXED BY waiting WHERE alert AND mark = ''"))


def people(database: Database) -> list[str]:
    rows = database.execute("SELECT DISTINCT name FROM tallies WHERE kind = 'person'")
    return sorted((name for (name,) in rows), key=str.casefold)


def find(
    database: Database, search: Search, zone: tzinfo | None, after: Position = START, limit: int = PAGE
) -> list[Position]:
    """The latest first. A call is listed by its most suspicious leg, or by each leg that is sought itself."""
    until = midnight(search.last + timedelta(1), zone) if search.last else math.inf
    before = min(after, Position(until, 0))
    values: dict[str, Any] = {
        "since": midnight(search.first, zone) if search.first else -math.inf,
        "person": search.person,
        "mark": search.mark,
        "limit": limit,
        **before._asdict(),
    }
    notable = bool(search.person or search.mark or search.verdict in ("alert", "impersonation", "spoof"))
    conditions = ["started BETWEEN :since AND :started AND (started < :started OR id < :leg_id)"]
    conditions.append(NOTABLE if notable else "lead")
    if search.verdict:
        conditions.append(VERDICTS[search.verdict][1])
    if search.person:
        conditions.append("person = :person")
    if search.mark:
        conditions.append("alert AND mark = ''" if search.mark == "none" else "mark = :mark")

    def select(index: str, *more: str) -> Iterator[Position]:
        where = " AND ".join([*more, *conditions])
        sql = f"SELECT started, id FROM legs INDEXED BY {index} WHERE {where} ORDER BY started DESC, id DESC"
        return (Position(*row) for row in database.execute(sql + " LIMIT :limit", values))

    if not search.number:
        return list(select("notable" if notable else "by_time"))
    typed = numbers.key(search.number)
    keys = {party: list(keys_like(database, party, typed)) for party in ("caller", "callee")}
    if notable:
        values |= {party: json.dumps(own) for party, own in keys.items()}
        either = " OR ".join(f"{party}_key IN (SELECT value FROM json_each(:{party}))" for party in keys)
        return list(select("notable", f"({either})"))
    found: set[Position] = set()
    for party, own in keys.items():
        for key in own:
            values["key"] = key
            found.update(select(f"by_{party}", f"{party}_key = :key"))
    return sorted(found, reverse=True)[:limit]


def keys_like(database: Database, party: str, typed: str) -> Iterator[str]:
    """The keys that may be this number in another form, or that end in these digits."""
    yield from numbers.shorter_forms(typed)
    if typed.isdecimal() and len(typed) >= numbers.FEWEST_FOR_ENDING:
        following = f"SELECT min({party}_key) FROM legs WHERE {party}_key > ? AND {party}_key < ?"
        key = typed
        while key := database.value(following, [key, typed + ":"]):  # A colon sorts just after the digits.
            yield key


def find_all(database: Database, search: Search, zone: tzinfo | None) -> Iterator[legs.StoredLeg]:
    """A batch at a time, so that an export of any size takes little memory and holds up no write."""
    after = START
    while batch := find(database, search, zone, after, EXPORT_BATCH):
        yield from legs.load(database, (position.leg_id for position in batch))
        after = batch[-1]
