"""Reproduces "How Fast, How Sure, and Where It Breaks", the paper behind the stopping rule.

python -m scripts.reproduce.streaming [--fit PROTOCOL --fit-audio DIR --test PROTOCOL --test-audio DIR]
"""

import argparse
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from agent.decide.tables import Table
from agent.detect.window import LAST_STEP, STEP_SECONDS
from agent.errors import InputError
from agent.media.audio import RATE
from agent.offline.channels import Route
from agent.offline.cliplist import Clip
from agent.offline.parallel import on_every_core
from agent.offline.sheets import Sheet
from scripts.reproduce import options
from scripts.reproduce.decisions import FLOOR_S, THETA, Outcome, Utterance, decide, eer, platt, ratio
from scripts.reproduce.options import figure, percent
from scripts.reproduce.scoring import CLEAN, Judge, heard

BITRATES_BPS = {
    "opus": (8000, 16000),
    "speex-wb": (9800, 12800),
    "evs": (9600, 13200),
    "amr-wb": (6600, 12650),
}
GRID = [
    Route.parse(f"{codec}:{setting}")
    for codec, (low, high) in BITRATES_BPS.items()
    for setting in (low, high, f"{high}/loss10", f"{high}/loss20")
]
SPEEX_10K, HARSH = Route.parse("speex-wb:9800"), Route.parse("speex-wb:12800/loss20")
"""The channels whose figures the paper quotes. 12,800 bit/s is Speex's quality 4."""
THETAS = (0.6, 0.7, 0.8, THETA, 0.95)
PREFIX_STEPS = (1, 3, 5, 7, LAST_STEP)
COVERAGE_HEADINGS = ("Coverage %", "Wrong commits", "Error %", "Whole, same coverage %", "Whole, forced %")


@dataclass(frozen=True)
class Run:
    """One channel's table, and its test clips."""

    table: Table
    test: Sequence[Utterance]

    @classmethod
    def of(cls, judge: Judge, route: Route, fit: Sequence[Clip], test: Sequence[Clip]) -> "Run":
        scored = on_every_core(partial(utterance, judge, route), [*fit, *test])
        return cls(platt(scored[: len(fit)]), scored[len(fit) :])

    def outcome(self, theta: float = THETA, floor_s: float = 0) -> Outcome:
        return decide(self.test, self.table, theta, floor_s)


def utterance(judge: Judge, route: Route, clip: Clip) -> Utterance:
    samples = heard(clip, route)
    return Utterance(clip.spoof, len(samples) / RATE, judge.scores(samples))


def playable(routes: Sequence[Route]) -> Iterator[Route]:
    """EVS needs a library that few have, so a codec that is missing is named and left out."""
    for route in dict.fromkeys(routes):
        try:
            route.require_codecs()
        except InputError as error:
            if route in (SPEEX_10K, HARSH):
                raise
            print(f"leaving out {route}: {error}", file=sys.stderr)
        else:
            yield route


def coverage_cells(outcome: Outcome) -> list[str]:
    errors = (outcome.error, outcome.whole_error, outcome.forced_wrong / outcome.calls)
    return [percent(outcome.coverage), f"{outcome.wrong} of {outcome.commits}", *map(percent, errors)]


def by_channel(runs: Mapping[Route, Run]) -> Sheet:
    rows = []
    for route, run in runs.items():
        outcome, floored = run.outcome(), run.outcome(floor_s=FLOOR_S)
        waits = (f"{total / outcome.calls:.2f}" for total in (outcome.waited_s, floored.waited_s))
        rows.append([str(route), percent(eer(run.test)), *waits, *coverage_cells(outcome)])
    headings = ["Channel", "EER %", "Wait, s", "With the floor", *COVERAGE_HEADINGS]
    return Sheet("By codec, bitrate and loss", headings, rows, "Waits are means over all calls.")


def by_coverage(runs: Mapping[Route, Run]) -> Sheet:
    groups = {
        str(HARSH): [runs[HARSH]],
        "every codec": [run for route, run in runs.items() if route != CLEAN],
    }
    rows = [
        [name, str(theta), *coverage_cells(Outcome.pooled(run.outcome(theta) for run in group))]
        for name, group in groups.items()
        for theta in THETAS
    ]
    return Sheet("Error against coverage", ["Channel", "Threshold", *COVERAGE_HEADINGS], rows)


