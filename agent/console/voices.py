"""Links between accused legs that seem to be in one voice."""

import json
import time
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agent.console import numbers
from agent.console.database import Database
from agent.settings import ConsoleSettings
from agent.settings.console import DAY_S

MOST_COMPARED = 20_000
"""The latest so many voiceprints are searched."""
BATCH = 500


class AccusedVoice(NamedTuple):
    model: str
    embedding: bytes


class Link(NamedTuple):
    leg_id: int
    line: str
    """The caller's number, in a form that does not depend on the trunk."""


def oldest_kept(settings: ConsoleSettings) -> float:
    """The start of the oldest call whose voiceprint may be held. With linking off, that is none."""
    return time.time() - settings.voiceprint_days * DAY_S if settings.link_voices else float("inf")


def keep(database: Database, settings: ConsoleSettings, leg_id: int, at: float, voice: AccusedVoice) -> None:
    if at >= oldest_kept(settings):
        database.execute(
            "INSERT OR IGNORE INTO voiceprints VALUES (?, ?, ?, ?)",
            [leg_id, voice.model, min(at, time.time()), voice.embedding],
        )


def similarities(one: bytes, others: list[bytes]) -> NDArray[np.float32]:
    rows = np.frombuffer(b"".join([one, *others]), np.int8).reshape(-1, len(one)).astype(np.float32)
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    return np.asarray(np.einsum("ij,j->i", rows[1:], rows[0]) / lengths[1:] / lengths[0])


def links(database: Database, settings: ConsoleSettings, leg_id: int) -> list[Link]:
    """The other calls in this leg's voice, the latest first.

    Each is compared with this leg directly. Links are never chained, since one false link would then join two
    whole groups.
    """
    since = oldest_kept(settings)
    own = database.execute(
        "SELECT model, embedding FROM voiceprints WHERE leg = ? AND at >= ?",
        [leg_id, since],
    ).fetchone()
    if own is None:
        return []
    others = database.execute(
        "SELECT leg, embedding FROM voiceprints WHERE at >= ? AND model = ? AND length(embedding) = ? "
        "ORDER BY at DESC LIMIT ?",
        [since, own["model"], len(own["embedding"]), MOST_COMPARED],
    )
    alike = []
    while batch := others.fetchmany(BATCH):
        scores = similarities(own["embedding"], [row[1] for row in batch])
        alike += [batch[index][0] for index in np.flatnonzero(scores >= settings.link_similarity)]
    callers = database.execute(
        "SELECT legs.id, caller_key FROM json_each(?) CROSS JOIN legs ON legs.id = value WHERE legs.id != ? "
        "ORDER BY started DESC",
        [json.dumps(alike), leg_id],
    )
    return [Link(leg, numbers.line(caller_key)) for leg, caller_key in callers]


def one_per_number(found: list[Link], most: int) -> list[Link]:
    """So many of them, still in order, with a call from each number before any number gets a second."""
    firsts = set({link.line: link for link in reversed(found)}.values())
    chosen = set(sorted(found, key=lambda link: link not in firsts)[:most])
    return [link for link in found if link in chosen]
