import json
import threading

from agent.events.outbox import Outbox, Record
from tests.rig import wait_for


class Collector:
    name = "collector"

    def __init__(self):
        self.up = False
        self.tried = threading.Event()
        self.lines = []

    def send(self, level, time, kind, line):
        self.tried.set()
        if not self.up:
            raise ConnectionRefusedError
        self.lines.append(line)

    def close(self):
        pass


def record(number):
    return Record("info", "", "leg_end", str(number))


def test_a_full_outbox_drops_the_oldest_and_says_how_many():
    collector = Collector()
    outbox = Outbox(collector, capacity=3)
    outbox.put(record(0))
    wait_for(collector.tried.is_set)
    for number in range(1, 11):
        outbox.put(record(number))
    collector.up = True
    outbox.close(60)
    first, notice, *rest = collector.lines
    assert [first, *rest] == ["0", "8", "9", "10"]
    assert json.loads(notice).items() >= {"event": "events_dropped", "count": 7}.items()


def test_closing_reports_what_could_not_be_delivered(caplog):
    outbox = Outbox(Collector())
    outbox.put(record(0))
    outbox.put(record(1))
    outbox.close(60)
    assert "2 events never reached collector" in caplog.text
