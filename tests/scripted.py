"""A bundle whose models say what the audio tells them to, so that decisions can be tested exactly."""

import numpy as np

from agent.decide.identity import Speakers
from agent.decide.tables import Scope, Table, Tables
from agent.decide.voiceprints import Gallery, Voiceprint, unit
from agent.detect.window import STEP_ENDS
from agent.events.record import fields_of
from agent.leg import Leg, LegInfo
from agent.media.audio import Audio, Channel
from agent.settings import Policy

RATE = 8000
PEOPLE = 10
PCMU = Channel("PCMU", 64000)


def table(name="g711", scope=None, slope=1.0, offset=0.0, **more):
    steps = len(STEP_ENDS)
    return Table(name, scope or Scope(("PCMU",)), (slope,) * steps, (offset,) * steps, 100, **more)


def tables(*each, **more):
    return Tables({"gate": "g", "one": "c"}, {"one": 1.0}, 0.0, 0.1, 0.9, each or (table(),), **more)


def voice(score, seconds, channel=PCMU, who=0, db=0):
    """Audio that scores so. The score is in the share of positive samples, and the person in the period."""
    period = 200 * (who + 1)
    pattern = np.where(np.arange(period) < period * (0.5 + score / 20), 0.1, -0.1) * 10 ** (db / 20)
    return Audio(np.resize(pattern, round(seconds * RATE)).astype(np.float32), RATE, channel)


def silence(seconds):
    return Audio(np.zeros(round(seconds * RATE), np.float32), RATE, PCMU)


class Detector:
    def __init__(self):
        self.seconds = 0.0

    def start(self):
        return self.score

    def score(self, speech):
        self.seconds += len(speech) / RATE
        return round(float(np.mean(speech > 0)) * 20 - 10, 6)


class Scripted:
    """A bundle. It is its own front end, whose gate drops zeros."""

    rate, first_stage = RATE, "one"

    def __init__(self, *names):
        self.detectors = {name: Detector() for name in names or ["one"]}
        self.checksums = {"speaker": "m"}
        self.embedded_s = 0.0

    def front_end(self):
        return self

    def feed(self, audio):
        return audio.samples[audio.samples != 0]

    def flush(self):
        return np.zeros(0, np.float32)

    def embed(self, speech):
        self.embedded_s += len(speech) / RATE
        periods = np.diff(np.flatnonzero(np.diff((speech > 0).astype(int)) > 0))
        return unit(np.array([periods[periods == 200 * (who + 1)].sum() + 1 for who in range(PEOPLE)]))


def person(who, **more):
    return Voiceprint("m", 10, tuple(np.eye(PEOPLE)[who]), **more)


def speakers(reference=(), baselines=(), **enrolled):
    return Speakers(Gallery(dict(reference), "m"), Gallery(enrolled, "m"), baselines=dict(baselines))


def leg(fitted=None, known=None, bundle=None, details=(), **policy):
    info = LegInfo("1", "call", "PCMU", dict(details))
    return Leg(info, bundle or Scripted(), fitted or tables(), Policy(**policy), known)


def hear(*pieces, **settings):
    return list(map(fields_of, leg(**settings).play(pieces)))


def story(events):
    events = [event if isinstance(event, dict) else fields_of(event) for event in events]
    return [(event["event"], event.get("verdict") or event.get("reason")) for event in events]
