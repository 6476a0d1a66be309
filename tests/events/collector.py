import json

from agent.events.destination import Destination
from tests.events.examples import numbers

ALERT = {"event": "commit", "verdict": "spoof"}


class Collector(Destination):
    """Keeps what it is sent. While it has an `error`, it is down."""

    name = "collector"
    durable = True

    def __init__(self, error=None, **traits):
        vars(self).update(traits)
        self.error = error
        self.events = []

    def send(self, record):
        self.check()
        self.events.append(json.loads(record.line))

    def check(self):
        if self.error:
            raise self.error

    def numbers(self):
        return numbers(self.events)

    def dropped(self):
        return sum(event["count"] for event in self.events if event["event"] == "events_dropped")
