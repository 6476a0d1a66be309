"""Takes events in, from the webhook or a log. Each counts once, in whatever order they come."""

import base64
import hashlib
import json
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from agent.console import legs, numbers, voices
from agent.console.database import Database
from agent.diagnostics import printable
from agent.offline.audit import loss_band
from agent.offline.auditlog import UNKNOWN, Log, Parser, check_schema, loss_of
from agent.offline.summary import LEG_EVENTS, LegSummary, LoggedEvent, Moment, Printable, Probability
from agent.settings import ConsoleSettings
from agent.settings.console import DAY_S

MOST_EVENT_BYTES = 256 * 1024
MOST_EVENTS_PER_LEG = 500
"""Past this, only a leg's alerts and its end are kept."""
MOST_DIMENSIONS = 4096
IMPORT_BATCH = 500


class Fate(Enum):
    """What became of an event, in the words of the import's report."""

    STORED = "events stored"
    REPEATED = "already there"
    TOO_OLD = "left out as older than keep_days"
    ERASED = "left out because their calls were erased"
    NOTED = "about a gateway"


class GatewayEvent(Printable):
    """What any event tells of the gateway that sent it."""

    event: str
    time: Moment
    id: str = ""
    node: str = ""
    version: str | None = None
    spoof_threshold: Probability | None = None
    problems: dict[str, str] | None = None


class SentVoiceprint(Printable):
    model: str
    embedding: str


@dataclass(frozen=True)
class Arrival:
    """An event that has been checked."""

    fields: Mapping[str, Any]
    gateway: GatewayEvent
    about_leg: LoggedEvent | None
    voiceprint: voices.AccusedVoice | None

    @classmethod
    def of(cls, fields: dict[str, Any]) -> "Arrival":
        """Raises a `ValueError` that names the fault, or an `InputError` for an event of a later release."""
        try:
            gateway = msgspec.convert(fields, GatewayEvent)
            sent = msgspec.convert(fields.get("voiceprint"), SentVoiceprint | None)
            check_schema({"schema": msgspec.convert(fields.get("schema"), int)})
        except msgspec.ValidationError as error:
            raise ValueError(error) from None
        about_leg = LoggedEvent.of(fields) if gateway.event in LEG_EVENTS else None
        kept = {name: value for name, value in fields.items() if name != "voiceprint"}
        return cls(kept, gateway, about_leg, _voiceprint(sent) if sent else None)


def _voiceprint(sent: SentVoiceprint) -> voices.AccusedVoice:
    embedding = base64.b64decode(sent.embedding, validate=True)
    if not (np.frombuffer(embedding, np.int8).any() and len(embedding) <= MOST_DIMENSIONS):
        raise ValueError(f"a voiceprint needs 1 to {MOST_DIMENSIONS} numbers, and not all zero")
    return voices.AccusedVoice(sent.model, embedding)


