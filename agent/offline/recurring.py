"""Finds audio that raises alerts in many recordings, such as the site's own greeting."""

import copy
import math
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from agent.decide import prompts
from agent.decide.prompts import Prompts
from agent.engine import Engine
from agent.errors import InputError
from agent.ingest.recordings.survey import survey
from agent.media.audio import Samples
from agent.media.patches import HOP_S
from agent.offline.enrollment import one_channel
from agent.offline.scan import scan
from agent.offline.summary import LegSummary

FEWEST_FILES = 3
SHORTEST_S = 1.5
MARGIN_S = 5.0
"""A stretch's edges are rough, so this much on each side is compared too."""
LONGEST_S = 60.0
PAUSE_S = 2.0
"""Matches this close together are parts of one sound."""
SAMPLE = 200
"""Sounds are looked for in so many alerts, and then counted in all."""
MOST_TRIES = 30
FOLDS = 4

Span = tuple[float, float]


@dataclass(eq=False)
class Excerpt:
    """The fingerprint of part of one channel of a recording."""

    path: str
    channel: int | None
    start_s: float
    powers: Samples

    @property
    def end_s(self) -> float:
        return self.start_s + len(self.powers) * HOP_S

    def cut(self, start_s: float, end_s: float) -> "Excerpt":
        """The times count from its own start."""
        part = self.powers[_frames((start_s, end_s))].copy()
        return Excerpt(self.path, self.channel, self.start_s + start_s, part)


@dataclass
class Recurrence:
    example: Excerpt
    heard_in: set[str] = field(default_factory=set)
    """The files in which it is part of an alert."""
    explains: set[str] = field(default_factory=set)
    """The legs that raise no alert once the recurring sounds are left out."""


def recurrences(alerts: Sequence[LegSummary], engine: Engine) -> list[Recurrence]:
    """The commonest first. A possible impersonation is never explained away."""
    legs = [leg for leg in alerts if leg.last.source == "file" and not leg.impersonation]
    if len({leg.last.call_id for leg in legs}) < FEWEST_FILES:
        return []
    sample = random.Random(0).sample(legs, min(len(legs), SAMPLE))
    found = [Recurrence(sound) for sound in _sounds([each for leg in sample for each in _excerpts(leg)])]
    indexes = [_index([each.example]) for each in found]
    holders: dict[str, tuple[LegSummary, Recurrence]] = {}
    for leg in legs if found else ():
        excerpts = list(_excerpts(leg))
        for recurrence, index in zip(found, indexes, strict=True):
            if any(_match(index, excerpt) for excerpt in excerpts):
                recurrence.heard_in.add(leg.last.call_id)
                holders.setdefault(leg.last.leg, (leg, recurrence))
    for name in _cleared([leg for leg, _ in holders.values()], found, engine) & holders.keys():
        holders[name][1].explains.add(name)
    return sorted((each for each in found if each.explains), key=lambda each: -len(each.heard_in))


def _excerpts(leg: LegSummary) -> Iterator[Excerpt]:
    """One for each synthetic stretch. A file that can no longer be read has none, so its alert stands."""
    path, channel = leg.last.call_id, int(leg.last.channel) if leg.last.channel else None
    spans = [(max(each.start_s - MARGIN_S, 0), each.end_s + MARGIN_S) for each in leg.stretches]
    spans = [(start, min(end, start + LONGEST_S)) for start, end in _joined(spans, 0)]
    with suppress(InputError, OSError):
        seconds = islice(one_channel(Path(path), channel or 1), math.ceil(spans[-1][1]) if spans else 0)
        whole = Excerpt(path, channel, 0, prompts.fingerprint(seconds))
        yield from (whole.cut(*span) for span in spans)


def _sounds(excerpts: list[Excerpt]) -> Iterator[Excerpt]:
    """Each sound that is found is blanked where it occurs, so that it hides no other."""
    pool = _repeated(excerpts)
    for _ in range(MOST_TRIES):
        if len({excerpt.path for excerpt in pool}) < FEWEST_FILES:
            return
        candidate, *others = pool
        index = _index([candidate])
        peers = {each.path: each for each in others if each.path != candidate.path and _match(index, each)}
        shared = [span for peer in islice(peers.values(), 5) if (span := _match(_index([peer]), candidate))]
        if len(shared) + 1 < FEWEST_FILES:
            pool = others
            continue
        # The median, since one peer may be a copy of the whole call, and another may be cut short.
        sound = candidate.cut(*sorted(shared, key=_length)[(len(shared) - 1) // 2])
        yield sound
        index = _index([sound])
        for excerpt in pool:
            for span in index.spans(excerpt.powers):
                excerpt.powers[_frames(span)] = 0
        pool = _repeated(pool)


def _repeated(excerpts: list[Excerpt]) -> list[Excerpt]:
    """Those that share audio with some other. A few large indexes take the place of comparing each pair."""
    found = []
    for fold in range(min(FOLDS, len(excerpts)) if len(excerpts) > 1 else 0):
        index = _index([each for number, each in enumerate(excerpts) if number % FOLDS != fold])
        found += [each for each in excerpts[fold::FOLDS] if _match(index, each)]
    return found


def _cleared(legs: Sequence[LegSummary], found: Sequence[Recurrence], engine: Engine) -> set[str]:
    """Scans these legs' files again, as if the sounds had been registered as prompts."""
    if not legs:
        return set()
    store, without = engine.models.prompt_store, copy.copy(engine)
    without.prompts = _index([each.example for each in found], prompts.load(store) if store.exists() else {})
    results = scan(survey(leg.last.call_id for leg in legs).targets, without)
    judged = (LegSummary.of_fields(result.events) for result in results if result.events and not result.error)
    return {leg.last.leg for leg in judged if not leg.alert}


def _index(excerpts: Sequence[Excerpt], registered: Mapping[str, Samples] | None = None) -> Prompts:
    return Prompts({**(registered or {}), **{f"\0{n}": each.powers for n, each in enumerate(excerpts)}})


def _match(index: Prompts, excerpt: Excerpt) -> Span | None:
    """The longest part of the excerpt that the index holds, if it is long enough to count."""
    spans = index.spans(excerpt.powers)
    return max(_joined(spans, PAUSE_S), key=_length) if sum(map(_length, spans)) >= SHORTEST_S else None


def _joined(spans: Sequence[Span], gap_s: float) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        near = joined and start - joined[-1][1] <= gap_s
        joined.append((joined[-1][0], max(joined.pop()[1], end)) if near else (start, end))
    return joined


def _length(span: Span) -> float:
    return span[1] - span[0]


def _frames(span: Span) -> slice:
    return slice(round(span[0] / HOP_S), round(span[1] / HOP_S))
