"""Scheduling, with scripted models whose work the test can hold up. test_service.py has the real models."""

import threading
import time
from types import SimpleNamespace

import pytest

from agent.daemon import pool, queued
from agent.daemon.intake import Intake
from agent.daemon.pool import Pool
from agent.events.record import fields_of
from agent.leg import Leg, LegInfo
from agent.settings import LegFilter, Policy, PoolSettings
from tests.rig import wait_for
from tests.scripted import Scripted, silence, story, tables, voice

REAL, FAKE = voice(-5, 2), voice(7, 2)
CLEARED = [("commit", "bonafide"), ("leg_end", "bonafide")]


class Watched(Scripted):
    def __init__(self, bench, name):
        super().__init__()
        self.bench, self.name = bench, name

    def feed(self, audio):
        if self.bench.turns[-1:] != [self.name]:
            self.bench.turns.append(self.name)
        if self.name.startswith("blocker"):
            self.bench.release.wait(60)
        if self.name == "broken":
            raise RuntimeError("a model failed")
        return super().feed(audio)


class Bench:
    """An engine, and a pool of one thread whose clock stands still until the test moves it."""

    def __init__(self, monkeypatch, **settings):
        self.turns, self.events, self.release, self.now = [], [], threading.Event(), 0.0
        for module in (pool, queued):
            monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: self.now, sleep=time.sleep))
        self.pool = Pool(
            self,
            lambda event: self.events.append(fields_of(event)),
            PoolSettings(**{"threads": 1} | settings),
        )

    def open(self, info):
        return Leg(info, Watched(self, info.leg), tables(), Policy())

    def leg(self, name):
        return self.pool.open(LegInfo(name, name, "PCMU"))

    def answered(self, name):
        leg = self.leg(name)
        leg.feed(REAL)
        self.settle()
        return leg

    def settle(self):
        wait_for(lambda: self.pool.idle)

    def block(self):
        self.release.clear()
        self.leg(name := f"blocker{self.now}").feed(silence(0.5))
        wait_for(lambda: name in self.turns)
        self.turns.clear()

    def wait(self, seconds):
        self.now += seconds
        self.pool.check_media()

    def finish(self):
        self.release.set()
        self.pool.close()

    def story(self, name):
        return story(event for event in self.events if event["leg"] == name)

    def end(self, name):
        return next(event for event in self.events if (event["leg"], event["event"]) == (name, "leg_end"))


@pytest.fixture
def start(monkeypatch):
    return lambda **settings: Bench(monkeypatch, **settings)


def test_first_answers_come_before_all_else_and_oldest_first(start):
    bench = start()
    judged, older, newer = bench.answered("judged"), bench.leg("older"), bench.leg("newer")
    bench.block()
    for leg in (judged, newer, older):
        leg.feed(REAL)
    bench.finish()
    assert bench.turns == ["older", "newer", "judged"]


def test_a_burst_of_calls_keeps_its_first_seconds_and_is_judged_late(start):
    bench = start()
    bench.block()
    for number in range(60):
        leg = bench.leg(str(number))
        leg.feed(FAKE)
        leg.feed(silence(8))
    bench.wait(20)
    bench.finish()
    assert all(bench.story(str(n)) == [("commit", "spoof"), ("leg_end", "spoof")] for n in range(60))
    assert bench.pool.totals().unheard_s == 0


def test_a_leg_that_waited_too_long_is_heard_as_soon_as_there_is_room(start):
    bench = start(max_wait_s=5)
    bench.block()
    (leg := bench.leg("late")).feed(REAL)
    bench.wait(6)
    bench.release.set()
    bench.settle()
    leg.feed(FAKE)
    bench.finish()
    assert bench.story("late") == [("defer", "overload"), ("commit", "spoof"), ("leg_end", "spoof")]
    totals = bench.pool.totals()
    assert (totals.overloaded, totals.unheard_s, bench.end("late")["audio_s"]) == (1, 2, 4)


def test_under_overload_each_leg_is_sampled_alike_in_an_order_that_changes(start):
    bench = start()
    legs, orders = {str(n): bench.answered(str(n)) for n in range(12)}, []
    for _ in range(2):
        bench.block()
        for leg in [*legs.values()] * 10:
            leg.feed(REAL)
        bench.wait(20)
        bench.release.set()
        bench.settle()
        orders.append(list(bench.turns))
    bench.finish()
    assert sorted(orders[0]) == sorted(orders[1]) == sorted(legs)
    assert orders[0] != orders[1]
    ends = {(end["reason"], end["unheard_s"], end["audio_s"]) for end in map(bench.end, legs)}
    assert ends == {("unheard", 28, 42)}


