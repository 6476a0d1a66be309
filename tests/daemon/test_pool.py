"""Scheduling is tested with legs whose work the test can hold up. test_service.py has the real models."""

import math
import threading
import time

import numpy as np
import pytest

from agent.daemon.filter import LegFilter
from agent.daemon.intake import REPORTS_PER_S, TEXT_LIMIT, Intake
from agent.daemon.pool import BACKLOG_SAMPLES, Pool, PoolSettings
from agent.leg import LegInfo
from agent.media.audio import Audio, Channel
from tests.rig import wait_for

SECOND = Audio(np.zeros(8000, np.float32), 8000, Channel("PCMU"))


class ScriptedLeg:
    """Commits on its first audio. Its name says what else it does."""

    def __init__(self, bench, name):
        self.bench, self.name = bench, name
        self.urgent, self.resting_s, self.audio_s, self.abandoned = True, 0.0, 0.0, False

    def feed(self, audio, *, spare):
        self.audio_s += audio.seconds
        if self.abandoned:
            return []
        self.bench.fed.append((self.name, spare))
        if self.name == "blocker":
            self.bench.release.wait(60)
        if self.name == "broken":
            raise RuntimeError("a model failed")
        self.resting_s = 2.5 if self.name == "resting" else 0.0
        return self._answer("commit")

    def skip(self, seconds):
        self.audio_s += seconds

    def abandon(self, reason, **fields):
        self.abandoned, self.resting_s = True, math.inf
        return self._answer(f"defer {reason}")

    def end(self, *, packets, lost):
        return [{"event": "leg_end", "leg": self.name, "audio_s": self.audio_s}]

    def _answer(self, event):
        owed, self.urgent = self.urgent, False
        return [{"event": event, "leg": self.name}] * owed


class Bench:
    def __init__(self, **settings):
        self.fed, self.events, self.infos, self.release = [], [], [], threading.Event()
        self.pool = Pool(
            self, self.events.append, PoolSettings(**{"threads": 1, "max_wait_s": 60} | settings)
        )

    def open(self, info):
        self.infos.append(info)
        return ScriptedLeg(self, info.leg)

    def leg(self, name):
        return self.pool.open(LegInfo(name, name, "PCMU"))

    def answered(self, name):
        leg = self.leg(name)
        leg.feed(SECOND)
        wait_for(lambda: not leg.urgent)
        return leg

    def block(self):
        self.leg("blocker").feed(SECOND)
        wait_for(lambda: any(name == "blocker" for name, _ in self.fed))
        self.fed.clear()

    def finish(self):
        self.release.set()
        self.pool.close()

    def story(self, name):
        return [event["event"] for event in self.events if event["leg"] == name]

    def audio_s(self, name):
        return next(event["audio_s"] for event in self.events if event["leg"] == name and "audio_s" in event)


def test_first_verdicts_come_before_re_examination_and_oldest_first():
    bench = Bench()
    judged = bench.answered("judged")
    older, newer = bench.leg("older"), bench.leg("newer")
    bench.block()
    for leg in (judged, newer, older):
        leg.feed(SECOND)
    bench.finish()
    assert [name for name, _ in bench.fed] == ["older", "newer", "judged"]


def test_a_busy_pool_lets_an_examination_finish_and_puts_off_the_next(monkeypatch):
    bench = Bench()
    listening, rested = bench.answered("listening"), bench.answered("resting")
    monkeypatch.setattr("agent.daemon.load.SPARE_BELOW", 0)
    bench.block()
    rested.skip(2.5)
    for leg in (listening, rested):
        leg.feed(SECOND)
    bench.finish()
    assert bench.fed == [("listening", True), ("resting", False)]


def test_an_idle_pool_re_examines_a_leg_when_its_rest_is_over():
    bench = Bench()
    rested = bench.answered("resting")
    rested.skip(2.5)
    rested.feed(SECOND)
    bench.finish()
    assert bench.fed == [("resting", True)] * 2


def test_an_examination_is_dropped_only_when_it_has_waited_long(monkeypatch):
    bench = Bench()
    judged = bench.answered("judged")
    assert bench.fed == [("judged", True)]
    monkeypatch.setattr("agent.daemon.pool.SHED_SHARE", 0.01 / 60)
    bench.block()
    judged.feed(SECOND)
    time.sleep(0.02)
    bench.finish()
    assert bench.fed == [("judged", False)]


