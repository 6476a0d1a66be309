import secrets
from typing import get_args

import msgspec

from agent.events.types import AnyEvent

KINDS = {kind.name(): kind for kind in get_args(AnyEvent)}
FILLERS = {
    **dict.fromkeys(("call_id", "codec", "source", "error", "detail", "interface", "sounds_like"), "x"),
    **dict.fromkeys(("version", "provider", "detector", "listen", "destination", "table"), "x"),
    **dict.fromkeys(("at_s", "speech_s", "similarity", "threshold", "mean", "expected", "legs", "pid"), 1),
    **dict.fromkeys(("spoof_threshold", "bonafide_threshold", "enrolled", "count"), 1),
    **{name: {} for name in ("scores", "iss_scores", "models", "sources", "problems")},
    **{"warnings": [], "healthy": True, "verdict": "bonafide", "measure": "score"},
}
REASONS = {"defer": "hangup", "impersonation": "synthetic", "call_refused": "not_allowed"}


def example(fields):
    """The event with these fields, and with any value in the others that it needs."""
    given = dict(fields)
    kind = KINDS[name := given.pop("event")]
    fillers = FILLERS | {"leg": secrets.token_hex(4), "reason": REASONS.get(name)}
    needed = {each.name: fillers.get(each.name) for each in msgspec.structs.fields(kind) if each.required}
    return kind(**needed | given)


def numbered(fields, number):
    return example(fields | {"call_id": f"#{number}"})


def is_numbered(event):
    return (getattr(event, "call_id", None) or "").startswith("#")


def numbers(received):
    return [int(fields["call_id"][1:]) for fields in received if fields.get("call_id", "").startswith("#")]