def test_a_new_leg_takes_the_place_of_one_that_has_its_answer(start):
    bench = start(max_legs=1)
    old, new = bench.answered("old"), bench.answered("new")
    old.feed(FAKE)
    assert (bench.pool.totals().unplaced, bench.pool.totals().refused) == (1, 0)
    new.end()
    bench.settle()
    for _ in range(4):
        old.feed(FAKE)
    bench.finish()
    assert bench.story("new") == CLEARED
    assert (bench.end("old")["verdict"], bench.end("old")["unheard_s"]) == ("spoof", 2)


def test_refused_and_silent_legs_hold_no_place(start):
    bench = start(max_legs=1)
    bench.leg("silent")
    first, over = bench.leg("first"), bench.leg("over")
    first.feed(silence(1))
    over.feed(FAKE)
    bench.settle()
    assert (bench.story("over"), bench.pool.totals().refused) == ([("defer", "overload")], 1)
    first.end()
    bench.settle()
    bench.answered("next")
    over.feed(FAKE)
    bench.finish()
    assert (bench.story("next"), bench.end("over")["verdict"]) == (CLEARED, "spoof")


def test_a_backlog_is_bounded_but_all_its_audio_is_counted(start, monkeypatch):
    monkeypatch.setattr(pool, "BACKLOG_SAMPLES", 160_000)
    bench = start()
    old = bench.answered("old")
    bench.block()
    for leg in (old, bench.leg("new")):
        for _ in range(100):
            leg.feed(REAL)
        assert leg.samples <= 160_000
    bench.finish()
    assert [bench.end(name)["audio_s"] for name in ("old", "new")] == [202, 200]
    assert bench.story("new")[0] == ("commit", "bonafide")


def test_the_last_words_before_a_pause_do_not_wait_for_more_audio(start):
    bench = start()
    leg = bench.answered("paused")
    leg.feed(voice(-5, 0.6))
    bench.wait(1)
    bench.settle()
    assert leg.samples == 0
    bench.finish()


def test_a_failing_model_costs_one_leg_and_not_the_worker(start):
    bench = start()
    broken = bench.answered("broken")
    assert not broken.listening
    bench.answered("sound")
    bench.finish()
    assert bench.story("broken") == [("defer", "error"), ("leg_end", "deferred")]
    assert (bench.story("sound"), bench.pool.totals().failed) == (CLEARED, 1)


@pytest.mark.parametrize("comes_late", [False, True])
def test_missing_media_is_reported_once_and_late_media_is_analysed(start, comes_late):
    bench = start()
    leg = bench.leg("quiet")
    bench.wait(11)
    bench.wait(11)
    if comes_late:
        leg.feed(REAL)
    bench.finish()
    assert bench.story("quiet") == [
        ("defer", "no_media"),
        *(CLEARED if comes_late else [("leg_end", "deferred")]),
    ]


def test_a_leg_that_ends_without_media_says_so(start):
    bench = start()
    bench.leg("quiet").end()
    bench.finish()
    assert bench.story("quiet") == [("defer", "no_media"), ("leg_end", "deferred")]


def test_every_leg_ends_exactly_once_whatever_its_source_does(start):
    bench = start(threads=3)
    for number in range(150):
        leg = bench.leg(str(number))
        leg.feed(REAL)
        for _ in range(number % 3):
            leg.end()
            leg.feed(REAL)
            leg.abandon("codec")
    bench.finish()
    assert all(bench.story(str(number)) == CLEARED for number in range(150))


def test_a_filtered_leg_gives_no_event_and_a_failing_ledger_stops_no_source(start):
    bench = start()
    intake = Intake(bench.pool, LegFilter(directions=("caller",)), bench.events.append, lambda _: 1 / 0)
    for who in ("caller", "callee"):
        intake.open(LegInfo(who, "call", "PCMU", {"direction": who})).feed(REAL)
    bench.finish()
    assert (bench.story("caller"), bench.story("callee")) == (CLEARED, [])
