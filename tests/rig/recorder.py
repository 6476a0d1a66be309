import threading
from contextlib import contextmanager

import numpy as np

from agent.events.record import fields_of
from agent.media.codecs.base import to_pcm
from tests.rig import wait_for


class RecordedLeg:
    def __init__(self, info):
        self.info = info
        self.listening = True
        self.alignments = []
        self.audio = []
        self.skipped_s = 0.0
        self.abandoned = []
        self.ends = []

    def feed(self, audio):
        if not self.abandoned:
            self.audio.append(audio)

    def align(self, clock_s):
        """Kept with the leg's position in its own audio."""
        self.alignments.append((self.seconds + self.skipped_s, clock_s))

    def skip(self, seconds):
        self.skipped_s += seconds

    def abandon(self, reason, **fields):
        self.abandoned.append({"reason": reason, **fields})

    def end(self, *, packets=0, lost=0):
        self.ends.append({"packets": packets, "lost": lost})

    @property
    def pcm(self):
        return to_pcm(np.concatenate([np.zeros(0, np.float32), *(audio.samples for audio in self.audio)]))

    @property
    def seconds(self):
        return sum(audio.seconds for audio in self.audio)


class Recorder:
    """A consumer that keeps all that a source gives it."""

    def __init__(self):
        self.legs = []
        self.events = []

    def open(self, info):
        self.legs.append(RecordedLeg(info))
        return self.legs[-1]

    def report(self, event):
        self.events.append(fields_of(event))

    def ended(self, call_id, count=1):
        """The call's legs, once that many have ended."""

        def found():
            legs = [leg for leg in self.legs if leg.info.call_id == call_id and leg.ends]
            return len(legs) >= count and legs

        return wait_for(found)

    def reported(self, **fields):
        return wait_for(lambda: [event for event in self.events if fields.items() <= event.items()])[0]


@contextmanager
def running(source):
    """Run a source, and check afterwards that it ended each of its legs once."""
    recorder, stop = Recorder(), threading.Event()
    thread = threading.Thread(target=source.run, args=(recorder, stop))
    thread.start()
    try:
        yield recorder
    finally:
        stop.set()
        thread.join()
    assert [len(leg.ends) for leg in recorder.legs] == [1] * len(recorder.legs)
