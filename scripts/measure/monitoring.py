"""Fits the first stage's threshold and the change detector, and writes them into calibration tables.

python -m scripts.measure.monitoring CLIPS --real-calls CALLS --out TABLES [--audio FOLDER]

Run it after `ringtrue calibrate`, on clips that no figure is reported on. The models hear each call once.
Every candidate setting is then tried on the recorded scores.
"""

import argparse
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from agent.cli import clips as options
from agent.decide.change import SUSPICIOUS
from agent.decide.identity import Speakers
from agent.decide.monitor import Monitor
from agent.decide.monitoring import Monitoring
from agent.decide.segments import Cascade, Segment, Segmenter
from agent.decide.speech import SpeechFinder
from agent.decide.tables import Tables, log_odds
from agent.decide.voiceprints import Gallery
from agent.detect.bundle import Bundle
from agent.leg import BLOCK_S
from agent.media.audio import Audio, Samples
from agent.media.levels import LevelSorter, Talker
from agent.media.ticks import Ticks
from agent.offline import composed, wholecalls
from agent.offline.channels import Route
from agent.offline.cliplist import Clip, read_clips
from agent.offline.composed import ComposedCall, Kind, compose
from agent.offline.parallel import on_every_core
from agent.offline.trials import Rig, Trial

ROUTES = [Route.parse(name) for name in ("pcmu", "amr-nb+pcma", "pcma", "amr-wb+pcmu")]
KEPT = 0.97
"""The share of the segments that would pass the spoof threshold which the first stage must pass on.
Once a voice is suspected, all of its segments are passed on."""
MARGINS = np.arange(-1.5, 4, 0.125).tolist()
BREVITIES = (3.0, 4.5)
FAMILIARITIES = (2.0, 3.5)
SAFETY = 0.25
"""Added to the lowest margin that meets the budget, since other callers will differ from these."""
DOUBTED = 0.1
"""The share of genuine calls that may end `deferred` for doubt."""
NOBODY = Speakers(Gallery({}, None), Gallery({}, None))

Trace = list[Segment]
"""A call's scored segments, each with its embedding in place of its speech, where that was needed."""


def segments(bundle: Bundle, audio: Audio) -> Iterator[Segment]:
    finder, segmenter, at_s = SpeechFinder(bundle, None, LevelSorter()), Segmenter(bundle.rate), 0.0
    for block in Ticks(BLOCK_S).feed(audio):
        for piece in finder.feed(block, at_s := at_s + BLOCK_S):
            if piece.talker is not Talker.FAINT:
                yield from segmenter.feed(piece)
    yield from segmenter.flush()


def both_stages(rig: Rig, tables: Tables, trial: Trial) -> list[tuple[float, float]]:
    """For a clip's first two segments: the first stage's unfitted estimate, and the full log-odds."""
    cascade = Cascade(rig.loaded(), replace(tables, monitoring=Monitoring(screen_threshold=1e9)))
    pairs = []
    for segment in itertools.islice(segments(rig.loaded(), trial.audio()), 2):
        cascade.screen(segment)
        estimate = segment.evidence.log_odds
        cascade.score(segment)
        pairs.append((estimate, segment.evidence.log_odds))
    return pairs


def fit_screen(rig: Rig, tables: Tables, clips: Sequence[Clip]) -> Monitoring:
    trials = [Trial((clip,), route) for clip, route in zip(clips, itertools.cycle(ROUTES))]
    scored = on_every_core(partial(both_stages, rig, tables), trials)
    first, full, spoof = np.array(
        [(*pair, clip.spoof) for clip, pairs in zip(clips, scored, strict=True) for pair in pairs]
    ).T
    slope, offset = np.polyfit(first, full, 1).round(3).tolist()
    estimates = slope * first + offset
    needed = estimates[full >= log_odds(tables.spoof_threshold)]
    threshold = min(round(float(np.quantile(needed, 1 - KEPT)), 2), SUSPICIOUS)
    print(f"The first stage passes on {np.mean(estimates[spoof == 0] >= threshold):.1%} of genuine segments.")
    return replace(tables.monitoring, screen_slope=slope, screen_offset=offset, screen_threshold=threshold)


