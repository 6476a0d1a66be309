"""Hands the channels of a recording to legs, as a source would."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from agent.errors import InputError
from agent.events.record import Fields, fields_of
from agent.ingest.duplex import Duplex
from agent.ingest.source import IgnoredLeg, LegSink, OpenLeg
from agent.leg import Leg, LegInfo
from agent.media.audio import Audio

Blocks = Iterable[list[Audio]]
"""Each block holds the next audio of every channel."""


def feed_channels(
    blocks: Blocks, name: str, open_sink: Callable[[LegInfo], LegSink], only: int | None = None
) -> Iterator[float]:
    """Yields the seconds of each block once it is fed. Two channels are taken for the directions of a call.

    `only` chooses one channel, counted from 1. A recording that turns out to be damaged stops its legs.
    """

    def chosen(info: LegInfo) -> LegSink:
        return open_sink(info) if only is None or info.leg == f"{name}#{only}" else IgnoredLeg()

    duplex = Duplex(chosen)
    legs: list[OpenLeg] = []
    try:
        for block in blocks:
            if only is not None and not 1 <= only <= len(block):
                raise InputError(f"there is no channel {only}: it has {len(block)}")
            for number in range(len(legs) + 1, len(block) + 1):
                details = {"source": "file"} | ({"channel": str(number)} if len(block) > 1 else {})
                pair = name if len(block) == 2 else None
                legs.append(
                    duplex.open(LegInfo(f"{name}#{number}", name, block[0].channel.codec, details, pair))
                )
            for leg, audio in zip(legs, block, strict=True):
                leg.feed(audio)
            yield block[0].seconds
    except InputError as error:
        for leg in legs:
            leg.abandon("codec", detail=str(error))
        raise
    finally:
        for leg in legs:
            leg.end()


class PlayedLeg:
    """A leg that is analysed on the caller's thread, and keeps its events."""

    def __init__(self, leg: Leg) -> None:
        self.leg = leg
        self.events: list[Fields] = []

    @property
    def listening(self) -> bool:
        return self.leg.listening

    def feed(self, audio: Audio) -> None:
        self.events += map(fields_of, self.leg.feed(audio))

    def skip(self, seconds: float) -> None:
        self.events += map(fields_of, self.leg.skip(seconds))

    def abandon(self, reason: str, **fields: Any) -> None:
        self.events += map(fields_of, self.leg.abandon(reason, **fields))

    def end(self, *, packets: int = 0, lost: int = 0) -> None:
        self.events += map(fields_of, self.leg.end(packets=packets, lost=lost))


def play(
    blocks: Blocks, name: str, open_leg: Callable[[LegInfo], Leg], only: int | None = None
) -> list[PlayedLeg]:
    """A whole recording's legs. A model's failure is raised, since figures must not rest on it."""
    legs: list[PlayedLeg] = []

    def open_sink(info: LegInfo) -> PlayedLeg:
        legs.append(PlayedLeg(open_leg(info)))
        return legs[-1]

    for _ in feed_channels(blocks, name, open_sink, only):
        pass
    if failure := next(filter(None, (failure_of(leg.events) for leg in legs)), None):
        raise InputError(failure)
    return legs


def failure_of(events: list[Fields]) -> str | None:
    """What stopped a leg's analysis, if it was an error."""
    if events[-1].get("stopped") != "error":
        return None
    return next((event["detail"] for event in events if "detail" in event), "the analysis failed")
