"""Calls on every source while things break at random. No alert may be lost, and no failure be silent."""

import json
import os
import random
import re
import signal
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import NamedTuple

from agent.daemon.counts import WINDOW_S
from agent.demo.ports import HOST
from agent.events.record import Fields
from scripts.load.calls import AudioSocketCall, OverheardCall, SipCall, SiprecCall, WebSocketCall
from scripts.load.disk import Disk
from scripts.load.journal import Journal
from scripts.load.programs import Agent, wait_for
from scripts.load.trial import Trial

WAYS = (AudioSocketCall, WebSocketCall, SiprecCall, SipCall, OverheardCall)
LEGS_PER_S = 0.6
CALL_S = 10.0
CALM_S = 20.0
GAP_S = (20, 120)
LASTS_S = (5, 35)
"""Each kind of fault comes and goes by itself, so they overlap. The first of a kind lasts longest."""
NOTICE_S = 2.0
"""How soon after the end of a call that went unjudged health must have been red."""
ABOUT_CALLS = {"unreachable", "not_running", "stuck", "refusals", "overload", "errors", "unjudged", "unheard"}
"""A problem with delivery does not count as showing that calls went unjudged."""


class Reading(NamedTuple):
    time: float
    problems: dict[str, str]


class WatchedAgent(Agent):
    """Its standard output and error go to a journal, so only its health page tells that it has started."""

    def __init__(self, trial: Trial, journal: Journal, spool: Path) -> None:
        sources = ["metrics", *(way.source for way in WAYS)]
        syslog = f"tcp://{HOST}:{trial.syslog.port}"
        super().__init__(trial.folder, "agent", sources, syslog, spool=spool)
        self.journal = journal.pipe
        self.spoof_commits: dict[int, int] = {}
        """By each process's own count."""

    def problems(self) -> dict[str, str]:
        try:
            pid, metrics = self.process.pid, self._get("/metrics")
            counted = re.findall(r'ringtrue_commits_total{verdict="spoof"} (\d+)', metrics)
            self.spoof_commits[pid] = int(counted[0])
            return dict(json.loads(self._get("/health"))["problems"])
        except (OSError, HTTPException) as error:
            return {"unreachable": str(error)}

    def workers(self) -> list[int]:
        tasks = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        return [int(pid) for task in tasks for pid in task.read_text().split()]

    def _get(self, path: str) -> str:
        with closing(HTTPConnection(*self.addresses["metrics"], timeout=5)) as connection:
            connection.request("GET", path)
            return connection.getresponse().read().decode()

    def _starts(self) -> object:
        with suppress(OSError, HTTPException):
            return "not_running" not in self._get("/health")
        return False


class Faults:
    """Each lasts for as long as its context."""

    def __init__(self, trial: Trial, agent: WatchedAgent, disk: Disk, journal: Journal) -> None:
        self._trial, self._agent = trial, agent
        self.slowest_stop_s = 0.0
        self._signals = [signal.SIGKILL, signal.SIGTERM]
        self.kinds: dict[str, Callable[[], AbstractContextManager[None]]] = {
            "collector": self._without_collector,
            "disk": disk.full,
            "journal": journal.blocked,
            "worker": self._killed_worker,
            "daemon": self._restarted_daemon,
        }

    @contextmanager
    def _without_collector(self) -> Iterator[None]:
        self._trial.syslog.stop(signal.SIGKILL)
        yield
        self._trial.syslog.start()

    @contextmanager
    def _killed_worker(self) -> Iterator[None]:
        with suppress(OSError):  # The daemon is being restarted.
            for pid in self._agent.workers():
                os.kill(pid, signal.SIGKILL)
        yield

    @contextmanager
    def _restarted_daemon(self) -> Iterator[None]:
        """By SIGKILL and SIGTERM in turn."""
        began = time.monotonic()
        self._agent.stop(self._signals[0])
        self._signals.reverse()
        self.slowest_stop_s = max(self.slowest_stop_s, time.monotonic() - began)
        self._agent.start()
        yield