class Recorder:
    """A bundle that remembers the embeddings that it was asked for."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self.embeddings: dict[int, Samples] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._bundle, name)

    def embed(self, speech: Samples) -> Samples:
        return self.embeddings.setdefault(id(speech), self._bundle.embed(speech))


class Replayer:
    """A bundle for traces."""

    def embed(self, speech: Samples) -> Samples:
        return speech


def trace(rig: Rig, tables: Tables, call: ComposedCall | Trial) -> Trace:
    recorder = Recorder(rig.loaded())
    monitor = Monitor(cast(Bundle, recorder), tables, NOBODY)
    heard = list(segments(rig.loaded(), call.audio() if isinstance(call, Trial) else call.audio()[0][0]))
    for index, segment in enumerate(heard):
        monitor.add(segment, thorough=index == 0)
    return [replace(s, speech=recorder.embeddings.get(id(s.speech), np.zeros(0, np.float32))) for s in heard]


@dataclass(frozen=True)
class Replay:
    peak: float
    doubted: bool


def replay(tables: Tables, fitted: Monitoring, heard: Trace) -> Replay:
    monitor, peak = Monitor(cast(Bundle, Replayer()), replace(tables, monitoring=fitted), NOBODY), -math.inf
    for index, segment in enumerate(heard):
        if voice := monitor.add(segment, thorough=index == 0):
            peak = max(peak, voice.change.peak)
    return Replay(peak, monitor.doubted)


def fit_change(tables: Tables, genuine: list[Trace], fake: list[Trace], budget: float) -> Monitoring:
    """Of the settings that keep to the budget, the one that catches most."""
    threshold = log_odds(tables.spoof_threshold)

    def accused(fitted: Monitoring, traces: list[Trace]) -> list[Trace]:
        return [heard for heard in traces if replay(tables, fitted, heard).peak >= threshold]

    hours = sum(segment.seconds for heard in genuine for segment in heard) / 3600
    allowed, candidates = int(budget * hours), []
    print(
        f"{len(genuine)} genuine calls hold {hours:.1f} hours of speech, which allows {allowed} false alarms."
    )
    for brevity, familiarity in itertools.product(BREVITIES, FAMILIARITIES):
        wronged = genuine
        for margin in MARGINS:
            fitted = replace(tables.monitoring, margin=margin, brevity=brevity, familiarity=familiarity)
            if len(wronged := accused(fitted, wronged)) <= allowed:
                break
        fitted = replace(fitted, margin=margin + SAFETY)
        candidates.append((len(accused(fitted, fake)), familiarity, brevity, fitted))
        print(f"  margin {fitted.margin:5.2f}, brevity {brevity}, familiarity {familiarity}: ", end="")
        print(f"{candidates[-1][0]} of {len(fake)} fakes caught")
    fitted, doubted = max(candidates)[-1], genuine
    for doubt in np.arange(0, threshold, 0.25).tolist():
        fitted = replace(fitted, doubt=doubt)
        doubted = [heard for heard in doubted if replay(tables, fitted, heard).doubted]
        if len(doubted) <= DOUBTED * len(genuine):
            break
    missed = sum(not replay(tables, fitted, heard).doubted for heard in fake)
    print(f"Doubt falls on {len(doubted)} genuine calls, and misses {missed} fakes.")
    return fitted


def record(
    rig: Rig, tables: Tables, clips: list[Clip], args: argparse.Namespace
) -> tuple[list[Trace], list[Trace]]:
    """Traces of genuine calls, and of calls with a fake in them."""
    people = composed.people(clips)[: args.people]
    genuine: list[ComposedCall | Trial] = [
        ComposedCall(
            kind, person, people[seed - 1], ROUTES[(seed + shift) % len(ROUTES)], seed, args.call_seconds
        )
        for shift, kind in enumerate((Kind.LONG, Kind.HANDOVER))
        for seed, person in enumerate(people)
    ]
    if args.real_calls:
        genuine += [
            Trial((clip,), None) for clip in read_clips(args.real_calls, args.audio) if not clip.spoof
        ]
    fakes, _ = wholecalls.caught_alone(wholecalls.player(rig, tables), clips, ROUTES[0], args.fakes)
    fake = [call for kind in (Kind.LATE_20, Kind.MIX) for call in compose(kind, people, fakes, ROUTES[0])]
    traces = on_every_core(partial(trace, rig, tables), [*genuine, *fake])
    return traces[: len(genuine)], traces[len(genuine) :]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    options.configure(parser, "", "G.711, half of it after AMR")
    parser.set_defaults(config=None)
    add = parser.add_argument
    add("--tables", type=Path, help="the tables to start from")
    add("--out", type=Path, required=True, help="the tables to write, which may be the same file")
    add("--real-calls", type=Path, metavar="LIST", help="whole genuine calls, taken as recorded")
    add("--screen-clips", type=int, default=500, metavar="N")
    add("--people", type=int, default=100, metavar="N", help="at most")
    add("--call-seconds", type=float, default=120, metavar="S", help="of each person's long call")
    add("--fakes", type=int, default=50, metavar="N")
    add(
        "--per-hour",
        type=float,
        default=0.6,
        metavar="N",
        help="false alarms for each hour of these calls' speech",
    )
    args = parser.parse_args()
    clips, rig = options.clips(args), options.rig(args)
    tables = Tables.load(args.tables or rig.models.tables, rig.bundle().scoring_checksums)
    sample = [clips[index] for index in np.random.default_rng(0).permutation(len(clips))[: args.screen_clips]]
    tables = replace(tables, monitoring=Monitoring())
    tables = replace(tables, monitoring=fit_screen(rig, tables, sample))
    tables = replace(tables, monitoring=fit_change(tables, *record(rig, tables, clips, args), args.per_hour))
    print(asdict(tables.monitoring))
    tables.save(args.out)


if __name__ == "__main__":
    main()
