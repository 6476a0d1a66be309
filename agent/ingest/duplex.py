"""Pairs the two directions of each call, and keeps each one's echo out of the other's analysis.

It runs on the source's thread, in the order that the audio came, so results do not depend on any worker.
"""

import math
from collections import deque
from collections.abc import Callable
from typing import Any

from agent.ingest.source import LegSink, OpenLeg
from agent.leg import LegInfo
from agent.media.audio import Audio
from agent.media.echo import EchoDetector, History, Tick
from agent.media.ticks import Ticks

WAIT_S = 0.2
"""A tick waits this long for the other direction's audio of the same moment,"""
STALLED_S = 1.5
"""unless the other direction is this far behind, which means that it is not sending."""
LEAD_S = 1.0
"""So much of a backlog is taken at a time. The rest waits for the other direction's, or for the next feed."""
TRIAL_TICKS = 12
TRIAL_WAIT_S = 0.8
"""Of a leg's first audible ticks, those that may be echo wait this long for it to be found. No answer could
come so soon anyway."""


class Duplex:
    """An `Opener` whose legs go on to `open_sink`."""

    def __init__(self, open_sink: Callable[[LegInfo], LegSink]) -> None:
        self._open_sink = open_sink
        self._calls: dict[str, list[_Direction]] = {}

    def open(self, info: LegInfo) -> OpenLeg:
        sink = self._open_sink(info)
        if info.pair is None or len(call := self._calls.setdefault(info.pair, [])) == 2:
            return _Single(sink)
        key = info.pair

        def leave() -> None:
            call.remove(leg)
            if not call:
                del self._calls[key]

        leg = _Direction(sink, leave)
        for other in call:
            leg.join(other)
            other.join(leg)
        call.append(leg)
        return leg


class _Single:
    def __init__(self, sink: LegSink) -> None:
        self._sink = sink

    @property
    def listening(self) -> bool:
        return self._sink.listening

    def align(self, clock_s: float) -> None:
        """There is nothing to line up with."""

    def feed(self, audio: Audio) -> None:
        self._sink.feed(audio)

    def skip(self, seconds: float) -> None:
        self._sink.skip(seconds)

    def abandon(self, reason: str, **fields: Any) -> None:
        self._sink.abandon(reason, **fields)

    def end(self, *, packets: int = 0, lost: int = 0) -> None:
        self._sink.end(packets=packets, lost=lost)


class _Direction:
    def __init__(self, sink: LegSink, leave: Callable[[], None]) -> None:
        self._sink, self._leave = sink, leave
        self._ticks, self._history = Ticks(), History()
        self._other: _Direction | None = None
        self._echo = EchoDetector(self._history, History())
        self._backlog: deque[Audio] = deque()
        self._waiting: deque[Tick] = deque()
        """For the other direction's audio."""
        self._on_trial: deque[Tick] = deque()
        self._trials = TRIAL_TICKS
        self._ended = False

    @property
    def listening(self) -> bool:
        """A leg that is not analysed itself still shows what its echo sounds like."""
        return not self._ended and (self._sink.listening or not self._other or self._other._sink.listening)

    def join(self, other: "_Direction") -> None:
        self._other, self._echo = other, EchoDetector(self._history, other._history)

    def align(self, clock_s: float) -> None:
        self._flush()
        self._history.clock_s = clock_s

    def feed(self, audio: Audio) -> None:
        if self._ended:
            return
        self._take(math.inf)
        began_s, other = self._history.clock_s, self._other
        self._backlog += self._ticks.feed(audio)
        self._take(began_s + LEAD_S if other else math.inf)
        self._advance(began_s - WAIT_S)
        while other and (other._catch_up(self) | self._catch_up(other)):
            pass

    def skip(self, seconds: float) -> None:
        self._flush()
        self._history.clock_s += seconds
        self._sink.skip(seconds)

    def abandon(self, reason: str, **fields: Any) -> None:
        self._flush()
        self._sink.abandon(reason, **fields)

    def end(self, *, packets: int = 0, lost: int = 0) -> None:
        if self._ended:
            return
        self._flush()
        self._ended = True
        self._leave()
        if self._other:
            self._other._other = None
            self._other = None
        self._sink.end(packets=packets, lost=lost)

    def _take(self, until_s: float) -> None:
        while self._backlog and self._history.clock_s < until_s:
            self._waiting.append(self._history.add(self._backlog.popleft()))

    def _catch_up(self, other: "_Direction") -> bool:
        """Go as far as the other direction allows. Returns whether any of the backlog was taken."""
        before = len(self._backlog)
        self._take(other._history.clock_s + LEAD_S)
        if self._waiting:
            self._advance(-math.inf)
        return len(self._backlog) < before

    def _flush(self) -> None:
        self._backlog += self._ticks.flush()
        self._take(math.inf)
        self._advance(math.inf)
        while self._on_trial:
            self._pass_on(self._on_trial.popleft())

    def _advance(self, overdue_s: float) -> None:
        """Judge the ticks that the other direction has caught up with, and those from before this time."""
        reached_s = self._other._history.clock_s if self._other else math.inf
        while self._waiting and (
            self._waiting[0].start_s < overdue_s
            or not -0.05 < self._waiting[0].start_s - reached_s < STALLED_S
        ):
            tick = self._waiting.popleft()
            if not self._sink.listening:
                self._sink.skip(tick.audio.seconds)
                continue
            tried = self._trials > 0 and not self._echo.gain and self._echo.may_be_echo(tick)
            self._trials -= tick.audible and self._trials > 0
            self._echo.learn(tick, eagerly=tried)
            if not (tried or self._on_trial):
                self._pass_on(tick)
                continue
            self._on_trial.append(tick)
            settled = self._echo.gain or not self._trials
            while self._on_trial and (settled or self._has_waited(self._on_trial[0], tick.start_s)):
                self._pass_on(self._on_trial.popleft())

    def _has_waited(self, tick: Tick, now_s: float) -> bool:
        return now_s - tick.start_s >= TRIAL_WAIT_S or not self._echo.may_be_echo(tick)

    def _pass_on(self, tick: Tick) -> None:
        if self._echo.is_echo(tick):
            self._sink.skip(tick.audio.seconds)
        else:
            self._sink.feed(tick.audio)
