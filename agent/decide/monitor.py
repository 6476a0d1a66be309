"""Follows a whole leg segment by segment, and spends on each only the models that its case calls for."""

from collections import deque
from typing import Any

from agent.decide.change import SUSPICIOUS
from agent.decide.decision import p_spoof
from agent.decide.evidence import Evidence
from agent.decide.identity import Speakers
from agent.decide.segments import Cascade, Segment
from agent.decide.tables import Tables
from agent.decide.timeline import Timeline
from agent.decide.voices import Voice, Voices
from agent.detect.bundle import Bundle

LOOK_BACK = 3
"""When a segment is suspicious, so many before it are embedded too, to learn whether its voice is new."""
FORGET_RUN_S = 40.0
"""A voice's suspicious run ends once other voices have spoken for this long."""
NAMING_S = 20.0
SAMPLE_EVERY = 3
"""If people are enrolled, all of a voice's first `NAMING_S` is embedded, then one segment in so many."""


class Monitor:
    def __init__(self, bundle: Bundle, tables: Tables, speakers: Speakers | None) -> None:
        self._bundle, self._speakers = bundle, speakers
        self._cascade = Cascade(bundle, tables)
        self._voices = Voices(tables.monitoring)
        self._anyone = Voice(None, tables.monitoring)
        """Every voice at once, for a bundle without a speaker model."""
        self._faint = Voice(None, tables.monitoring)
        self._unmatched: deque[Segment] = deque(maxlen=LOOK_BACK)
        self._latest: Voice | None = None
        self._timeline = Timeline()
        self._suspected: set[int | None] = set()
        self.evidence = Evidence()
        """Of all the main talker's speech."""
        self.analysed_s = 0.0

    @property
    def voices(self) -> list[Voice]:
        return self._voices.all

    @property
    def doubted(self) -> bool:
        return bool(self._suspected)

    def add(self, segment: Segment, *, thorough: bool = False) -> Voice | None:
        """Returns the segment's voice, if that mattered. `thorough` spares no model."""
        if not segment.evidence.seconds:
            self._cascade.screen(segment)
        if thorough:
            self._cascade.score(segment)
        voice = None
        if segment.evidence.log_odds > SUSPICIOUS:
            while self._unmatched:
                earlier = self._unmatched.popleft()
                self._timeline.plot(earlier, self._match(earlier).number)
        if thorough or segment.evidence.log_odds > SUSPICIOUS or self._wants_voice():
            self._unmatched.clear()
            voice = self._match(segment)
        else:
            self._unmatched.append(segment)
        self.evidence += segment.evidence
        self._record(segment, voice)
        return voice

    def add_faint(self, segment: Segment) -> None:
        """It can cast doubt, but neither clears nor accuses."""
        self._cascade.screen(segment)
        self._faint.change.add(segment.evidence)
        self._record(segment, self._faint)

    def suspect(self, voice: Voice) -> None:
        self._suspected.add(voice.number)

    def restart(self) -> None:
        """A louder talker has spoken, so the speech so far is no longer evidence. Its doubts remain."""
        self.evidence = Evidence()
        self._unmatched.clear()
        for voice in (*self.voices, self._anyone):
            voice.change.reset()

    def fields(self, audio_s: float) -> dict[str, Any]:
        voices = [
            {
                "voice": voice.number,
                "speech_s": round(voice.evidence.seconds, 1),
                "p_spoof": p_spoof(voice.evidence),
                **(voice.resemblance.naming() if voice.resemblance else {}),
            }
            for voice in self.voices
        ]
        return {"voices": voices, **self._timeline.fields(audio_s, self._suspected)}

    def _wants_voice(self) -> bool:
        """While a run is open, the good segments of its voice must count as well as the bad."""
        if self._speakers is None:
            return True
        for voice in self.voices:
            if self.analysed_s - voice.heard_at_s > FORGET_RUN_S:
                voice.change.reset()
            elif voice.change.running:
                return True
        if not self._speakers.enrolled.names:
            return False
        known = self._latest and self._latest.evidence.seconds >= NAMING_S
        return not known or len(self._unmatched) >= SAMPLE_EVERY - 1

    def _match(self, segment: Segment) -> Voice:
        voice = self._anyone
        if self._speakers:
            embedding = self._bundle.embed(segment.speech)
            voice = self._voices.match(embedding)
            voice.include(embedding, segment.seconds)
            voice.resemblance = self._speakers.resemblance(voice.embedding)
            if voice.resemblance.may_imitate and voice.evidence.scored_s < NAMING_S:
                self._cascade.score(segment)  # To be compared with the person's baseline.
        if voice.change.running:  # An accusation must not hang on estimates.
            self._cascade.score(segment)
        voice.evidence += segment.evidence
        voice.change.add(segment.evidence)
        voice.heard_at_s, self._latest = self.analysed_s, voice
        return voice

    def _record(self, segment: Segment, voice: Voice | None) -> None:
        self.analysed_s += segment.seconds
        self._timeline.add(segment, voice.number if voice else None)
        if voice and voice.change.doubted:
            self.suspect(voice)
