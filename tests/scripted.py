"""A bundle whose one detector says what the audio tells it to, so that decisions can be tested exactly."""

import numpy as np

from agent.decide.policy import Policy
from agent.decide.tables import Scope, Table, Tables
from agent.detect.window import STEP_ENDS
from agent.leg import Leg, LegInfo
from agent.media.audio import RATE, Audio, Channel

PCMU = Channel("PCMU", 64000)


def table(name="g711", scope=None, slope=1.0, offset=0.0, **more):
    steps = len(STEP_ENDS)
    return Table(name, scope or Scope(("PCMU",)), (slope,) * steps, (offset,) * steps, 100, **more)


def tables(*each, **more):
    return Tables({"gate": "g", "one": "c"}, {"one": 1.0}, 0.0, 0.1, 0.9, each or (table(),), **more)


def voice(score, seconds, channel=PCMU):
    """Audio that scores so. The score is the share of positive samples, which no gain changes."""
    pattern = np.where(np.arange(200) < 100 + 10 * score, 0.1, -0.1)
    return Audio(np.resize(pattern, round(seconds * RATE)).astype(np.float32), RATE, channel)


def silence(seconds):
    return Audio(np.zeros(round(seconds * RATE), np.float32), RATE, PCMU)


class Scripted:
    """It is its own front end, whose gate drops zeros, and its own detector, which hears the last step."""

    def __init__(self):
        self.detectors = {"one": self}

    def front_end(self):
        return self

    def feed(self, audio):
        return audio.samples[audio.samples != 0]

    def flush(self):
        return np.zeros(0, np.float32)

    def start(self):
        return lambda speech: (float(np.mean(speech[-4000:] > 0)) * 200 - 100) / 10


def leg(fitted=None, identity=None, **policy):
    return Leg(LegInfo("1", "call", "PCMU"), Scripted(), fitted or tables(), Policy(**policy), identity)


def hear(*pieces, **settings):
    one = leg(**settings)
    return [event for piece in pieces for event in one.feed(piece)] + one.end()
