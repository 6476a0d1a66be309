"""When a recorded call took place."""

import re
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

from agent.events.record import Fields

_WRITTEN = re.compile(
    r"(?<!\d)(?P<year>20\d\d)(?P<dash>[-_.]?)(?P<month>\d\d)(?P=dash)(?P<day>\d\d)(?:[-_.T ]| at )?"
    r"(?P<hour>\d\d)(?P<colon>[-_.:]?)(?P<minute>\d\d)(?P=colon)(?P<second>\d\d)(?:\.\d+)?(?P<utc>Z)?(?!\d)"
)
"""Such as 20270102-091504 or 2027-01-02-09-15-04. Only a date with the year first is unambiguous."""
_UNIQUE_ID = re.compile(r"(?<![\d+])([12]\d{9})\.\d+(?!\d)")
"""Asterisk's begins with the seconds since 1970."""
_DAY = re.compile(r"(?<!\d)(20\d\d)([-_./])(\d\d)\2(\d\d)(?!\d)")
_PARTS = ("year", "month", "day", "hour", "minute", "second")
CLOCK_SLACK_S = 86400


def dated(path: str, events: list[Fields]) -> list[Fields]:
    """The events of a recording's leg, each with `started`. A capture's legs have theirs from its packets."""
    if events[-1].get("source") != "file":
        return events
    try:
        started = date_of(Path(path), events[-1]["audio_s"])
    except OSError:  # It has been moved since it was read.
        return events
    return [event | {"started": started.isoformat(timespec="seconds")} for event in events]


def date_of(path: Path, seconds: float) -> datetime:
    """The start of a recording this long, from its name, or else from when it was last written.

    The name comes first because copying an archive often resets its files' times. A name in local time is
    taken to be in this machine's zone.
    """
    written = datetime.fromtimestamp(max(path.stat().st_mtime - seconds, 86400 * 366)).astimezone()
    for found in _WRITTEN.finditer(path.name):
        with suppress(ValueError):
            named = datetime.fromisoformat("{}-{}-{}T{}:{}:{}".format(*found.group(*_PARTS)))
            return named.replace(tzinfo=timezone.utc) if found["utc"] else named.astimezone()
    for found in _UNIQUE_ID.finditer(path.name):
        if int(found[1]) < written.timestamp() + CLOCK_SLACK_S:  # Or it is a telephone number.
            return datetime.fromtimestamp(int(found[1])).astimezone()
    for year, _, month, day in reversed(_DAY.findall(path.as_posix())):
        with suppress(ValueError):
            named = datetime(int(year), int(month), int(day)).astimezone()
            return written if written.date() == named.date() else named
    return written
