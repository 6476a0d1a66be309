"""One leg's events, from any release, gathered into what reports and the console show."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from agent.diagnostics import printable
from agent.events.record import stamp

LEG_EVENTS = ("commit", "defer", "impersonation", "iss_flag", "leg_end")
"""In the order in which they come, where they come at the same moment."""
SCANNED = ("file", "capture")

Probability = Annotated[float, Meta(ge=0, le=1)]
Seconds = Annotated[float, Meta(ge=0, le=1e8)]
Count = Annotated[int, Meta(ge=0, le=2**53)]
Similarity = Annotated[float, Meta(ge=-1.01, le=1.01)]
Moment = Annotated[datetime, Meta(tz=True)]


class Printable(Struct):
    """Peers choose much of an event's text, so controls and direction marks in it are spelt out."""

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            if isinstance(text := getattr(self, name), str) and not text.isprintable():
                setattr(self, name, printable(text))


class LoggedStretch(Struct):
    start_s: Seconds
    end_s: Seconds
    p_spoof: Probability
    voice: Count | None = None


class LoggedVoice(Printable):
    voice: Count
    speech_s: Seconds
    p_spoof: Probability | None = None
    sounds_like: str | None = None


class LoggedTimeline(Struct):
    step_s: Seconds
    percent: Annotated[list[Annotated[float, Meta(ge=0, le=100)] | None], Meta(max_length=1000)]
    voice: list[Count | None] = msgspec.field(default_factory=list)


class LoggedEvent(Printable):
    """Any event about a leg, as it is read back. A field that some release or event lacks is optional."""

    event: str
    time: Moment
    leg: str
    call_id: str
    node: str = ""
    codec: str | None = None
    source: str | None = None
    caller: str | None = None
    callee: str | None = None
    direction: str | None = None
    channel: str | int | None = None
    peer: str | None = None
    started: Moment | None = None
    verdict: Literal["spoof", "bonafide", "deferred"] | None = None
    reason: str | None = None
    detail: str | None = None
    stopped: str | None = None
    p_spoof: Probability | None = None
    p_peak: Probability | None = None
    baseline: Probability | None = None
    sounds_like: str | None = None
    similarity: Similarity | None = None
    voice: Count | None = None
    at_s: Seconds | None = None
    audio_s: Seconds | None = None
    speech_s: Seconds | None = None
    analysed_s: Seconds | None = None
    prompt_s: Seconds | None = None
    packets: Count | None = None
    lost: Count | None = None
    stretches: Annotated[list[LoggedStretch], Meta(max_length=100)] | None = None
    voices: Annotated[list[LoggedVoice], Meta(max_length=100)] | None = None
    timeline: LoggedTimeline | None = None

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> "LoggedEvent":
        """Raises a `ValueError` that names the field at fault."""
        try:
            event = msgspec.convert(fields, cls)
        except msgspec.ValidationError as error:
            raise ValueError(error) from None
        if event.event in ("commit", "leg_end") and event.verdict is None:
            raise ValueError(f"a {event.event} needs a verdict")
        if not all(1971 <= moment.year < 9000 for moment in (event.time, event.started) if moment):
            raise ValueError("the year is out of range")
        return event

    @property
    def position_s(self) -> float | None:
        """How far into the leg it came. Release 0.1.0 did not say."""
        return self.audio_s if self.event == "leg_end" else self.at_s


@dataclass(frozen=True)
class LegSummary:
    """The leg may still be up, and its events may have come in any order or with some missing."""

    events: tuple[LoggedEvent, ...]

    @classmethod
    def of(cls, events: Iterable[LoggedEvent]) -> "LegSummary":
        def order(event: LoggedEvent) -> tuple[bool, float, datetime, int]:
            return event.event == "leg_end", event.at_s or 0, event.time, LEG_EVENTS.index(event.event)

        return cls(tuple(sorted(events, key=order)))

    @classmethod
    def of_fields(cls, events: Iterable[Mapping[str, Any]]) -> "LegSummary":
        """From events as the pipeline gives them."""
        return cls.of(LoggedEvent.of(stamp(event)) for event in events)

    @property
    def last(self) -> LoggedEvent:
        return self.events[-1]

    @property
    def end(self) -> LoggedEvent | None:
        return self.last if self.last.event == "leg_end" else None

    @property
    def deciding(self) -> LoggedEvent:
        """The event whose verdict stands. A `spoof` commit is final."""
        answers = [event for event in self.events if event.event in ("commit", "defer", "leg_end")]
        return ([event for event in answers if event.verdict == "spoof"] or answers or self.events)[-1]

    @property
    def verdict(self) -> str:
        return self.deciding.verdict or "deferred"

    @property
    def reason(self) -> str | None:
        """Why it is deferred."""
        reasons = [event.reason for event in self.events if event.event in ("defer", "leg_end")]
        return next(filter(None, reversed(reasons)), None) if self.verdict == "deferred" else None

    @property
    def impersonation(self) -> LoggedEvent | None:
        found = [event for event in self.events if event.event == "impersonation"]
        return min(found, key=lambda event: event.reason != "synthetic", default=None)

    @property
    def alert(self) -> bool:
        return self.verdict == "spoof" or self.impersonation is not None

    @property
    def person(self) -> str:
        """The enrolled person whom the leg is about, if any."""
        named = (self.impersonation or self.deciding, self.last)
        return next((event.sounds_like for event in named if event.sounds_like), "")

    @property
    def p_spoof(self) -> float | None:
        return self.deciding.p_spoof

    @property
    def peak(self) -> float | None:
        """The highest threshold that it reached. Where no event says, its `p_spoof` stands in."""
        whole_call = self.end is not None and self.end.timeline is not None
        return self.last.p_peak if whole_call or self.last.p_peak is not None else self.p_spoof

    @property
    def suspicion(self) -> float:
        """For sorting: clones of enrolled people, other alerts, deferrals, and last the cleared legs."""
        if self.alert:
            rank = 2 + (self.verdict == "spoof" and bool(self.person))
        else:
            rank = self.verdict == "deferred" and self.p_spoof is not None
        return 2 * rank + (-1 if self.p_spoof is None else self.p_spoof)

    @property
    def stretches(self) -> list[LoggedStretch]:
        return self.last.stretches or []

    @property
    def seconds(self) -> float:
        """Its length, so far as is known."""
        return max(event.position_s or 0 for event in self.events)

    @property
    def started(self) -> float:
        """In seconds since 1970. A scanned call without a date of its own gets that of the scan."""
        if self.last.started or self.last.source in SCANNED:
            return (self.last.started or self.last.time).timestamp()
        return min(
            event.time.timestamp() - (event.position_s or event.speech_s or 0) for event in self.events
        )

    @property
    def ended(self) -> float:
        """Or when it was last heard of."""
        if self.last.source in SCANNED:
            return self.started + self.seconds
        return max(event.time.timestamp() for event in self.events)

    @property
    def coverage(self) -> tuple[float, float]:
        """The seconds of speech, and those analysed. Both are 0 unless both are known."""
        if self.end and self.end.speech_s and self.end.analysed_s is not None:
            return self.end.speech_s, min(self.end.analysed_s, self.end.speech_s)
        return 0, 0
