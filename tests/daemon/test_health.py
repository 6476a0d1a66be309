import json
import subprocess
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from prometheus_client import generate_latest

from agent.daemon.counts import WINDOW_S, Counts
from agent.daemon.health import PROBLEMS, Health
from agent.daemon.metrics import registry_of
from agent.daemon.watch import SourceWatch
from agent.events.publisher import Publisher
from agent.events.spool import NullSpool
from agent.leg import LegInfo
from agent.settings import EventSettings
from tests.events.collector import ALERT, Collector
from tests.events.examples import example
from tests.rig import peer, wait_for

RULES = Path(__file__).parents[2] / "docs/alerts.yml"


class Gateway:
    """Health and its metrics, with a pool that does nothing and a clock that moves when it is told to."""

    def __init__(self, outboxes=()):
        self.now = 0.0
        self.counts = Counts(lambda: self.now)
        self.totals = SimpleNamespace(audio_s=0.0, unheard_s=0.0, unplaced=0)
        pool = SimpleNamespace(legs=0, threads=1, busy_s=0, wait_s=float, oldest_turn=time.monotonic)
        pool.totals = lambda: self.totals
        self.source = SourceWatch("siprec", SimpleNamespace(open=id), self.counts)
        self.health = Health(pool, self.counts, [self.source], outboxes, NullSpool(), running=True)

    def sees(self, legs, count=0, **event):
        for _ in range(legs):
            self.source.open(LegInfo("", "", ""))
        for _ in range(count):
            self.counts.note(example(event))
        return list(self.health.problems())

    def passes(self, seconds):
        for _ in range(round(seconds)):
            self.now += 1
            self.health.problems()

    def samples(self):
        lines = generate_latest(registry_of(self.health)).decode().splitlines()
        return dict(line.split(" ") for line in lines if line.startswith("ringtrue"))


@pytest.mark.parametrize(
    ("legs", "tolerated", "event", "problem"),
    [
        (1000, 0, {"event": "call_refused", "reason": "call_limit"}, "refusals"),
        (0, 2, {"event": "call_refused", "reason": "not_allowed"}, "refusals"),
        (20, 20, {"event": "call_refused", "reason": "bad_token"}, "refusals"),
        (0, 2, {"event": "source_error", "peer": "192.0.2.1"}, "refusals"),
        (1000, 0, {"event": "source_error"}, "errors"),
        (1000, 0, {"event": "capture_fault"}, "errors"),
        (1000, 0, {"event": "defer", "reason": "overload"}, "overload"),
        (1000, 0, {"event": "defer", "reason": "error"}, "errors"),
        (50, 5, {"event": "defer", "reason": "no_media"}, "unjudged"),
        (1, 0, {"event": "defer", "reason": "codec"}, "unjudged"),
    ],
)
def test_health_is_red_from_one_past_each_limit_until_a_minute_later(legs, tolerated, event, problem):
    gateway = Gateway()
    assert gateway.sees(legs, tolerated, **event) == []
    assert gateway.sees(0, 1, **event) == [problem]
    gateway.passes(60)
    assert gateway.sees(0) == [problem]
    gateway.passes(WINDOW_S - 58)
    assert gateway.sees(0) == []


def test_honest_deferrals_and_alerts_are_no_problem():
    gateway = Gateway()
    assert gateway.sees(9, 9, event="defer", reason="undecided") == gateway.sees(9, 9, **ALERT) == []


def test_health_is_red_once_over_a_tenth_of_the_audio_goes_unheard_or_a_leg_has_no_place():
    gateway = Gateway()
    vars(gateway.totals).update(audio_s=1000, unheard_s=100)
    assert gateway.sees(0) == []
    vars(gateway.totals).update(unheard_s=101, unplaced=1)
    assert gateway.sees(0) == ["overload", "unheard"]


def test_a_quiet_source_is_first_a_warning_and_then_a_problem(monkeypatch):
    gateway = Gateway()
    monkeypatch.setattr("agent.daemon.health.QUIET_WARNING_S", 0)
    report = gateway.health.report()
    assert report["healthy"] and "siprec has had no new call" in report["warnings"][0]
    gateway.health.quiet_s = 0
    assert gateway.sees(0) == ["quiet_source"]


def test_a_queue_that_is_stuck_or_full_is_a_problem(monkeypatch):
    down = Collector(ConnectionRefusedError(), wants=lambda event: event.name() == "commit")
    with closing(Publisher([down], EventSettings(spool_events=10))) as publisher:
        gateway = Gateway(publisher.outboxes)
        for _ in range(8):
            publisher.publish(example(ALERT))
        assert gateway.sees(0) == []
        monkeypatch.setattr("agent.daemon.health.QUEUE_STUCK_S", 0)
        assert wait_for(lambda: gateway.sees(0)) == ["queue_stuck"]
        publisher.publish(example(ALERT))
        assert gateway.sees(0) == ["queue_full", "queue_stuck"]
        down.error = None
        wait_for(lambda: not gateway.sees(0))


def test_the_manual_names_every_problem_and_metric():
    with closing(Publisher([Collector()])) as publisher:
        metrics = {name.partition("{")[0] for name in Gateway(publisher.outboxes).samples()}
    page = RULES.with_name("operations.md").read_text()
    assert [name for name in (*PROBLEMS, *metrics) if f"`{name}" not in page] == []


def refuse_46_of_50(gateway):
    gateway.sees(4, 46, event="call_refused", reason="call_limit")


def overload(gateway):
    gateway.sees(9, 1, event="defer", reason="overload")
    gateway.totals.audio_s += 1000
    gateway.totals.unheard_s += 200


def lose_media(gateway):
    gateway.sees(20, 1, event="defer", reason="no_media")


def fill_disk(gateway):
    gateway.health.spool.error = "database or disk is full"


def jam_queue(gateway):
    vars(gateway.health.outboxes[0]).update(waiting=19_000, stalled_s=99)


def fall_silent(gateway):
    gateway.health.quiet_s = 0


def test_prometheus_raises_the_example_alerts_from_the_real_metrics(tmp_path):
    expected = {
        lambda gateway: gateway.sees(50): [],
        refuse_46_of_50: ["CallsRefused"],
        overload: ["Overloaded", "SpeechUnheard"],
        lose_media: ["LegsUnjudged"],
        fill_disk: ["SpoolFailing"],
        jam_queue: ["QueueFilling", "QueueStuck"],
        fall_silent: ["SourceQuiet"],
    }
    tests = []
    for each_minute, alerts in expected.items():
        readings = dict.fromkeys(("waiting", "failing", "dropped", "parked", "stalled_s"), 0)
        gateway, scrapes = Gateway([SimpleNamespace(destination=Collector, capacity=20_000, **readings)]), []
        for _ in range(20):
            each_minute(gateway)
            scrapes.append(gateway.samples())
        series = [{"series": name, "values": " ".join(each[name] for each in scrapes)} for name in scrapes[0]]
        firing = [{"labels": f'{{alertname="Ringtrue{name}"}}', "value": 1} for name in alerts]
        query = {"expr": 'group by(alertname) (ALERTS{alertstate="firing"})', "eval_time": "19m"}
        tests.append(
            {"interval": "1m", "input_series": series, "promql_expr_test": [query | {"exp_samples": firing}]}
        )
    (tmp_path / "tests.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    subprocess.run([peer("usr/bin/promtool"), "test", "rules", tmp_path / "tests.yml"], check=True)
