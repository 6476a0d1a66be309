"""Every event, defined once. docs/events.md gives the fields' meanings, and scripts/schema.py their schema.

A field with a default is left out of the JSON while it has that value. One whose default is `UNSET` may be
null, and is absent only from the events of an earlier release, or of a leg that a crash cut off.
"""

import re
from typing import Annotated, Any, Literal, TypedDict

from msgspec import UNSET, Meta, Struct, UnsetType

SCHEMA = 1
"""Goes up when a field is removed or changes its meaning, but not when one is added."""

Probability = Annotated[float, Meta(ge=0, le=1)]
Party = Literal["caller", "callee"]
DeferReason = Literal[
    "undecided", "hangup", "iss", "faint", "no_speech", "no_media", "codec", "encrypted", "overload", "error"
]
RefusalReason = Literal["not_allowed", "bad_token", "call_limit", "codec", "bad_request"]


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=.)(?=[A-Z])", "_", name).lower()


class Event(Struct, kw_only=True, omit_defaults=True, tag_field="event", tag=_snake_case):
    """These fields are filled in on the way out."""

    time: Annotated[str, Meta(extra_json_schema={"format": "date-time"})] = ""
    schema: int = SCHEMA
    id: str = ""
    node: str = ""
    clipped: list[str] | None = None

    @classmethod
    def name(cls) -> str:
        """Its `event` in the JSON."""
        return str(cls.__struct_config__.tag)


# Events about a leg.


class LegEvent(Event, kw_only=True):
    leg: str
    call_id: str
    codec: str
    source: str | None = None
    caller: str | None = None
    callee: str | None = None
    direction: Party | None = None
    peer: str | None = None
    label: str | None = None
    siprec_call_id: str | None = None
    rtp: str | None = None
    file: str | None = None
    channel: str | None = None
    started: str | None = None
    p_spoof: Probability | None


class ScoredEvent(LegEvent, kw_only=True):
    iss: float | None
    sounds_like: str | None = None
    similarity: float | None = None


class Answer(ScoredEvent, kw_only=True):
    at_s: float | UnsetType | None = UNSET
    speech_s: float
    voice: int | UnsetType | None = UNSET
    scores: dict[str, float]
    iss_scores: dict[str, float]
    table: str | None


class Commit(Answer, kw_only=True):
    """Ringtrue has reached a verdict."""

    verdict: Literal["spoof", "bonafide"]


class Defer(Answer, kw_only=True):
    """Ringtrue cannot tell, or can no longer listen."""

    reason: DeferReason
    lean: Literal["spoof", "bonafide"] | None
    detail: str | None = None


class Impersonation(LegEvent, kw_only=True):
    """Somebody may be posing as an enrolled person."""

    reason: Literal["synthetic", "above_baseline", "wrong_voice"]
    sounds_like: str
    similarity: float
    baseline: Probability | None
    voice: int | None
    at_s: float
    speech_s: float


class IssFlag(ScoredEvent, kw_only=True):
    """The answer just before this event was a close call."""

    detector: str
    threshold: float


class StretchFields(TypedDict):
    start_s: float
    end_s: float
    p_spoof: Probability
    voice: int | None


class NamingFields(TypedDict, total=False):
    sounds_like: str
    similarity: float


class VoiceFields(NamingFields):
    voice: int
    speech_s: float
    p_spoof: Probability | None


class TimelineFields(TypedDict, total=False):
    step_s: float
    percent: list[int | None]
    voice: list[int | None]


class VoiceprintFields(TypedDict):
    model: str
    embedding: str


class LegEnd(ScoredEvent, kw_only=True):
    """The outcome of a leg. Each leg has exactly one."""

    verdict: Literal["spoof", "bonafide", "deferred"]
    reason: Literal[DeferReason, "doubt", "unheard"] | None = None
    detail: str | None = None
    stopped: DeferReason | UnsetType | None = UNSET
    p_peak: Probability | UnsetType | None = UNSET
    audio_s: float | None
    speech_s: float | None = None
    analysed_s: float | None
    unheard_s: float | None = None
    prompt_s: float | None = None
    packets: int | None
    lost: int | None
    stretches: list[StretchFields] | None = None
    voices: list[VoiceFields] | None = None
    timeline: TimelineFields | None = None
    voiceprint: VoiceprintFields | None = None


# What a source reports.


class SourceEvent(Event, kw_only=True):
    source: str
    peer: str | None = None


class CallRefused(SourceEvent, kw_only=True):
    """A call or connection was turned away."""

    reason: RefusalReason
    status: int | None = None
    call_id: str | None = None
    caller: str | None = None
    callee: str | None = None
    direction: Party | None = None
    label: str | None = None
    siprec_call_id: str | None = None


class SourceError(SourceEvent, kw_only=True):
    """A peer broke its protocol, a PJSIP worker was lost, or a source failed."""

    error: str
    call_id: str | None = None
    listen: str | None = None


class SourceRestarted(SourceEvent, kw_only=True):
    """A PJSIP worker that was lost is running again."""

    listen: str
    pid: int


class CaptureFault(SourceEvent, kw_only=True):
    """The mirror port has lost its link, or frames were dropped or could not be read."""

    interface: str
    detail: str
    dropped: int | None = None


# Events about the daemon.


class ModelsEvent(Event, kw_only=True):
    models: dict[str, str]
    provider: str
    placement: dict[str, str] | None = None
    spoof_threshold: float
    bonafide_threshold: float
    enrolled: int
    prompts: int | None = None
    warnings: list[str]


class Ready(ModelsEvent, kw_only=True):
    """The sources are listening and the models are warm."""

    version: str
    sources: dict[str, dict[str, Any]]


class Reloaded(ModelsEvent):
    """The daemon has reloaded its files."""


class ReloadFailed(Event, kw_only=True):
    """A file was bad, so the reload changed nothing."""

    error: str


class HealthChanged(Event, kw_only=True, tag="health"):
    """A problem has begun or ended."""

    healthy: bool
    problems: dict[str, str]


class Heartbeat(Event, kw_only=True):
    """The daemon is alive."""

    healthy: bool
    problems: dict[str, str]
    legs: int
    version: str


class Check(Event):
    """`ringtrue check` has tried the connection."""


class Drift(Event, kw_only=True):
    """The latest legs of one table score higher than those it was fitted on."""

    table: str
    measure: Literal["score", "iss"]
    mean: float
    expected: float
    legs: int


class EventsDropped(Event, kw_only=True):
    """Events were given up, from a destination's queue or in a flood of one kind."""

    count: int
    destination: str | None = None
    kind: str | None = None


class DeliveryFailed(Event, kw_only=True):
    """A destination could not be reached, or refused an event."""

    destination: str
    error: str


AnyEvent = (
    Commit
    | Defer
    | Impersonation
    | IssFlag
    | LegEnd
    | CallRefused
    | SourceError
    | SourceRestarted
    | CaptureFault
    | Ready
    | Reloaded
    | ReloadFailed
    | HealthChanged
    | Heartbeat
    | Check
    | Drift
    | EventsDropped
    | DeliveryFailed
)
