"""How much each event matters: to the collector, and to a queue that is full."""

from enum import IntEnum
from typing import TypeGuard

from agent.events.types import (
    CallRefused,
    CaptureFault,
    Commit,
    DeliveryFailed,
    Drift,
    Event,
    EventsDropped,
    HealthChanged,
    Heartbeat,
    Impersonation,
    IssFlag,
    LegEnd,
    ReloadFailed,
    SourceError,
)

Alert = Commit | Impersonation

LEVELS: dict[type[Event], str] = {
    IssFlag: "notice",
    Drift: "warning",
    CallRefused: "warning",
    SourceError: "error",
    CaptureFault: "error",
    ReloadFailed: "error",
    DeliveryFailed: "error",
    EventsDropped: "error",
}


class Priority(IntEnum):
    """A full queue gives up its oldest event of the lowest priority."""

    HEARTBEAT = 0
    REFUSAL = 1
    PEER_ERROR = 2
    ROUTINE = 3
    IMPORTANT = 4
    ALERT = 5


def is_alert(event: Event) -> TypeGuard[Alert]:
    return isinstance(event, Impersonation) or (isinstance(event, Commit) and event.verdict == "spoof")


def level_of(event: Event) -> str:
    """An alert stands out from routine events, so that a collector can filter on severity."""
    if is_alert(event):
        return "warning"
    if isinstance(event, HealthChanged):
        return "notice" if event.healthy else "error"
    return LEVELS.get(type(event), "info")


def priority_of(event: Event) -> Priority:
    """What any host on the network can provoke ranks below everything about a call."""
    if is_alert(event):
        return Priority.ALERT
    match event:
        case Heartbeat():
            return Priority.HEARTBEAT
        case CallRefused():
            return Priority.REFUSAL
        case SourceError(peer=str()) | EventsDropped(kind=str()):
            return Priority.PEER_ERROR
        case LegEnd(verdict="spoof"):
            return Priority.IMPORTANT
    return Priority.IMPORTANT if level_of(event) == "error" else Priority.ROUTINE
