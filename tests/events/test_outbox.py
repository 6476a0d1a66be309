import json
import threading
from contextlib import closing, contextmanager

from agent.events.destination import Destination, Refused
from agent.events.publisher import EventSettings, Publisher
from agent.events.spool import DiskSpool
from tests.rig import wait_for


class Collector(Destination):
    name = "collector"
    durable = True

    def __init__(self, error=None, **traits):
        vars(self).update(traits)
        self.error = error
        self.tried = threading.Event()
        self.events = []

    def send(self, record):
        self.tried.set()
        self.check()
        self.events.append(json.loads(record.line))

    def check(self):
        if self.error:
            raise self.error

    def numbers(self):
        return [event["number"] for event in self.events if "number" in event]

    def dropped(self):
        return sum(event["count"] for event in self.events if event["event"] == "events_dropped")


@contextmanager
def publishing(folder, *destinations, **settings):
    with (
        closing(DiskSpool(folder)) as spool,
        closing(Publisher(destinations, EventSettings(**settings), spool)) as publisher,
    ):
        yield lambda *numbers: [publisher.publish({"event": "leg_end", "number": each}) for each in numbers]


def test_events_and_the_count_of_those_dropped_survive_a_restart_in_order(tmp_path, caplog):
    with publishing(tmp_path, Collector(ConnectionRefusedError()), spool_events=10) as publish:
        wait_for(lambda: "they will wait" in caplog.text)
        publish(*range(25))
    assert "10 events have not reached collector" in caplog.text
    with publishing(tmp_path, collector := Collector()) as publish:
        publish(25)
    delivered = len(collector.events) - 1
    assert collector.numbers() == list(range(26))[-len(collector.numbers()) :]
    assert (delivered, delivered + collector.dropped()) == (11, 27)  # One was `delivery_failed`.
    assert len({event["id"] for event in collector.events}) == len(collector.events)
    with publishing(tmp_path, collector := Collector()):
        pass
    assert collector.events == []


def test_what_was_sent_just_before_a_failure_is_sent_again_with_the_same_ids(tmp_path, caplog):
    with publishing(tmp_path, collector := Collector(resend_s=600)) as publish:
        publish(0, 1)
        wait_for(lambda: len(collector.events) == 2)
        collector.error = ConnectionResetError()
        wait_for(lambda: "they will wait" in caplog.text)
        collector.error = None
    assert collector.events[:2] == collector.events[2:4]


def test_a_refused_event_is_given_up_and_the_other_destinations_are_told(tmp_path):
    class Choosy(Collector):
        name = "choosy"

        def send(self, record):
            if '"number":0' in record.line:
                raise Refused("no")
            super().send(record)

    with publishing(tmp_path, choosy := Choosy(), other := Collector()) as publish:
        publish(0, 1)
    assert (choosy.numbers(), other.numbers(), other.dropped()) == ([1], [0, 1], 1)
    assert [event["error"] for event in other.events if event["event"] == "delivery_failed"] == ["no"]


def test_a_stale_event_is_not_retried_for_ever(tmp_path):
    absent = Collector(TimeoutError(), name="absent", patience_s=0, wants=lambda event: "number" in event)
    with publishing(tmp_path, absent, other := Collector()) as publish:
        publish(0, 1)
        wait_for(lambda: other.dropped() == 2)


def test_a_destination_that_hangs_holds_up_no_other(tmp_path):
    release = threading.Event()
    hanging = Collector(name="hanging", send=lambda record: release.wait())
    with publishing(tmp_path, hanging, other := Collector()) as publish:
        publish(*range(100))
        wait_for(lambda: len(other.events) == 100)
        release.set()
