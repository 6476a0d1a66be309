"""`ringtrue calibrate`"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from agent import stored
from agent.cli import clips as options
from agent.decide.tables import Tables, probability
from agent.errors import InputError
from agent.ingest.recordings.folders import recordings_in
from agent.offline import calibrate, plan, refit, site, tuning
from agent.offline.trials import Rig, Trial

SITE_FALSE_ALARMS = 0.01
LIST_FALSE_ALARMS = 0.004
"""Well under the budget of 1%, because a list's clips are shorter and less varied than calls."""


def configure(parser: argparse.ArgumentParser) -> None:
    options.configure(parser, "a folder of genuine calls, or ", "every codec and loss band")
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="FILE", help="the tables to write")
    add("--force", action="store_true", help="replace that file if it exists")
    add(
        "--fresh", action="store_true", help="fit a list from nothing, and not by adjusting the tables in use"
    )
    add("--keep-mixed", action="store_true", help="do not look for a second person in a list's clips")
    add(
        "--false-alarms",
        type=options.share,
        metavar="PERCENT",
        help="genuine legs that may get a spoof commit (default: 1%% for a folder, 0.4%% for a list)",
    )
    add(
        "--cleared",
        type=options.share,
        default="3%",
        metavar="PERCENT",
        help="fakes that may commit bonafide (3%%)",
    )
    add(
        "--per-table",
        type=int,
        default=80,
        metavar="N",
        help="clips simulated for each table but G.711's (80)",
    )


def main(args: argparse.Namespace) -> int:
    if args.out.exists() and not args.force:
        raise InputError(f"{args.out} exists, and may be in use: choose another name, or give --force")
    stored.check_writable(args.out)
    rig = options.rig(args)
    tables = from_genuine_calls(args, rig) if args.clips.is_dir() else from_labelled_clips(args, rig)
    tables.save(args.out)
    print(f'Wrote {args.out}. To use it, set tables = "{args.out.absolute()}" under [models].')
    return 0


def _in_use(rig: Rig) -> Tables:
    """What is fitted now is fitted on the present models, whatever these tables were carried over from."""
    tables = Tables.load(rig.models.tables, rig.bundle().scoring_checksums)
    return replace(tables, notes={key: note for key, note in tables.notes.items() if key != "carried_over"})


def from_genuine_calls(args: argparse.Namespace, rig: Rig) -> Tables:
    if args.channel or args.where or args.audio:
        raise InputError("--channel, --where and --audio are for a list of clips, not for a folder")
    rate = args.false_alarms or SITE_FALSE_ALARMS
    before = _in_use(rig)
    paths = recordings_in(args.clips)
    heard = site.hear(rig, before, paths, args.audio_channel)
    for file in heard:
        if file.error:
            print(f"ringtrue: left out {str(file.path)!r}: {file.error}", file=sys.stderr)
    if mixed := [file.path for file in heard if file.mixed]:
        print(
            f"{len(mixed)} mono recordings seem to hold two people, such as {str(mixed[0])!r}. Each "
            "counts as one leg, scored by its most suspicious voice. If the daemon will hear the two "
            "directions separately, stereo recordings would give a closer threshold."
        )
    legs = sorted(((peak, file.path) for file in heard for peak in file.peaks), reverse=True)
    needed, threshold = site.calls_needed(rate), site.threshold([peak for peak, _ in legs], rate)
    sure = len(legs) >= needed
    after = replace(before, spoof_threshold=threshold if sure else max(threshold, before.spoof_threshold))
    print(f"{len(legs)} legs in {len(paths)} recordings had enough speech.")
    print(f"To be {site.CONFIDENCE:.0%} sure of at most {rate * 100:g}% false alarms takes {needed}", end="")
    print("." if sure else ", so the threshold is not lowered, and meets the rate only on average.")
    for name, tables in (("Before", before), ("Now", after)):
        accused = sum(probability(peak) >= tables.spoof_threshold for peak, _ in legs)
        print(
            f"{name}: spoof at p_spoof {tables.spoof_threshold:.5f} accuses {accused} of these legs, "
            f"and catches about {site.caught(tables):.0%} of the calibration fakes."
        )
    print("These scored highest. Listen to them: a menu, voicemail or call screener is rightly synthetic.")
    for peak, path in legs[:5]:
        print(f"  {probability(peak):.5f}  {str(path)!r}")
    return replace(
        site.with_own_references(after, heard),
        notes={**before.notes, "site_legs": len(legs), "site_false_alarms": rate},
    )


def from_labelled_clips(args: argparse.Namespace, rig: Rig) -> Tables:
    clips, bundle, before = options.clips(args), rig.bundle(), None
    if not args.fresh:
        try:
            before = _in_use(rig)
        except InputError as error:
            print(f"Fitting from nothing, since there are no tables to adjust: {error}")
    if args.channel:
        trials = [Trial((clip,), route) for route in options.routes(args.channel) for clip in clips]
    else:
        trials = list(plan.simulated(clips, args.per_table))
    results = rig.play(trials, count_voices=not args.keep_mixed)
    if mixed := {result.trial.clip.path for result in results if result.two_voices}:
        results = [result for result in results if result.trial.clip.path not in mixed]
        for path in sorted(mixed):
            print(f"ringtrue: left out {str(path)!r}: it seems to hold two people", file=sys.stderr)
    rate = args.false_alarms or LIST_FALSE_ALARMS
    if before:
        tables = refit.refit(before, results, rate, args.cleared)
        if not tables.notes["adjusted"]:
            print(
                "The weights and offsets are kept, since changing them predicted held-out speakers no better."
            )
    else:
        tables = calibrate.fit(results, bundle.scoring_checksums, rate, args.cleared, bundle.meters)
    tables = tuning.tune(tables, [result.answered(tables, rig.policy) for result in results])
    print(f"Fitted {len(tables.tables)} tables on {tables.notes['calls']} calls.")
    print("Weights:", ", ".join(f"{name} {weight:.3f}" for name, weight in tables.weights.items()))
    print(
        f"Commits: spoof from p_spoof {tables.spoof_threshold}, bonafide up to {tables.bonafide_threshold}."
    )
    print(f"ISS: alpha {tables.iss_alpha}, flagged above {tables.iss_threshold}.")
    print(f"Unknown channels get the table {tables.harshest.name}.")
    return tables