def test_a_leg_that_waits_too_long_is_deferred_and_still_accounted_for():
    bench = Bench(max_wait_s=1)
    bench.block()
    bench.leg("late").feed(SECOND)
    time.sleep(1.05)
    bench.finish()
    assert (bench.story("late"), bench.audio_s("late"), bench.fed) == (["defer overload", "leg_end"], 1, [])


def test_legs_over_the_limit_are_deferred_until_others_end():
    bench = Bench(max_legs=1)
    first, over = bench.leg("first"), bench.leg("over")
    over.feed(SECOND)
    assert over.resting
    first.end()
    over.end()
    wait_for(lambda: not bench.pool.legs)
    bench.answered("next")
    bench.finish()
    assert bench.story("over") == ["defer overload", "leg_end"]
    assert bench.story("next") == ["commit", "leg_end"]


def test_a_backlog_is_bounded_but_all_its_audio_is_counted():
    bench = Bench()
    bench.block()
    leg = bench.leg("flood")
    for _ in range(1000):
        leg.feed(SECOND)
    bench.finish()
    assert len(bench.fed) == BACKLOG_SAMPLES / 8000
    assert bench.audio_s("flood") == 1000


def test_a_resting_leg_needs_no_audio_until_its_rest_is_over():
    bench = Bench()
    leg = bench.answered("resting")
    leg.feed(SECOND)
    leg.skip(1)
    assert leg.resting
    leg.feed(SECOND)
    bench.finish()
    assert (len(bench.fed), bench.audio_s("resting")) == (2, 4)


def test_a_failing_model_costs_one_leg_and_not_the_worker():
    bench = Bench()
    bench.leg("broken").feed(SECOND)
    bench.leg("sound").feed(SECOND)
    bench.finish()
    assert bench.story("broken") == ["defer error", "leg_end"]
    assert bench.story("sound") == ["commit", "leg_end"]


@pytest.mark.parametrize("comes_late", [False, True])
def test_missing_media_is_reported_once_and_late_media_is_analysed(comes_late):
    bench = Bench(no_media_s=0.001)
    leg = bench.leg("quiet")
    wait_for(lambda: bench.pool.check_media() or not leg.urgent)
    bench.pool.check_media()
    if comes_late:
        leg.feed(SECOND)
    bench.finish()
    assert bench.story("quiet") == ["defer no_media", *["commit"] * comes_late, "leg_end"]


def test_a_leg_that_ends_without_media_says_so():
    bench = Bench()
    bench.leg("quiet").end()
    bench.finish()
    assert bench.story("quiet") == ["defer no_media", "leg_end"]


def test_every_leg_ends_exactly_once_whatever_its_source_does():
    bench = Bench(threads=3)
    for number in range(300):
        leg = bench.leg(str(number))
        leg.feed(SECOND)
        for _ in range(number % 3):
            leg.end()
            leg.feed(SECOND)
            leg.abandon("codec")
    bench.finish()
    assert all(bench.story(str(number)) == ["commit", "leg_end"] for number in range(300))


def test_a_filtered_leg_gives_no_event_and_a_peers_text_is_cut_short():
    bench = Bench()
    intake = Intake(bench.pool, LegFilter(directions=("caller",)), bench.events.append)
    for who in ("caller", "callee"):
        intake.open(LegInfo(who, "x" * 9999, "PCMU", {"direction": who, "caller": "y" * 9999})).feed(SECOND)
    bench.finish()
    (info,) = bench.infos
    assert (info.leg, len(info.call_id), len(info.details["caller"])) == ("caller", TEXT_LIMIT, TEXT_LIMIT)


def test_a_flood_of_refusals_is_counted_and_not_passed_on():
    events, now = [], 0.0
    intake = Intake(None, LegFilter(), events.append, clock=lambda: now)
    for _ in range(REPORTS_PER_S + 500):
        intake.report({"event": "call_refused"})
    now = 1.0
    intake.summarise()
    assert events[REPORTS_PER_S:] == [{"event": "events_dropped", "count": 500}]
