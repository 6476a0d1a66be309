"""What an outbox delivers, and to what."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

from msgspec.structs import replace

from agent.events.limits import COLLECTOR_BYTES, fit
from agent.events.severity import Priority, priority_of
from agent.events.types import Event, Heartbeat, LegEnd

TIMEOUT_S = 5.0


class Record(NamedTuple):
    """An event as one destination gets it, and its line of JSON."""

    event: Event
    line: str
    priority: Priority

    @classmethod
    def of(cls, event: Event, max_bytes: int = COLLECTOR_BYTES) -> "Record":
        return cls(*fit(event, max_bytes), priority_of(event))

    @property
    def id(self) -> str:
        return self.event.id

    @property
    def alert(self) -> bool:
        return self.priority == Priority.ALERT


class Refused(Exception):
    """The other end was reached, and did not take this event. It may take others, or this one later."""


class Interrupted(OSError):
    """The connection broke in such a way that events sent long before may never have been read."""


class Destination(ABC):
    """Used from one thread. It connects when it has something to send."""

    name: str
    """That of its table in the configuration."""
    durable = False
    """Whether its events are still wanted after a restart."""
    max_bytes = COLLECTOR_BYTES
    """The longest line that it takes."""
    takes_voiceprints = False
    """A voiceprint is biometric data, which has no place in a log."""
    resend_s = 0.0
    """How long after `send` a failure may yet show that the event was lost."""
    patience_s = math.inf
    """How long an event that cannot be delivered waits before it is given up, even if it is an alert."""

    def wants(self, event: Event) -> bool:
        return not isinstance(event, Heartbeat)

    def record_of(self, event: Event) -> Record:
        if isinstance(event, LegEnd) and not self.takes_voiceprints:
            event = replace(event, voiceprint=None)
        return Record.of(event, self.max_bytes)

    @abstractmethod
    def send(self, record: Record) -> None:
        """Deliver one event. Raises OSError if the other end cannot be reached, or else Refused."""

    def check(self) -> None:  # noqa: B027
        """Called twice a second, also when idle. Raises as `send` does if the connection has failed."""

    def finish(self) -> None:  # noqa: B027
        """Disconnect. Raises OSError if the latest events may not have been read."""

    def try_out(self, record: Record) -> str:
        """For `ringtrue check`, which offers a `check` event. Says what worked, or raises as `send` does."""
        return "on; nothing was sent"
