"""One direction of one call: audio in, events out. It has no I/O and no clock."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from agent.decide.identity import Speakers
from agent.decide.judge import Judge
from agent.decide.prompts import Prompts
from agent.decide.speech import SpeechFinder
from agent.decide.tables import Tables
from agent.detect.bundle import Bundle
from agent.events.types import Answer, Event, Impersonation, LegEnd, LegEvent
from agent.media.audio import Audio
from agent.media.ticks import TICK_S, Ticks
from agent.settings import Policy

BLOCK_S = 0.5
"""Audio is analysed in blocks this long, which cost far less than ticks, unless a first answer is near."""
HEARD_SHARE = 0.75
"""A leg ends `bonafide` only if at least this share of its audio was listened to."""

log = logging.getLogger(__name__)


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

    @property
    def about(self) -> dict[str, Any]:
        """The fields that all its events have."""
        return {"leg": self.leg, "call_id": self.call_id, "codec": self.codec, **self.details}


class Phase(Enum):
    OPENING = auto()
    """The stopping rule is working towards a first answer."""
    MONITORING = auto()
    """All further speech is scored, and a change to a synthetic voice is watched for."""
    STOPPED = auto()
    """The audio cannot be analysed, and is only counted."""
    ENDED = auto()


class Leg:
    """Use it from one thread at a time. No method raises: a failure stops the analysis, with a `defer`."""

    def __init__(
        self,
        info: LegInfo,
        bundle: Bundle,
        tables: Tables,
        policy: Policy,
        speakers: Speakers | None = None,
        prompts: Prompts | None = None,
    ) -> None:
        self._info, self._bundle, self._prompts = info, bundle, prompts
        self._codec = info.codec
        self._judge = Judge(bundle, tables, policy, speakers, info.details, self._emit)
        self._ticks = Ticks(self._block_s())
        self._finder: SpeechFinder | None = None
        self._events: list[Event] = []
        self._stopped: str | None = None
        self._noted: set[str] = set()
        self._audio_s = self._heard_s = self._unheard_s = self._prompt_s = 0.0
        self.phase = Phase.OPENING

    @property
    def listening(self) -> bool:
        return self.phase in (Phase.OPENING, Phase.MONITORING)

    @property
    def block_s(self) -> float:
        """Nothing is gained by feeding it less audio than this at a time."""
        return self._ticks.seconds

    @property
    def peak(self) -> float:
        """The highest spoof threshold, in log-odds, at which the leg would have been accused so far."""
        return self._judge.peak

    def play(self, blocks: Iterable[Audio]) -> Iterator[Event]:
        """The events of a whole leg, each as soon as it is due."""
        for audio in blocks:
            for block in self._ticks.feed(audio):
                yield from self._analyse([block])
        yield from self.end()

    def feed(self, audio: Audio) -> list[Event]:
        return self._analyse(self._ticks.feed(audio))

    def skip(self, seconds: float) -> list[Event]:
        """Count audio that need not be analysed, such as echo."""
        events = self._analyse(self._ticks.flush())
        self._audio_s += seconds
        self._unheard_s += seconds * (not self.listening)
        return events

    def miss(self, seconds: float) -> list[Event]:
        """Count audio that there was no CPU for. The leg is heard again from its next audio."""
        events = self._analyse(self._ticks.flush(), last=True)
        self._audio_s += seconds
        self._unheard_s += seconds
        return events + self.note("overload")

    def note(self, reason: str) -> list[Event]:
        """Say, once for each reason, why the first answer is late."""
        if self.phase is Phase.OPENING and reason not in self._noted and not self._judge.accused:
            self._noted.add(reason)
            self._judge.defer(reason)
        return self._take_events()

    def abandon(self, reason: str, **fields: Any) -> list[Event]:
        """Stop analysing for good, and say why unless the leg has been accused."""
        events = self._analyse(self._ticks.flush(), last=True)
        self._stop(reason, **fields)
        return events + self._take_events()

    def end(self, *, packets: int = 0, lost: int = 0) -> list[Event]:
        if self.phase is Phase.ENDED:
            return []
        events = self._analyse(self._ticks.flush(), last=True)
        if self.listening:
            try:
                self._judge.finish()
            except Exception as error:
                self._fail(error)
        self.phase = Phase.ENDED
        unheard_share = self._unheard_s / max(self._heard_s + self._unheard_s, 1e-9)
        outcome = self._judge.outcome(self._audio_s, unheard_share > 1 - HEARD_SHARE, self._stopped)
        seconds = {
            "audio_s": self._audio_s,
            "speech_s": self._judge.speech_s / (1 - unheard_share) if self._heard_s else 0.0,
            "unheard_s": self._unheard_s,
            "prompt_s": self._prompt_s,
        }
        counts = {key: round(value, 2) for key, value in seconds.items()} | {"packets": packets, "lost": lost}
        self._emit(LegEnd, {**outcome, **counts, "stopped": self._stopped})
        return events + self._take_events()

    def _analyse(self, blocks: Iterable[Audio], last: bool = False) -> list[Event]:
        """After the `last` blocks before a gap, the speech that is still held back is judged too."""
        for block in blocks:
            self._audio_s += block.seconds
            self._codec = block.channel.codec
            if self.listening:
                self._heard_s += block.seconds
                self._hear(block)
            else:
                self._unheard_s += block.seconds
        if last and self._finder:
            self._hear(None)
            self._finder = None
        return self._take_events()

    def _hear(self, block: Audio | None) -> None:
        try:
            finder = self._finder = self._finder or SpeechFinder(
                self._bundle, self._prompts, self._judge.levels
            )
            prompt_s = finder.prompt_s
            for piece in finder.feed(block, self._audio_s) if block else finder.flush(self._audio_s):
                self._judge.feed(piece)
            self._prompt_s += finder.prompt_s - prompt_s
        except Exception as error:
            self._fail(error)
        else:
            self.phase = Phase.MONITORING if self._judge.answer_due_s is None else Phase.OPENING
            self._ticks.seconds = self._block_s()

    def _block_s(self) -> float:
        due_s = self._judge.answer_due_s
        return BLOCK_S if due_s is None or due_s > BLOCK_S else TICK_S

    def _fail(self, error: Exception) -> None:
        log.error("the analysis of leg %s failed", self._info.leg, exc_info=error)
        self._stop("error", detail=f"the analysis failed: {error}")

    def _stop(self, reason: str, **fields: Any) -> None:
        if self.listening:
            self.phase, self._stopped, self._finder = Phase.STOPPED, reason, None
            if not self._judge.accused:
                self._judge.defer(reason, **fields)

    def _emit(self, kind: type[LegEvent], fields: dict[str, Any]) -> None:
        at = {"at_s": round(self._audio_s, 2)} if issubclass(kind, Answer | Impersonation) else {}
        fields = {**self._info.about, "codec": self._codec, **fields, **at}
        self._events.append(kind(**fields))

    def _take_events(self) -> list[Event]:
        events, self._events = self._events, []
        return events
