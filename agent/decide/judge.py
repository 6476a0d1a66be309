"""Turns one leg's speech into its verdicts: a first answer within seconds, and later ones if they are due."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from agent.decide.decision import Decision
from agent.decide.evidence import Evidence, Verdict
from agent.decide.identity import Speakers
from agent.decide.impersonation import Impersonations
from agent.decide.monitor import Monitor
from agent.decide.segments import Segment, Segmenter
from agent.decide.stopping import StepScores, StoppingRule
from agent.decide.tables import Tables, log_odds, probability
from agent.decide.voices import Voice
from agent.detect.bundle import Bundle
from agent.detect.window import LAST_STEP, Window
from agent.events.types import Answer, Commit, Defer, Impersonation, IssFlag, LegEvent
from agent.media.levels import LIKE_ECHO_DB, LevelSorter, Speech, Talker
from agent.settings import Policy

THOROUGH_S = 8.0
"""An undecided leg gets every model for this much speech, so that it may yet be cleared or accused."""
LIKE_ECHO_S = 20.0
"""A lone voice as faint as an echo is accused after this much speech, or when the leg ends."""


class FirstWindow:
    """The speech that the stopping rule is working on."""

    def __init__(self, bundle: Bundle, tables: Tables, policy: Policy) -> None:
        self.window = Window(bundle.detectors, bundle.rate)
        self.rule = StoppingRule(tables, policy)
        self.pieces: list[Speech] = []

    def feed(self, piece: Speech) -> bool:
        """Returns whether the rule has a verdict, or the window is full."""
        self.pieces.append(piece)
        for step in self.window.feed(piece.samples):
            if self.rule.wants(step):
                self.rule.step(self.scored())
            if self.rule.verdict or step == LAST_STEP:
                return True
        return False

    def scored(self) -> StepScores:
        return StepScores(self.window.step, self.window.scores(), self.pieces[-1].channel)


class Judge:
    """`emit` takes an event's type and its fields."""

    def __init__(
        self,
        bundle: Bundle,
        tables: Tables,
        policy: Policy,
        speakers: Speakers | None,
        details: Mapping[str, str],
        emit: Callable[[type[LegEvent], dict[str, Any]], None],
    ) -> None:
        self._bundle, self._tables, self._policy, self._emit = bundle, tables, policy, emit
        self._clear_at, self._accuse_at = map(
            log_odds, policy.thresholds(tables.bonafide_threshold, tables.spoof_threshold)
        )
        self._first: FirstWindow | None = FirstWindow(bundle, tables, policy)
        self._segmenter, self._faint_segmenter = Segmenter(bundle.rate), Segmenter(bundle.rate)
        self._monitor = Monitor(bundle, tables, speakers)
        self._impersonations = None
        if speakers and speakers.enrolled.names:
            self._impersonations = Impersonations(speakers, tables.monitoring, details)
        self._voice: Voice | None = None
        """That of the latest decision."""
        self._commit: tuple[Verdict, Decision] | None = None
        self._cleared = False
        """Whether the present main talker has a `bonafide` verdict."""
        self._held: tuple[Evidence, Voice] | None = None
        """An accusation of a voice that may be an echo."""
        self._flagged = False
        self._reason: str | None = None
        """That of the latest `defer`."""
        self.levels = LevelSorter()
        self.speech_s = 0.0
        self.peak = -math.inf
        """The highest spoof threshold, in log-odds, at which the leg would have been accused so far."""

    @property
    def accused(self) -> bool:
        return self._commit is not None and self._commit[0] == "spoof"

    @property
    def answer_due_s(self) -> float | None:
        """How much more speech the stopping rule needs before its first step. None once it has finished."""
        if self._first is None:
            return None
        window = self._first.window
        return self._policy.min_speech_s - (len(window.speech) + len(window.waiting)) / self._bundle.rate

    def feed(self, piece: Speech) -> None:
        self.speech_s += piece.seconds
        if piece.talker is Talker.LOUDER and not self.accused:
            self._restart()
        if piece.talker is Talker.FAINT:
            self._feed_faint(piece)
        elif self._first is None:
            for segment in self._segmenter.feed(piece):
                self._follow(segment)
        elif self._first.feed(piece):
            self._answer(self._first, "undecided")

    def finish(self) -> None:
        """No more speech will come. Score what is left."""
        if (first := self._first) and first.window.step >= 0:
            first.rule.weigh(first.scored())  # However short, it gives the lean.
            self._answer(first, "hangup")
        else:
            for segment in self._segmenter.flush():
                self._follow(segment)
        for segment in self._faint_segmenter.flush():
            self._monitor.add_faint(segment)
        if self._held:
            self._accuse(*self._held, final=True)
        self._report_impersonations(final=True)

    def defer(self, reason: str, **fields: Any) -> None:
        """On all the evidence so far."""
        self._defer(reason, self._decision(self._monitor.evidence, self._voice), **fields)

    def outcome(self, audio_s: float, unheard: bool, stopped: str | None) -> dict[str, Any]:
        """The fields of `leg_end` that come from the speech. A leg with no answer gets a `defer` first."""
        monitor = self._monitor
        if not (self._commit or self._reason):
            self.defer("hangup" if monitor.analysed_s else "no_speech")
        if self.accused:
            reason = None
        elif stopped or monitor.doubted or (self._cleared and monitor.evidence.log_odds > 0):
            reason = stopped or "doubt"
        elif self._cleared:
            reason = "unheard" if unheard else None
        else:
            reason = self._reason or "hangup"
        if self._commit and reason is None:
            fields = {"verdict": self._commit[0], **self._commit[1].summary()}
        else:
            summary = self._decision(monitor.evidence, self._voice).summary()
            fields = {"verdict": "deferred", "reason": reason, **summary}
        fields["p_peak"] = round(probability(self.peak), 7) if self.peak > -math.inf else None
        fields |= self._naming() | {"analysed_s": round(monitor.analysed_s, 2)} | monitor.fields(audio_s)
        if self._policy.report_voiceprints and self.accused and self._voice and self._voice.number:
            model = self._bundle.checksums["speaker"][:12]
            fields["voiceprint"] = {"model": model, "embedding": self._voice.voiceprint()}
        return fields

    def _answer(self, first: FirstWindow, undecided: str) -> None:
        rule, window, self._first = first.rule, first.window, None
        segment = Segment.of(first.pieces, window.speech, rule.evidence.seconds)
        segment.evidence = rule.evidence
        voice = self._voice = self._monitor.add(segment, thorough=True)
        assert voice
        self.peak = max(self.peak, rule.peak)
        if rule.verdict == "spoof":
            self._accuse(rule.evidence, voice)
        elif rule.verdict == "bonafide":
            self._clear(rule.evidence, voice)
        else:
            self._defer(undecided, self._decision(rule.evidence, voice))
        self._report_impersonations()
        self._segmenter.follow(first.pieces)
        if seconds := len(window.waiting) / self._bundle.rate:
            for segment in self._segmenter.feed(
                replace(first.pieces[-1], samples=window.waiting, seconds=seconds)
            ):
                self._follow(segment)

    def _follow(self, segment: Segment) -> None:
        monitor, undecided = self._monitor, not (self._cleared or self.accused)
        voice = monitor.add(segment, thorough=undecided and monitor.evidence.seconds < THOROUGH_S)
        self.peak = max(self.peak, voice.change.peak if voice else -math.inf)
        if voice and voice.change.peak >= self._accuse_at:
            self._accuse(voice.change.evidence, voice)
        elif self._held:
            self._accuse(*self._held)
        elif undecided and not monitor.doubted and monitor.evidence.log_odds <= self._clear_at:
            self._clear(monitor.evidence, voice or self._voice)
        self._report_impersonations()

    def _feed_faint(self, piece: Speech) -> None:
        for segment in self._faint_segmenter.feed(piece):
            self._monitor.add_faint(segment)

    def _restart(self) -> None:
        """A much louder talker gets a first answer of their own."""
        for piece in self._first.pieces if self._first else ():
            self._feed_faint(piece)
        for segment in self._segmenter.flush():
            self._monitor.add_faint(segment)
        self._monitor.restart()
        self._first = FirstWindow(self._bundle, self._tables, self._policy)
        self._cleared, self._held, self.peak = False, None, -math.inf

    def _accuse(self, evidence: Evidence, voice: Voice, final: bool = False) -> None:
        self._monitor.suspect(voice)
        if self.accused:
            voice.accusation = voice.accusation or evidence
            return
        like_echo = self.levels.level_db < LIKE_ECHO_DB and self._monitor.evidence.seconds < LIKE_ECHO_S
        if like_echo and not final:
            if not self._held:
                self._held, self._voice = (evidence, voice), voice
                self._defer("faint", self._decision(evidence, voice))
        elif self._decide("spoof", evidence, voice):
            voice.accusation, self._held = evidence, None

    def _clear(self, evidence: Evidence, voice: Voice | None) -> None:
        self._cleared = self._decide("bonafide", evidence, voice)

    def _decide(self, verdict: Verdict, evidence: Evidence, voice: Voice | None) -> bool:
        """Returns False if the commit is held back."""
        decision = self._decision(evidence, voice)
        if decision.flagged and self._policy.defer_flagged:
            if not (self._commit or self._reason):
                self._defer("iss", decision)
            return False
        repeated = self._commit and self._commit[0] == verdict
        self._commit, self._voice = (verdict, decision), voice
        if not repeated:
            self._announce(Commit, {"verdict": verdict}, decision)
        return True

    def _defer(self, reason: str, decision: Decision, **fields: Any) -> None:
        self._reason = reason
        self._announce(Defer, {"reason": reason, "lean": decision.lean, **fields}, decision)

    def _announce(self, kind: type[Answer], fields: dict[str, Any], decision: Decision) -> None:
        voice = self._voice.number if self._voice else None
        self._emit(kind, {**fields, **self._progress(), "voice": voice, **decision.fields()})
        if decision.flagged and not self._flagged:
            self._flagged = True
            flag = {"detector": "fused", "threshold": decision.iss_threshold}
            self._emit(IssFlag, {**flag, **decision.summary(), **decision.naming})

    def _report_impersonations(self, final: bool = False) -> None:
        if self._impersonations:
            for fields in self._impersonations.review(self._monitor.voices, final=final):
                self._emit(Impersonation, {**fields, **self._progress()})

    def _progress(self) -> dict[str, float]:
        return {"speech_s": round(self._monitor.analysed_s, 2)}

    def _decision(self, evidence: Evidence, voice: Voice | None) -> Decision:
        return Decision.of(evidence, voice.resemblance if voice else None, self._tables, self._policy)

    def _naming(self) -> dict[str, Any]:
        """An accused leg names only whom the accused voice resembles, and not its other party."""
        voices = [voice for voice in self._monitor.voices if voice.accusation or not self.accused]
        named: list[dict[str, Any]] = [v.resemblance.naming() for v in voices if v.resemblance]
        return max(named, key=lambda naming: naming.get("similarity", 0), default={})
