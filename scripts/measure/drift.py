"""Measures how soon drift is noticed when a harsh channel hides behind G.711, and that it is not otherwise.

python -m scripts.measure.drift CLIPS [--channel amr-nb:4750/loss20+pcmu]
"""

import argparse
from collections.abc import Sequence
from operator import itemgetter

import numpy as np

from agent.cli import clips as options
from agent.decide.drift import DriftMonitor
from agent.decide.tables import Tables
from agent.offline.channels import Route
from agent.offline.sheets import Sheet
from agent.offline.trials import Result, Trial

HARSH = "amr-nb:4750/loss20+pcmu"
WATCHED = itemgetter("table", "scores", "iss")
RUNS = 20
STEADY_LEGS = 2000
CHANGED_LEGS = 200


def first_alarm(monitor: DriftMonitor, results: Sequence[Result], legs: int, seed: int) -> int | None:
    drawn = np.random.default_rng(seed).integers(len(results), size=legs).tolist()
    return next(
        (count for count, index in enumerate(drawn, 1) if monitor.observe(*WATCHED(results[index].answer))),
        None,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    options.configure(parser, "", HARSH)
    parser.set_defaults(config=None)
    args = parser.parse_args()
    clips, rig = options.clips(args), options.rig(args)
    tables = Tables.load(rig.models.tables, rig.bundle().scoring_checksums)
    routes = [Route.parse("pcmu"), *options.routes(args.channel or [HARSH])]
    played = [
        [result.answered(tables, rig.policy) for result in rig.play([Trial((c,), route) for c in clips])]
        for route in routes
    ]
    rows = []
    for route, harsh in zip(routes[1:], played[1:], strict=True):
        for mix, fakes in (("all clips", True), ("genuine only", False)):
            before, after = (
                [r for r in results if fakes or not r.trial.clip.spoof] for results in (played[0], harsh)
            )
            false, waits = 0, list[int]()
            for run in range(RUNS):
                monitor = DriftMonitor(tables)
                false += first_alarm(monitor, before, STEADY_LEGS, run) is not None
                waits += filter(None, [first_alarm(monitor, after, CHANGED_LEGS, run)])
            rows.append(
                [str(route), mix, str(false), str(len(waits)), f"{np.median(waits):.0f}" if waits else "-"]
            )
    headings = [
        "Change to",
        "Traffic",
        f"Alarms in {STEADY_LEGS} steady legs",
        f"Noticed within {CHANGED_LEGS}",
        "Median legs",
    ]
    print(Sheet(f"{RUNS} runs each, resampled from {len(clips)} clips", headings, rows).text())


if __name__ == "__main__":
    main()
