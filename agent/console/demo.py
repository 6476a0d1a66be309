"""Example calls for `ringtrue console --demo`.

The demo's two clips are cut into a few recordings, which the real pipeline judges. Each result is then
filed many times, under numbers and dates that are made up.
"""

import random
import time
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile

import agent.demo
from agent.console import legs, search
from agent.console.database import Database
from agent.console.intake import Arrival, EventIntake
from agent.decide import voiceprints
from agent.engine import Engine
from agent.events.record import stamp
from agent.ingest.recordings.survey import survey
from agent.offline import enrollment
from agent.offline.scan import scan
from agent.settings import ConsoleSettings, ModelSettings, Policy
from agent.settings.console import DAY_S

USER = "demo"
PERSON = "Finance director"
GATEWAYS = ("gateway-1", "gateway-2")
DAYS = 30
REVIEWED_AFTER_DAYS = 9
RATE = 8000


class Example(NamedTuple):
    copies: int
    turns: str
    """Who speaks, for how many seconds: `g` is the genuine clip, `s` the synthetic one, `-` nobody."""
    encoding: str = "ULAW"
    enrolled: bool = False
    """Whether the gateway has the synthetic clip's voice on file as a protected person's."""


EXAMPLES = (
    Example(330, "g8 -2 g8"),
    Example(180, "g8 -1 g5", "ALAW"),
    Example(40, "g8", "GSM610"),
    Example(30, "g1 -2"),
    Example(15, "-6"),
    Example(9, "-1 s8 -3 s5"),
    Example(6, "g8 -3 g8 -2 s8 s4 -3 g8", "ALAW"),
    Example(3, "g8 -4 g6 -2 s8 -1 s8 -2", enrolled=True),
)


def fill(database: Database, settings: ConsoleSettings, folder: Path) -> None:
    plain, protecting = _engines(folder)
    chance, now, calls = random.Random(0), time.time(), []
    for number, example in enumerate(EXAMPLES):
        events = _judged(example, folder / f"{number}.wav", protecting if example.enrolled else plain)
        for copy in range(example.copies):
            synthetic = "s" in example.turns
            line = 190 + chance.randrange(4) if synthetic else 100 + chance.randrange(90)
            about = {
                "node": chance.choice(GATEWAYS),
                "call_id": f"{chance.getrandbits(64):016x}@pbx.example.com",
                "leg": f"{number}-{copy}",
                "source": "siprec",
                "direction": "caller",
                "caller": f"+1{chance.choice((212, 312, 514) if not synthetic else (646,))}5550{line}",
                "callee": chance.choice(("8000", "8001", "8020")),
                "peer": f"192.0.2.{chance.choice((10, 20))}",
            }
            started = now - 60 - (copy + chance.random()) / example.copies * (DAYS - 1) * DAY_S
            calls += [
                _sent(event | about, started + event.get("at_s", event.get("audio_s", 0))) for event in events
            ]
    ready = [_sent({"event": "ready", "node": node, **plain.describe()}, now) for node in GATEWAYS]
    EventIntake(database, settings).take(calls + ready)
    for leg in legs.load(database, search.waiting(database)):
        if leg.summary.started < now - REVIEWED_AFTER_DAYS * DAY_S:
            example = EXAMPLES[int(leg.summary.last.leg.partition("-")[0])]
            legs.mark(database, leg.id, "fraud" if "s" in example.turns else "real", "An example mark.", USER)


def _engines(folder: Path) -> tuple[Engine, Engine]:
    """One for which nobody is enrolled, and one that protects a person with the synthetic clip's voice."""
    plain = Engine(ModelSettings(enrollments=folder / "enrollments.json"), Policy(report_voiceprints=True))
    speech = enrollment.speech_of(plain.bundle, _clip("synthetic"), None)
    voiceprints.save(
        plain.models.enrollments, {PERSON: enrollment.voiceprint(plain.bundle, {PERSON: speech})}
    )
    return plain, plain.reloaded()


def _judged(example: Example, path: Path, engine: Engine) -> list[dict[str, Any]]:
    clips = {name[0]: soundfile.read(_clip(name))[0] for name in ("genuine", "synthetic")} | {
        "-": np.zeros(1)
    }
    turns = [np.resize(clips[turn[0]], int(turn[1:]) * RATE) for turn in example.turns.split()]
    soundfile.write(path, np.concatenate(turns), RATE, example.encoding)
    (result,) = scan(survey([str(path)]).targets, engine)
    return [{name: value for name, value in event.items() if name != "started"} for event in result.events]


def _clip(name: str) -> Path:
    return Path(agent.demo.__file__).with_name(f"{name}.wav")


def _sent(event: dict[str, Any], at: float) -> Arrival:
    return Arrival.of(
        stamp({"id": f"{event['event']}-{at}", **event}, datetime.fromtimestamp(at, timezone.utc))
    )
