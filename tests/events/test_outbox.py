import threading
from contextlib import closing, contextmanager

import pytest

from agent.events.destination import Interrupted, Refused
from agent.events.publisher import Publisher
from agent.events.spool import DiskSpool
from agent.settings import EventSettings
from tests.events.collector import ALERT, Collector
from tests.events.examples import example, is_numbered, numbered
from tests.rig import wait_for


class Choosy(Collector):
    name = "choosy"
    refusal = Refused("no")

    def send(self, record):
        if self.refusal and '"label":"bad"' in record.line:
            raise self.refusal
        super().send(record)


@contextmanager
def publishing(folder, *destinations, **settings):
    with (
        closing(DiskSpool(folder)) as spool,
        closing(Publisher(destinations, EventSettings(**settings), spool)) as publisher,
    ):
        yield lambda *numbers: [publisher.publish(numbered({"event": "leg_end"}, each)) for each in numbers]


def test_events_and_the_count_of_those_dropped_survive_a_restart_in_order(tmp_path, caplog):
    down = Collector(ConnectionRefusedError(), wants=is_numbered)
    with publishing(tmp_path, down, spool_events=10) as publish:
        publish(*range(25))
    assert "10 events have not reached collector" in caplog.text
    with publishing(tmp_path, collector := Collector()) as publish:
        publish(25)
    assert (collector.numbers(), collector.dropped()) == (list(range(15, 26)), 15)
    assert len({event["id"] for event in collector.events}) == len(collector.events)
    with publishing(tmp_path, collector := Collector()):
        pass
    assert collector.events == []


def test_a_full_queue_gives_up_refusals_then_routine_events_and_alerts_last():
    collector = Collector(ConnectionRefusedError(), wants=is_numbered)
    kept = [ALERT, {"event": "impersonation"}, {"event": "source_error"}]
    flood = [{"event": "leg_end"}] * 8 + [{"event": "call_refused"}] * 30
    with closing(Publisher([collector], EventSettings(spool_events=10))) as publisher:
        for number, event in enumerate(kept + flood):
            publisher.publish(numbered(event, number))
        collector.error = None
        wait_for(lambda: len(collector.events) == 10)
    assert collector.numbers() == [0, 1, 2, *range(4, 11)]


def test_only_the_latest_heartbeat_waits():
    collector = Collector(ConnectionRefusedError(), wants=lambda event: event.name() == "heartbeat")
    with closing(Publisher([collector, other := Collector()])) as publisher:
        for number in range(5):
            publisher.publish(example({"event": "heartbeat", "legs": number}))
        collector.error = None
        wait_for(lambda: collector.events)
    assert [event["legs"] for event in collector.events + other.events if "legs" in event] == [4]


def test_what_was_sent_just_before_a_failure_is_sent_again_with_the_same_ids(tmp_path, caplog):
    with publishing(tmp_path, collector := Collector(resend_s=600)) as publish:
        publish(0, 1)
        wait_for(lambda: len(collector.events) == 2)
        collector.error = ConnectionResetError()
        wait_for(lambda: "they will wait" in caplog.text)
        collector.error = None
    assert collector.events[:2] == collector.events[2:4]


@pytest.mark.parametrize(("error", "numbers"), [(Interrupted(), [0, 1, 0, 2]), (OSError(), [0, 1, 2])])
def test_older_alerts_are_sent_again_only_if_they_may_not_have_been_read(error, numbers):
    with closing(Publisher([collector := Collector(resend_s=0.01)])) as publisher:
        publisher.publish(numbered({"event": "commit", "verdict": "spoof"}, 0))
        publisher.publish(numbered({"event": "leg_end"}, 1))
        wait_for(lambda: len(collector.events) == 2 and not publisher.outboxes[0].waiting)
        wait_for(lambda: not publisher.outboxes[0]._unconfirmed)
        collector.error = error
        publisher.publish(numbered({"event": "leg_end"}, 2))
        wait_for(lambda: publisher.outboxes[0].failing)
        collector.error = None
        wait_for(lambda: 2 in collector.numbers())
    assert collector.numbers() == numbers


@pytest.mark.parametrize("refusal", [Refused("no"), KeyError("a fault in rendering")])
def test_events_that_are_refused_block_no_other_and_the_other_destinations_are_told(refusal):
    with closing(Publisher([choosy := Choosy(refusal=refusal), other := Collector()])) as publisher:
        for number in range(9):
            publisher.publish(
                numbered({"event": "leg_end", "label": "bad" if number < 8 else "good"}, number)
            )
        wait_for(lambda: choosy.numbers() == [8] and other.dropped())
    assert [event["error"] for event in other.events if event["event"] == "delivery_failed"] == [str(refusal)]


def test_an_alert_overtakes_any_number_of_events_that_are_refused():
    choosy = Choosy(ConnectionRefusedError(), wants=lambda event: hasattr(event, "label"))
    with closing(Publisher([choosy])) as publisher:
        for event in [{"event": "defer", "label": "bad"}] * 5000 + [ALERT]:
            publisher.publish(example(event))
        choosy.error = None
        assert wait_for(lambda: choosy.events)[0]["verdict"] == "spoof"


def test_a_refused_alert_is_kept_until_it_is_taken_also_over_a_restart(tmp_path, monkeypatch):
    for taken in (False, True):
        with (
            closing(DiskSpool(tmp_path)) as spool,
            closing(Publisher([choosy := Choosy()], spool=spool)) as publisher,
        ):
            if not taken:
                publisher.publish(numbered(ALERT | {"label": "bad"}, 0))
            publisher.publish(numbered({"event": "leg_end"}, 1))
            wait_for(lambda: publisher.outboxes[0].parked)
            if taken:
                choosy.refusal = None
                monkeypatch.setattr("agent.events.outbox.PARKED_RETRY_S", 0)
                wait_for(lambda: not publisher.outboxes[0].waiting)
    assert (choosy.numbers(), choosy.dropped()) == ([1, 0], 0)


def test_a_destination_that_fails_while_idle_shows_it_and_recovers_without_a_send():
    with closing(Publisher([idle := Collector(OSError(), wants=lambda event: False)])) as publisher:
        (outbox,) = publisher.outboxes
        wait_for(lambda: outbox.failing and outbox.stalled_s)
        idle.error = None
        wait_for(lambda: not outbox.failing and not outbox.stalled_s)


def test_a_stale_event_is_not_retried_for_ever(tmp_path):
    absent = Collector(TimeoutError(), name="absent", patience_s=0, wants=is_numbered)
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