def padding(runs: Mapping[Route, Run], repeated: Run) -> Iterator[Sheet]:
    """A published checkpoint in FP32 repeats a short waveform. Streaming models repeat frames, or nothing."""
    pooled = [run for route, run in runs.items() if route != CLEAN]
    groups = {
        f"FP32, {HARSH}": [repeated],
        f"INT8, {HARSH}": [runs[HARSH]],
        "INT8, every codec": pooled,
    }
    rows = []
    for name, group in groups.items():
        for floor_s in (0, FLOOR_S):
            outcome = Outcome.pooled(run.outcome(floor_s=floor_s) for run in group)
            rows.append([name, f"{floor_s:g}", *coverage_cells(outcome), percent(outcome.gain)])
    note = "The gain is the share of whole-utterance scoring's errors, at the same coverage, that is avoided."
    yield Sheet("The padding artefact", ["Model", "Floor, s", *COVERAGE_HEADINGS, "Gain %"], rows, note)
    rows = [
        [name, *(percent(float(np.mean([eer(run.test, step) for run in group]))) for step in PREFIX_STEPS)]
        for name, group in groups.items()
    ]
    yield Sheet("EER % by prefix", ["Model", *(f"{STEP_SECONDS[step]:.3g} s" for step in PREFIX_STEPS)], rows)


def lossiest(runs: Mapping[Route, Run]) -> list[Route]:
    most = max(route.hops[-1].loss_percent for route in runs)
    return [route for route in runs if route.hops[-1].loss_percent == most]


def matrix(runs: Mapping[Route, Run]) -> Sheet:
    def cell(fitted: Route, used: Route) -> str:
        outcome = decide(runs[used].test, runs[fitted].table)
        return f"{percent(outcome.error)} on {outcome.coverage * 100:.0f}"

    shown = [CLEAN, *lossiest(runs)]
    rows = [[str(fitted), *(cell(fitted, used) for used in shown)] for fitted in shown]
    title = "Tables fitted on one channel (rows) and used on another: error % on coverage %"
    return Sheet(title, ["Fitted on", *map(str, shown)], rows)


def beside_the_paper(runs: Mapping[Route, Run], repeated: Run, note: str) -> Sheet:
    outcomes, harsh = [run.outcome() for run in runs.values()], repeated.outcome()
    waits = [outcome.waited_s / outcome.calls for outcome in outcomes]
    own = Outcome.pooled(runs[route].outcome() for route in lossiest(runs))
    borrowed = Outcome.pooled(decide(runs[route].test, runs[CLEAN].table) for route in lossiest(runs))
    rows = [
        ["EER %, clean", percent(eer(runs[CLEAN].test)), "0.83"],
        [f"EER %, {SPEEX_10K}", percent(eer(runs[SPEEX_10K].test)), "29.45"],
        ["Wait for the whole utterance, s", f"{harsh.whole_s / harsh.calls:.2f}", "3.26"],
        ["Wait when streaming, s, by channel", f"{min(waits):.1f} to {max(waits):.1f}", "1.6 to 2.1"],
        [f"Coverage %, {HARSH}", percent(harsh.coverage), "53"],
        ["  streaming's error %", percent(harsh.error), "2.9"],
        ["  the whole utterance's, at that coverage", percent(harsh.whole_error), "13"],
        ["  the whole utterance's, forced", percent(harsh.forced_wrong / harsh.calls), "24"],
        ["  selection gain %, no floor", percent(harsh.gain), "82"],
        [f"  selection gain %, {FLOOR_S} s floor", percent(repeated.outcome(floor_s=FLOOR_S).gain), "13"],
        [
            "Error with the clean table / with its own",
            figure(ratio(borrowed.error, own.error), ".1f"),
            "3 to 3.5",
        ],
    ]
    return Sheet("Beside the paper", ["Finding", "Ours", "The paper's"], rows, note)


def reproduce(args: argparse.Namespace) -> list[Sheet]:
    fit, test = options.clips(args)
    routes = list(
        playable([CLEAN, *(map(Route.parse, args.channel) if args.channel else GRID), SPEEX_10K, HARSH])
    )
    fast, as_published = options.judge(args, "int8"), options.judge(args, "fp32")
    runs = {route: Run.of(fast, route, fit, test) for route in routes}
    repeated = Run.of(as_published, HARSH, fit, test)
    note = f"{args.detector}. Fitted on {len(fit)} clips a channel. Tested on {options.described(test)}."
    summary = beside_the_paper(runs, repeated, note)
    return [summary, by_channel(runs), by_coverage(runs), *padding(runs, repeated), matrix(runs)]


def main(argv: Sequence[str] | None = None) -> None:
    parser = options.parser(__doc__)
    parser.add_argument(
        "--channel", action="append", metavar="ROUTE", help="in place of the grid; may be repeated"
    )
    options.show(reproduce, parser.parse_args(argv))


if __name__ == "__main__":
    main()
