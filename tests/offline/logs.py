"""Events as the daemon makes them, for the audit's tests."""

from datetime import datetime

from agent.events.record import render, stamp


def event(kind, leg, when="2027-01-02T09:15:04+00:00", **fields):
    about = {"event": kind, "leg": str(leg), "call_id": "call", "codec": "PCMU", "peer": "10.0.0.1"}
    return stamp(about | fields, datetime.fromisoformat(when))


def leg_end(leg, **fields):
    return event("leg_end", leg, **{"verdict": "bonafide", "iss": None, "packets": 100, "lost": 0} | fields)


def written(path, events):
    path.write_text("".join(render(each) + "\n" for each in events))
    return path