def faults(trial: Trial, minutes: float = 10, seed: int = 0) -> None:
    """the collector, disk, journal, PJSIP worker and daemon fail at random, which needs root (11 minutes)"""
    disk = trial.enter_context(closing(Disk(trial.folder / "disk")))
    journal = trial.enter_context(closing(Journal(trial.folder / "agent.out")))
    agent = trial.started(WatchedAgent(trial, journal, disk.folder / "spool"))
    breaker, readings, over = Faults(trial, agent, disk, journal), list[Reading](), threading.Event()
    calm_at = time.monotonic() + 60 * minutes

    def read_health() -> None:
        while not over.wait(0.25):
            readings.append(Reading(time.time(), agent.problems()))

    def break_repeatedly(kind: str) -> int:
        chance, count = random.Random(f"{seed} {kind}"), 0
        while (gap_s := chance.uniform(*GAP_S)) + time.monotonic() < calm_at - CALM_S and not over.wait(
            gap_s
        ):
            with breaker.kinds[kind]():
                over.wait(chance.uniform(*LASTS_S) if count else max(LASTS_S))
            count += 1
        return count

    with ThreadPoolExecutor(1 + len(breaker.kinds)) as threads:
        try:
            reading = threads.submit(read_health)
            counts = threads.map(break_repeatedly, breaker.kinds)
            trial.traffic.run(
                [(way, agent.addresses[way.source]) for way in WAYS], LEGS_PER_S, CALL_S, 60 * minutes
            )
            trial.traffic.wind_down(CALL_S)
            trial.note(f"faults: {dict(zip(breaker.kinds, counts, strict=True))}")
            recovered = wait_for(lambda: not readings[-1].problems, 2 * WINDOW_S)
        finally:
            over.set()
        reading.result()
    agent.stop()
    trial.require(breaker.slowest_stop_s < 30, f"the slowest stop took {breaker.slowest_stop_s:.1f} s")
    _require_delivered(trial, agent)
    _require_red(trial, readings)
    green = sum(not each.problems for each in readings) / len(readings)
    trial.require(recovered, f"health was green for {green:.0%} of the time, and at the end: {recovered}")


def _require_delivered(trial: Trial, agent: WatchedAgent) -> None:
    """Three witnesses tell of the spoof commits: standard output, the legs' ends, and the metrics."""

    def accused(events: list[Fields], kind: str) -> set[str]:
        return {each["leg"] for each in events if each["event"] == kind and each["verdict"] == "spoof"}

    printed = agent.events()
    wait_for(lambda: {each["id"] for each in printed} <= {each["id"] for each in trial.syslog.events()}, 5)
    events = trial.syslog.events()
    arrived, counted = accused(events, "commit"), sum(agent.spoof_commits.values())
    known = accused(printed, "commit") | accused(events, "leg_end")
    trial.require(
        bool(arrived) and known <= arrived and counted <= len(arrived),
        f"{len(known & arrived)} of {len(known)} spoof commits arrived, and the metrics counted {counted}",
    )
    ends: defaultdict[str, set[str]] = defaultdict(set)
    for event in [*printed, *events]:
        if "leg" in event:
            ends[event["leg"]] |= {event["id"]} if event["event"] == "leg_end" else set()
    ended = {event["leg"] for event in events if event["event"] == "leg_end"}
    once = sum(len(ids) == 1 and leg in ended for leg, ids in ends.items())
    trial.require(once == len(ends), f"{once} of {len(ends)} legs have one leg_end id, and it arrived")
    ids = {event["id"] for event in events}
    missing = sum(event["id"] not in ids for event in printed)
    trial.note(
        f"{len(ids)} events arrived, {len(events) - len(ids)} came again, {missing} printed ones did not"
    )


def _require_red(trial: Trial, readings: list[Reading]) -> None:
    stories = trial.stories(trial.traffic.placed, patience_s=0)
    unjudged = [(story.call.sent or [story.call.dialled]) for story in stories if not story.scored]
    spans = [(sent[0], sent[-1]) for sent in unjudged] + trial.traffic.failures
    red = [each.time for each in readings if each.problems.keys() & ABOUT_CALLS]
    shown = sum(any(start - NOTICE_S <= when <= end + NOTICE_S for when in red) for start, end in spans)
    scored = Counter(story.call.source for story in stories if story.scored)
    trial.require(len(scored) == len(WAYS), f"legs scored: {dict(scored)}")
    trial.require(shown == len(spans), f"health was red for {shown} of {len(spans)} legs that went unjudged")
    seen = " ".join({f"{name}:{text}" for each in readings for name, text in each.problems.items()})
    for fault, words in (
        ("a dead collector", "reached syslog"),
        ("a full disk", "spool:"),
        ("a blocked journal", "reached stdout"),
        ("a lost worker", "failures of a source"),
    ):
        trial.require(words in seen, f"health showed {fault}")
