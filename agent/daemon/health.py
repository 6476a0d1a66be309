"""Whether the daemon is doing its job: judging the calls that it is sent, and delivering its events."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from agent.daemon.counts import Counts, Key
from agent.daemon.pool import Pool
from agent.daemon.watch import SourceWatch
from agent.events.outbox import Outbox
from agent.events.spool import Spool
from agent.settings import MetricsSettings

STUCK_S = 60.0
QUEUE_STUCK_S = 15.0
"""Longer than a collector takes to restart, and the longest backoff after it."""
QUEUE_FULL = 0.9
QUIET_WARNING_S = 3600.0
WAIT_S = 5.0
UNHEARD_SHARE = 0.1
UNHEARD_S = 10
"""A loss of less audio than this within a minute is no problem, whatever its share."""

PROBLEMS = (
    "not_running",
    "stuck",
    "refusals",
    "overload",
    "errors",
    "unjudged",
    "unheard",
    "quiet_source",
    "spool",
    "queue_full",
    "queue_stuck",
)

Problem = tuple[str, str]
"""One of `PROBLEMS`, and a few words for the admin."""


@dataclass(frozen=True)
class _Limit:
    """How much of something may happen in a minute."""

    problem: str
    key: Key
    text: str
    share: float = 0.0
    """Of the legs and refused calls of that minute."""
    count: int = 0


LIMITS = (
    _Limit("refusals", ("calls_refused", "call_limit"), "calls refused at a call limit"),
    _Limit("refusals", ("calls_refused", "codec"), "calls refused for their codec", share=0.1),
    # Any host on the network can cause these four, so they count only if they outnumber the real calls.
    _Limit("refusals", ("calls_refused", "not_allowed"), "calls from peers not allowed", share=0.5, count=2),
    _Limit("refusals", ("calls_refused", "bad_token"), "calls with a wrong token", share=0.5, count=2),
    _Limit("refusals", ("calls_refused", "bad_request"), "calls refused as malformed", share=0.5, count=2),
    _Limit("refusals", ("source_errors", "peer"), "peers that broke their protocol", share=0.4, count=2),
    _Limit("overload", ("defers", "overload"), "legs not judged in time"),
    _Limit("errors", ("defers", "error"), "legs whose analysis failed"),
    _Limit("errors", ("source_errors", "source"), "failures of a source"),
    _Limit("errors", ("events", "capture_fault"), "faults on the mirror port"),
    _Limit("unjudged", ("defers", "codec"), "legs that could not be decoded", share=0.1),
    _Limit("unjudged", ("defers", "encrypted"), "encrypted legs", share=0.1),
    _Limit("unjudged", ("defers", "no_media"), "legs without audio", share=0.1),
)


@dataclass
class Health:
    pool: Pool
    counts: Counts
    sources: Sequence[SourceWatch]
    outboxes: Sequence[Outbox]
    spool: Spool
    quiet_s: float = MetricsSettings.quiet_s
    running: bool = False

    def stuck(self) -> list[str]:
        """The parts that have not moved for `STUCK_S`. This is the one problem that a restart would mend."""
        moved = {each.name: each.stop.polled_at for each in self.sources} | {"pool": self.pool.oldest_turn()}
        return [name for name, when in moved.items() if time.monotonic() - when > STUCK_S]

    def problems(self) -> dict[str, str]:
        """It must be asked every second or so, which keeps the last minute's counts current."""
        for outbox in self.outboxes:
            self.counts.set("outbox_dropped", outbox.destination.name, outbox.dropped)
        totals = self.pool.totals()
        self.counts.set("seconds", "offered", round(totals.audio_s))
        self.counts.set("seconds", "unheard", round(totals.unheard_s))
        recent = self.counts.recent()
        texts: dict[str, list[str]] = {}
        for name, text in (*self._of_sources(), *self._of_calls(recent), *self._of_delivery(recent)):
            texts.setdefault(name, []).append(text)
        return {name: "; ".join(each) for name, each in texts.items()}

    def report(self) -> dict[str, Any]:
        problems = self.problems()
        return {
            "healthy": not problems,
            "problems": problems,
            "warnings": [_quiet(each) for each in self.sources if each.quiet_s > QUIET_WARNING_S],
            "stuck": self.stuck(),
        }

    def _of_sources(self) -> Iterator[Problem]:
        if not self.running:
            yield "not_running", "the daemon is starting or stopping"
        for name in self.stuck():
            yield "stuck", f"{name} has not moved for {STUCK_S:.0f} s"
        for source in self.sources:
            if source.quiet_s > self.quiet_s:
                yield "quiet_source", _quiet(source)

    def _of_calls(self, recent: Counter[Key]) -> Iterator[Problem]:
        offered = sum(
            count for (name, _), count in recent.items() if name in ("legs_opened", "calls_refused")
        )
        for limit in LIMITS:
            if recent[limit.key] > max(limit.count, limit.share * offered):
                yield limit.problem, f"{limit.text} in the last minute: {recent[limit.key]}"
        if (wait_s := self.pool.wait_s()) > WAIT_S:
            yield "overload", f"a leg has waited {wait_s:.0f} s for a thread"
        if unplaced := self.pool.totals().unplaced:
            yield "overload", f"legs beyond pool.max_legs: {unplaced}"
        unheard_s, offered_s = recent["seconds", "unheard"], recent["seconds", "offered"]
        if unheard_s > max(UNHEARD_S, UNHEARD_SHARE * offered_s):
            share = unheard_s / max(offered_s, unheard_s)
            yield "unheard", f"{share:.0%} of the audio went unheard in the last minute"

    def _of_delivery(self, recent: Counter[Key]) -> Iterator[Problem]:
        if error := self.spool.error:
            yield "spool", f"the spool cannot be written: {error}"
        for outbox in self.outboxes:
            name = outbox.destination.name
            if dropped := recent["outbox_dropped", name]:
                yield "queue_full", f"events for {name} given up in the last minute: {dropped}"
            elif outbox.waiting >= QUEUE_FULL * outbox.capacity:
                yield "queue_full", f"{outbox.waiting} events wait for {name}, of {outbox.capacity} at most"
            if outbox.stalled_s > QUEUE_STUCK_S:
                yield "queue_stuck", f"nothing has reached {name} for {outbox.stalled_s:.0f} s"
            if outbox.parked:
                yield "queue_stuck", f"alerts that {name} refuses: {outbox.parked}"


def _quiet(source: SourceWatch) -> str:
    return f"{source.name} has had no new call for {source.quiet_s:.0f} s"
