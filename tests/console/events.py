"""Events as a gateway sends them, for the console's tests."""

import base64
import itertools
import json
import time
from datetime import datetime, timezone

import numpy as np

from agent.actions.webhook import signature
from agent.console.intake import Arrival, EventIntake
from agent.events.record import stamp

SECRET = "a secret of the tests'"
PASSWORD = "a long enough password"
DAY_S = 86400
_serials = itertools.count(1)


def event(kind, at, **fields):
    about = {"event": kind, "id": f"run-{next(_serials)}", "node": "gw1"}
    return stamp(about | fields, datetime.fromtimestamp(at, timezone.utc))


def leg(name, verdict="spoof", p=0.99, ago_s=3600, end=None, **about):
    """A leg of 40 s: its answer after 8 s, and its end."""
    start = time.time() - ago_s
    about = {
        **{
            "leg": str(name),
            "call_id": f"call-{name}",
            "codec": "PCMU",
            "source": "sip",
            "peer": "192.0.2.1",
        },
        **{"caller": "+15145550123", "callee": "8000", "direction": "caller", "p_spoof": p},
        **about,
    }
    answer = {"reason": "undecided"} if verdict == "deferred" else {"verdict": verdict}
    stretches = [{"start_s": 4, "end_s": 20, "p_spoof": p, "voice": 2}] if verdict == "spoof" else []
    whole = {
        **{
            "verdict": verdict,
            "p_peak": p,
            "audio_s": 40,
            "speech_s": 20,
            "analysed_s": 19,
            "stretches": stretches,
        },
        "voices": [{"voice": 1, "speech_s": 6, "p_spoof": 0.02}, {"voice": 2, "speech_s": 13, "p_spoof": p}],
        "timeline": {
            "step_s": 4,
            "percent": [2, *[round(100 * (p or 0))] * 4, None, 3],
            "voice": [1, 2, 2, 2, 2, None, 1],
        },
        **{"packets": 2000, "lost": 0, "iss": None},
    }
    return [
        event(
            "defer" if verdict == "deferred" else "commit", start + 8, **about, **answer, at_s=8, speech_s=4
        ),
        event("leg_end", start + 40, **about | whole | (end or {})),
    ]


def impersonation(of, reason="synthetic", person="Finance director"):
    """For a leg's events."""
    fields = {name: value for name, value in of[0].items() if name != "verdict"}
    return fields | {
        "event": "impersonation",
        "id": f"run-{next(_serials)}",
        "reason": reason,
        "sounds_like": person,
    }


def voiceprint(seed, model="ecapa"):
    embedding = np.random.default_rng(seed).integers(-127, 127, 192, np.int8)
    return {"voiceprint": {"model": model, "embedding": base64.b64encode(embedding.tobytes()).decode()}}


def store(console, *legs):
    return EventIntake(console.database, console.settings).take(
        [Arrival.of(each) for events in legs for each in events]
    )


def signed(fields, secret=SECRET, skew_s=0):
    """A request's body and headers."""
    body = fields if isinstance(fields, bytes) else json.dumps(fields).encode()
    now = str(int(time.time() + skew_s))
    return body, {"Ringtrue-Timestamp": now, "Ringtrue-Signature": signature(secret, now, body)}
