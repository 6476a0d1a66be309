"""How much each event matters: to the collector, and to a queue that is full."""

from enum import IntEnum

from agent.events.record import Fields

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


class Priority(IntEnum):
    """A full queue gives up its oldest event of the lowest priority."""

    HEARTBEAT = 0
    REFUSAL = 1
    PEER_ERROR = 2
    ROUTINE = 3
    IMPORTANT = 4
    ALERT = 5


def is_alert(event: Fields) -> bool:
    return event["event"] == "impersonation" or (event["event"], event.get("verdict")) == ("commit", "spoof")


def level_of(event: Fields) -> str:
    """An alert stands out from routine events, so that a collector can filter on severity."""
    if is_alert(event):
        return "warning"
    if event["event"] == "health":
        return "notice" if event["healthy"] else "error"
    return LEVELS.get(event["event"], "info")


def priority_of(event: Fields) -> Priority:
    """What any host on the network can provoke ranks below everything about a call."""
    kind = event["event"]
    if is_alert(event):
        return Priority.ALERT
    if kind == "heartbeat":
        return Priority.HEARTBEAT
    if kind == "call_refused":
        return Priority.REFUSAL
    if (kind == "source_error" and "peer" in event) or (kind == "events_dropped" and "kind" in event):
        return Priority.PEER_ERROR
    if level_of(event) == "error" or event.get("verdict") == "spoof":
        return Priority.IMPORTANT
    return Priority.ROUTINE
