"""Finds events in JSON lines or among the lines of a system log, for an audit or the console."""

import gzip
import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, timezone
from functools import partial
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from agent.errors import InputError
from agent.events.record import moment_of
from agent.events.types import SCHEMA

LONGEST_LINE = 1 << 20
"""Hundreds of times an event. A longer line is read in pieces."""
VERDICTS = ("spoof", "bonafide", "deferred")
UNKNOWN = "unknown"

Read = TypeVar("Read")

_decode = json.JSONDecoder().raw_decode


class Flag(NamedTuple):
    """An `iss_flag` event."""

    leg: tuple[str, str]


class End(NamedTuple):
    """A `leg_end` event."""

    leg: tuple[str, str]
    """With its call's id, because a scanned capture's legs are named only after the file."""
    verdict: str
    iss: float | None
    codec: str
    loss: float | None
    trunk: str
    day: date


class Parser(Generic[Read]):
    """Reads the events of some kinds, each through `convert`."""

    def __init__(self, kinds: tuple[str, ...], convert: Callable[[dict[str, Any]], Read]) -> None:
        self._kinds, self._convert = kinds, convert
        self._named = re.compile(rf'"(?:{"|".join(kinds)})\\?"')

    def __call__(self, line: str) -> Read | None:
        """None for any other line. A `ValueError` for one of these events that is cut short or altered."""
        if not self._named.search(line):
            return None
        try:
            event, end = _decode(line, line.index("{"))
            if "{" in line[end:]:
                raise ValueError("more than one event on a line")
            if isinstance(message := event.get("MESSAGE"), str):  # From `journalctl -o json`.
                return self(message)
            if event.get("event") not in self._kinds:
                return None
            check_schema(event)
            return self._convert(event)
        except (KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            raise ValueError(error) from None


def check_schema(event: Mapping[str, Any]) -> None:
    if event["schema"] > SCHEMA:
        raise InputError(f"the event has schema {event['schema']}, and this Ringtrue reads schema {SCHEMA}")


def loss_of(packets: int | None, lost: int | None) -> float | None:
    return (lost or 0) / (packets + (lost or 0)) if packets else None


def _counted(event: dict[str, Any]) -> End | Flag:
    leg = str(event["leg"]), str(event["call_id"])
    if event["event"] == "iss_flag":
        return Flag(leg)
    verdict, iss = event["verdict"], event["iss"]
    packets, lost = event["packets"] or 0, event["lost"] or 0  # Null for a leg that a crash cut off.
    when = moment_of(event["time"])
    if verdict not in VERDICTS or not (0 <= (iss or 0) <= 1 and packets >= 0 and lost >= 0 and when.tzinfo):
        raise ValueError("a field is out of range")
    return End(
        leg,
        verdict,
        None if iss is None else float(iss),
        str(event["codec"] or UNKNOWN),
        loss_of(packets, lost),
        str(event.get("peer") or UNKNOWN),
        when.astimezone(timezone.utc).date(),
    )


parse = Parser(("leg_end", "iss_flag"), _counted)


@dataclass
class Log(Generic[Read]):
    """One file, or standard input if its name is `-`."""

    path: Path
    parse: Parser[Read]
    found: int = 0
    damaged: int = 0
    first_damaged: int = 0
    """A line number."""

    def __iter__(self) -> Iterator[Read]:
        opener: Callable[..., Any] = gzip.open if self.path.suffix.lower() == ".gz" else open
        source = 0 if str(self.path) == "-" else self.path
        try:
            with opener(source, "rt", encoding="utf-8", errors="replace") as file:
                yield from self._events(iter(partial(file.readline, LONGEST_LINE), ""))
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{self.path} is not a whole gzip file: {error}") from None

    def gap(self) -> str:
        """What its reader should be told, once it has been read."""
        if self.damaged:
            return f"events cut short or altered: {self.damaged}, the first on line {self.first_damaged}"
        return "" if self.found else "no legs in it"

    def _events(self, lines: Iterable[str]) -> Iterator[Read]:
        for number, line in enumerate(lines, 1):
            try:
                if event := self.parse(line):
                    self.found += 1
                    yield event
            except InputError as error:
                raise InputError(f"{self.path}, line {number}: {error}") from None
            except ValueError:
                self.damaged += 1
                self.first_damaged = self.first_damaged or number
