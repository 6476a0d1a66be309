"""What an outbox delivers, and to what."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

from agent.events.record import render

TIMEOUT_S = 5.0
LEVELS = {
    "iss_flag": "notice",
    "drift": "warning",
    "call_refused": "warning",
    "source_error": "error",
    "capture_fault": "error",
    "reload_failed": "error",
    "delivery_failed": "error",
    "events_dropped": "error",
}


def level_of(event: Mapping[str, Any]) -> str:
    """An alarm stands out from routine events, so that a collector can filter on severity alone."""
    if event["event"] == "commit" and event["verdict"] == "spoof":
        return "warning"
    return LEVELS.get(event["event"], "info")


class Record(NamedTuple):
    id: str
    level: str
    time: str
    kind: str
    line: str

    @classmethod
    def of(cls, event: Mapping[str, Any]) -> "Record":
        return cls(event["id"], level_of(event), event["time"], event["event"], render(event))


class Refused(Exception):
    """The other end answered, and would say no again."""


class Destination(ABC):
    """Used from one thread. It connects when it has something to send."""

    name: str
    """That of its table in the configuration."""
    durable = False
    """Whether its events are still wanted after a restart."""
    resend_s = 0.0
    """How long after `send` a failure may yet show that the event was lost."""
    patience_s = math.inf
    """The age at which an event that cannot be delivered is given up."""

    def wants(self, event: Mapping[str, Any]) -> bool:
        return True

    @abstractmethod
    def send(self, record: Record) -> None:
        """Deliver one event. Raises OSError if another try may work, and else Refused."""

    def check(self) -> None:  # noqa: B027
        """Raise OSError if the connection has failed since the last call."""

    def finish(self) -> None:  # noqa: B027
        """Disconnect. Raises OSError if the latest events may not have been read."""
