"""One direction of one call: audio in, events out. It has no I/O and no clock."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from agent.decide.examination import Evidence, Examination, Look, Verdict
from agent.decide.finding import Finding
from agent.decide.identity import Identity, Voice
from agent.decide.policy import Policy
from agent.decide.tables import Tables
from agent.detect.bundle import Bundle
from agent.detect.window import Window, Windows
from agent.media.audio import Audio, Channel, Samples
from agent.media.ticks import Ticks

Event = dict[str, Any]

FIRST_REST_S = 5.0
"""Rests between examinations begin at this and double, up to the policy's `recheck_s`."""


@dataclass(frozen=True)
class LegInfo:
    leg: str
    call_id: str
    codec: str
    """Events carry this until audio tells otherwise."""
    details: Mapping[str, str] = field(default_factory=dict)
    """Copied into every event: source, caller, callee, direction, peer."""
    pair: str | None = None
    """A key that only the two directions of one call share, so that each one's echo can be left out."""


class Hearing:
    """What a leg holds only while it is being examined."""

    def __init__(self, bundle: Bundle, examination: Examination) -> None:
        self.front_end = bundle.front_end()
        self.windows = Windows(bundle.detectors)
        self.examination = examination


class Leg:
    """Use it from one thread at a time."""

    def __init__(
        self, info: LegInfo, bundle: Bundle, tables: Tables, policy: Policy, identity: Identity | None = None
    ) -> None:
        self._info = info
        self._bundle = bundle
        self._tables = tables
        self._policy = policy
        self._identity = identity
        self._ticks = Ticks()
        self._channel = Channel(info.codec)
        self._events: list[Event] = []
        self._hearing: Hearing | None = None
        self._examinations = 0
        self._evidence = Evidence()  # Of the examinations that are over.
        self._committed: tuple[Verdict, Finding] | None = None
        self._flagged = False
        self._audio_s = 0.0
        self.voice: Voice | None = None
        """As it was at the latest decision."""
        self.closest = -math.inf
        """The highest spoof threshold, in log-odds, at which this leg would have been accused so far."""
        self.urgent = True
        """Still waiting for its first `commit` or `defer`."""
        self.resting_s = 0.0
        """How much of the coming audio will be ignored. A source may `skip` it without decoding."""

    @property
    def listening(self) -> bool:
        return self.resting_s < math.inf

    def feed(self, audio: Audio, *, spare: bool = True) -> list[Event]:
        """Without `spare` CPU, a leg that has had its first answer does not listen on."""
        self._audio_s += audio.seconds
        for tick in self._ticks.feed(audio):
            if self._hearing and not (spare or self.urgent):
                self._rest()
            self._hear(tick, spare)
        return self._take_events()

    def skip(self, seconds: float) -> None:
        self._audio_s += seconds
        self.resting_s = max(self.resting_s - seconds, 0)

    def abandon(self, reason: str, **fields: Any) -> list[Event]:
        """Stop analysing for good, and say why unless the leg has a commit."""
        if self._hearing:
            self._rest()
        if self._committed is None and (self.urgent or self.resting_s < math.inf):
            self._defer(reason, self._evidence, **fields)
        self.resting_s = math.inf
        return self._take_events()

    def end(self, *, packets: int = 0, lost: int = 0) -> list[Event]:
        for tick in self._ticks.flush():
            self._hear(tick, spare=False)
        if self._hearing:
            self._examine(self._hearing, self._hearing.front_end.flush())
        if hearing := self._hearing:
            if self.urgent and hearing.windows.current.step >= 0:  # However short, it gives the lean.
                hearing.examination.weigh(self._look(hearing.windows.current))
                self._recognise(hearing)
            self._rest()
        if self.urgent:
            self._defer("hangup" if self._evidence.seconds else "no_speech", self._evidence)
        verdict, finding = self._committed or ("deferred", self._finding(self._evidence))
        self._emit(
            "leg_end",
            verdict=verdict,
            **finding.summary(),
            audio_s=round(self._audio_s, 2),
            analysed_s=round(self._evidence.seconds, 2),
            packets=packets,
            lost=lost,
        )
        return self._take_events()

    def _hear(self, tick: Audio, spare: bool) -> None:
        self._channel = tick.channel
        if self.resting_s > 1e-6:
            self.resting_s = max(self.resting_s - tick.seconds, 0)
            return
        if self._hearing is None and (spare or self.urgent):
            self._examinations += 1
            self._hearing = Hearing(self._bundle, Examination(self._tables, self._policy, self._examinations))
        if self._hearing:
            self._examine(self._hearing, self._hearing.front_end.feed(tick))

    def _examine(self, hearing: Hearing, speech: Samples) -> None:
        examination = hearing.examination
        for window in hearing.windows.feed(speech):
            if examination.wants(window.step):
                examination.step(self._look(window))
            if examination.verdict and examination.verdict != (self._committed and self._committed[0]):
                self._recognise(hearing)
                self._commit(examination.verdict, examination.evidence)
            elif self.urgent and examination.windows:
                self._recognise(hearing)
                self._defer("undecided", examination.evidence)
            if examination.over:
                self._rest()
                return

    def _look(self, window: Window) -> Look:
        return Look(window.step, window.scores(), self._channel)

    def _recognise(self, hearing: Hearing) -> None:
        if self._identity:
            self.voice = self._identity.voice(hearing.windows.recent_speech())

    def _rest(self) -> None:
        if self._hearing:
            self._evidence += self._hearing.examination.evidence
            self.closest = max(self.closest, self._hearing.examination.closest)
        self._hearing = None
        final = self._policy.recheck_s == 0 or (self._committed and self._committed[0] == "spoof")
        doubled = FIRST_REST_S * 2 ** min(self._examinations - 1, 16)
        self.resting_s = math.inf if final else min(doubled, self._policy.recheck_s)

    def _finding(self, evidence: Evidence) -> Finding:
        return Finding.of(evidence, self.voice, self._tables, self._policy)

    def _commit(self, verdict: Verdict, evidence: Evidence) -> None:
        finding = self._finding(evidence)
        if not (finding.flagged and self._policy.defer_flagged):
            self._committed = verdict, finding
            self._answer("commit", finding, self._evidence.seconds + evidence.seconds, verdict=verdict)
        elif self.urgent:
            self._defer("iss", evidence)

    def _defer(self, reason: str, evidence: Evidence, **fields: Any) -> None:
        finding = self._finding(evidence)
        self._answer("defer", finding, evidence.seconds, reason=reason, lean=finding.lean, **fields)

    def _answer(self, event: str, finding: Finding, speech_s: float, **fields: Any) -> None:
        self.urgent = False
        self._emit(event, **fields, **finding.summary(), speech_s=round(speech_s, 2), **finding.workings())
        if finding.flagged and not self._flagged:
            self._flagged = True
            self._emit("iss_flag", detector="fused", threshold=finding.iss_threshold, **finding.summary())

    def _emit(self, event: str, **fields: Any) -> None:
        info = self._info
        about = {"leg": info.leg, "call_id": info.call_id, "codec": self._channel.codec, **info.details}
        self._events.append({"event": event, **about, **fields})

    def _take_events(self) -> list[Event]:
        events, self._events = self._events, []
        return events