class EventIntake:
    def __init__(self, database: Database, settings: ConsoleSettings) -> None:
        self._database, self._settings = database, settings

    def take(self, arrivals: Iterable[Arrival]) -> Counter[Fate]:
        """They are on disk when this returns."""
        with self._database.transaction():
            return Counter(self._take(arrival) for arrival in arrivals)

    def import_log(self, path: Path) -> tuple[Counter[Fate], str]:
        """Also returns what was amiss in the log. A running console gets its turn between batches."""
        log = Log(path, Parser((*LEG_EVENTS, "ready", "reloaded"), Arrival.of))
        arrivals, fates = _identified(log), Counter[Fate]()
        while batch := list(islice(arrivals, IMPORT_BATCH)):
            began = time.monotonic()
            fates += self.take(batch)
            time.sleep((time.monotonic() - began) / 4)  # SQLite keeps no queue of waiting writers.
        return fates, log.gap()

    def _take(self, arrival: Arrival) -> Fate:
        if arrival.gateway.node:
            self._note_gateway(arrival.gateway)
        if (event := arrival.about_leg) is None:
            return Fate.NOTED
        database, key = self._database, _digest([event.node, event.leg, event.call_id])
        if database.value("SELECT 1 FROM erased WHERE key = ?", [key]):
            return Fate.ERASED
        known = database.execute("SELECT * FROM legs WHERE key = ?", [key]).fetchone()
        earlier = legs.events_of(database, known["id"]) if known else {}
        expendable = len(earlier) >= MOST_EVENTS_PER_LEG and event.event != "leg_end"
        if arrival.gateway.id in earlier or (expendable and not LegSummary((event,)).alert):
            return Fate.REPEATED
        leg = LegSummary.of([*earlier.values(), event])
        if leg.started < time.time() - self._settings.keep_days * DAY_S:
            return Fate.TOO_OLD
        leg_id = self._store(key, known and known["id"], leg)
        body = json.dumps(arrival.fields, separators=(",", ":"))
        database.execute("INSERT INTO events VALUES (?, ?, ?)", [leg_id, arrival.gateway.id, body])
        legs.choose_leads(database, event.call_id, {leg.started, known["started"] if known else leg.started})
        if arrival.voiceprint and leg.alert and not (known and known["mark"] == "real"):
            voices.keep(database, self._settings, leg_id, leg.started, arrival.voiceprint)
        return Fate.STORED

    def _store(self, key: bytes, leg_id: int | None, leg: LegSummary) -> int:
        last, (speech_s, analysed_s) = leg.last, leg.coverage
        row = {
            "key": key,
            "node": last.node,
            "call_id": last.call_id,
            "started": leg.started,
            "ended": leg.ended,
            "day": self._settings.local(leg.started).date().isoformat(),
            "caller_key": numbers.key(last.caller or ""),
            "callee_key": numbers.key(last.callee or ""),
            "verdict": leg.verdict,
            "impersonation": leg.impersonation is not None,
            "alert": leg.alert,
            "person": leg.person,
            "suspicion": leg.suspicion,
            "peak": leg.peak,
            "codec": last.codec or UNKNOWN,
            "loss": loss_band(loss_of(last.packets, last.lost)),
            "trunk": last.peer or UNKNOWN,
            "speech_s": speech_s,
            "analysed_s": analysed_s,
        }
        columns, places = ", ".join(row), ", ".join("?" * len(row))
        if leg_id:
            self._database.execute(
                f"UPDATE legs SET ({columns}) = ({places}) WHERE id = ?", [*row.values(), leg_id]
            )
            return leg_id
        added = self._database.execute(f"INSERT INTO legs ({columns}) VALUES ({places})", [*row.values()])
        return added.lastrowid or 0

    def _note_gateway(self, event: GatewayEvent) -> None:
        """An older event changes nothing that a newer one has said."""
        execute = self._database.execute
        told = {"node": event.node, "version": event.version, "at": min(event.time.timestamp(), time.time())}
        execute(
            "INSERT INTO gateways (node, seen) VALUES (:node, :at) "
            "ON CONFLICT (node) DO UPDATE SET seen = max(seen, :at)",
            told,
        )
        if event.spoof_threshold is not None:
            execute(
                "UPDATE gateways SET started = :at, version = coalesce(:version, version), "
                "spoof_threshold = :threshold WHERE node = :node AND started <= :at",
                told | {"threshold": event.spoof_threshold},
            )
        if event.event in ("heartbeat", "health"):
            execute(
                "UPDATE gateways SET heartbeat = :at, problems = :problems, "
                "version = coalesce(:version, version) WHERE node = :node AND heartbeat <= :at",
                told | {"problems": printable("; ".join((event.problems or {}).values()))},
            )


def _identified(arrivals: Iterable[Arrival]) -> Iterator[Arrival]:
    """`scan` gives its events no ids, and names its legs only after their files.

    So such a leg is known by its result. The same one counts once however often it is scanned or imported,
    and another file of the same name is another call.
    """
    waiting: dict[tuple[str, str], list[Arrival]] = {}
    for arrival in arrivals:
        if arrival.gateway.id or (event := arrival.about_leg) is None:
            yield arrival
            continue
        waiting.setdefault((event.leg, event.call_id), []).append(arrival)
        if event.event == "leg_end":
            yield from _named(waiting.pop((event.leg, event.call_id)))
    for unended in waiting.values():
        yield from _named(unended)


def _named(leg: list[Arrival]) -> Iterator[Arrival]:
    def mark(arrival: Arrival) -> str:
        return _digest({**arrival.fields, "time": None}).hex()

    for arrival in leg:
        names = {"id": mark(arrival), "leg": f"{arrival.fields['leg']}@{mark(leg[-1])[:8]}"}
        yield replace(Arrival.of({**arrival.fields, **names}), voiceprint=arrival.voiceprint)


def _digest(value: object) -> bytes:
    return hashlib.blake2b(json.dumps(value, sort_keys=True).encode(), digest_size=16).digest()
