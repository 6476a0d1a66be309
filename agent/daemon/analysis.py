"""One leg's turn on a worker: the steps that piled up, applied to its `Leg`."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from agent.engine import Engine
from agent.leg import Event, Leg, LegInfo
from agent.media.audio import Audio

log = logging.getLogger(__name__)


class Skip(NamedTuple):
    seconds: float


class Abandon(NamedTuple):
    reason: str
    fields: dict[str, Any]


class NoMedia:
    """No audio has come yet. Some still may."""


class End(NamedTuple):
    packets: int
    lost: int


Step = Audio | Skip | Abandon | NoMedia | End


class Analysis:
    """Whatever goes wrong in the models, the leg still gets its `defer` and its `leg_end`."""

    def __init__(self, engine: Engine, info: LegInfo) -> None:
        self._engine = engine
        self._info = info
        self._opened: Leg | None = None
        self._gave_up_waiting = False

    @property
    def urgent(self) -> bool:
        return self._leg.urgent

    @property
    def resting_s(self) -> float:
        return 0.0 if self._gave_up_waiting else self._leg.resting_s

    def run(self, steps: Iterable[Step], *, spare: bool, late: bool) -> Iterator[Event]:
        """`late` means that there is no time for this audio."""
        for step in steps:
            try:
                yield from self._apply(step, spare, late)
            except Exception:
                log.exception("the analysis of leg %s failed", self._info.leg)
                yield from self._leg.abandon("error")
                if isinstance(step, End):
                    yield from self._leg.end(packets=step.packets, lost=step.lost)

    @property
    def _leg(self) -> Leg:
        """Opened on first use, which is on a worker's time and not a source's."""
        if self._opened is None:
            self._opened = self._engine.open(self._info)
        return self._opened

    def _apply(self, step: Step, spare: bool, late: bool) -> list[Event]:
        if self._gave_up_waiting and not isinstance(step, End):
            self._gave_up_waiting, self._opened = False, None  # It came after all, as after a long hold.
        match step:
            case Audio() if late:
                self._leg.skip(step.seconds)
                return self._leg.abandon("overload") if self._leg.urgent else []
            case Audio():
                return self._leg.feed(step, spare=spare)
            case Skip(seconds):
                self._leg.skip(seconds)
                return []
            case Abandon(reason, fields):
                return self._leg.abandon(reason, **fields)
            case NoMedia():
                self._gave_up_waiting = True
                return self._leg.abandon("no_media")
            case End(packets, lost):
                return self._leg.end(packets=packets, lost=lost)
