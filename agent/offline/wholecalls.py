"""Measures how composed calls are judged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from agent.decide.prompts import Prompts, fingerprint
from agent.decide.tables import Tables
from agent.events.record import Fields
from agent.offline import composed, playback
from agent.offline.channels import Route
from agent.offline.cliplist import Clip
from agent.offline.composed import ComposedCall, Kind, Voice, compose
from agent.offline.parallel import on_every_core
from agent.offline.sheets import Sheet
from agent.offline.trials import Rig, in_blocks

NOTE = (
    "Every fake and greeting is one that is caught when it is alone. "
    "The delay is the median time from the fake's first word to the spoof commit."
)


@dataclass(frozen=True)
class Outcome:
    verdict: str
    delay_s: float | None
    speech_s: float
    analysed_s: float

    @classmethod
    def of(cls, events: Sequence[Fields], onset_s: float) -> "Outcome":
        accused = [e["at_s"] for e in events if e["event"] == "commit" and e["verdict"] == "spoof"]
        end = events[-1]
        return cls(
            end["verdict"], accused[0] - onset_s if accused else None, end["speech_s"], end["analysed_s"]
        )


@dataclass(frozen=True)
class Tally:
    calls: int
    spoof: int
    bonafide: int
    delay_s: float | None
    analysed: float
    """The share of the speech."""

    @classmethod
    def of(cls, kind: Kind, outcomes: Sequence[Outcome]) -> "Tally":
        verdicts = [outcome.verdict for outcome in outcomes]
        delays = [outcome.delay_s for outcome in outcomes if outcome.delay_s is not None]
        timed = delays and kind in (Kind.ALONE, *composed.FAKE_KINDS)
        analysed = sum(each.analysed_s for each in outcomes) / (sum(each.speech_s for each in outcomes) or 1)
        delay_s = round(float(np.median(delays)), 1) if timed else None
        return cls(
            len(outcomes), verdicts.count("spoof"), verdicts.count("bonafide"), delay_s, round(analysed, 4)
        )


Player = Callable[[Sequence[ComposedCall]], list[Outcome]]


def player(rig: Rig, tables: Tables) -> Player:
    return partial(on_every_core, partial(_play, rig, tables))


def _play(rig: Rig, tables: Tables, call: ComposedCall) -> Outcome:
    channels, onset_s = call.audio()
    prompts = Prompts({"greeting": fingerprint([call.greeting()])}) if call.kind is Kind.PROMPT else None
    [leg] = playback.play(
        in_blocks([channels]), call.kind.name, partial(rig.open, tables, prompts=prompts), 1
    )
    return Outcome.of(leg.events, onset_s)


def caught_alone(
    play: Player, clips: Sequence[Clip], route: Route, count: int
) -> tuple[list[Voice], list[Outcome]]:
    """So many such fakes if the list has them, and the outcomes of all that were tried."""
    untried, caught, outcomes = composed.fakes(clips), list[Voice](), list[Outcome]()
    while untried and len(caught) < count:
        batch, untried = untried[: 2 * (count - len(caught))], untried[2 * (count - len(caught)) :]
        outcomes += (latest := play(compose(Kind.ALONE, [()], batch, route)))
        caught += [fake for fake, outcome in zip(batch, latest, strict=True) if outcome.verdict == "spoof"]
    return caught[:count], outcomes


def measure(
    play: Player, clips: Sequence[Clip], route: Route, count: int, long_count: int
) -> dict[Kind, Tally]:
    """`count` calls of each kind, and `long_count` of those that last ten minutes."""
    people = composed.people(clips)
    fakes, alone = caught_alone(play, clips, route, count)
    next_people = [people[(index + 1) % len(people)] for index in range(max(count, long_count))]
    others = dict.fromkeys((*composed.FAKE_KINDS, *composed.GREETING_KINDS), fakes) | {
        Kind.LATE_600: fakes[:long_count],
        Kind.HANDOVER: next_people[:count],
        Kind.LONG: next_people[:long_count],
    }
    outcomes = {Kind.ALONE: alone} | {
        kind: play(compose(kind, people, own, route)) for kind, own in others.items()
    }
    return {kind: Tally.of(kind, own) for kind, own in outcomes.items() if own}


def sheet(title: str, tallies: dict[Kind, Tally]) -> Sheet:
    rows = [
        [
            kind.value,
            *map(str, (tally.calls, tally.spoof, tally.bonafide, tally.calls - tally.spoof - tally.bonafide)),
            "-" if tally.delay_s is None else f"{tally.delay_s:.1f}",
            f"{tally.analysed * 100:.1f}",
        ]
        for kind, tally in tallies.items()
    ]
    headings = ["Call", "Calls", "Spoof", "Bonafide", "Deferred", "Delay, s", "Speech analysed %"]
    return Sheet(title, headings, rows, NOTE)
