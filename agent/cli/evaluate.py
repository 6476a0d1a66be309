"""`ringtrue evaluate`"""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from agent import stored
from agent.cli import clips as options
from agent.decide.tables import Tables
from agent.errors import InputError
from agent.offline import evaluate, report, sheets
from agent.offline.trials import Trial

FORMAT = 1
LONGEST_CALL_S = 3600


def configure(parser: argparse.ArgumentParser) -> None:
    options.configure(parser, "", "pcmu")
    add = parser.add_argument
    add("--tables", type=Path, metavar="FILE", help="other calibration tables")
    add("--call-seconds", type=float, metavar="S", help="join each speaker's clips into one call this long")
    add("--json", type=Path, metavar="FILE", help="write the figures here")
    add("--html", type=Path, metavar="FILE", help="write a report with plots here")


def main(args: argparse.Namespace) -> int:
    if args.json:
        stored.check_writable(args.json, ".json")
        _check_replaceable(args.json)
    if args.html:
        stored.check_writable(args.html, ".html", ".htm")
    if args.call_seconds is not None and not 1 <= args.call_seconds <= LONGEST_CALL_S:
        raise InputError(f"--call-seconds must be from 1 to {LONGEST_CALL_S}")
    clips, rig, routes = options.clips(args), options.rig(args), options.routes(args.channel or ["pcmu"])
    tables = Tables.load(args.tables or rig.models.tables, rig.bundle().scoring_checksums)
    reports, calls = {}, {}
    for route in routes:
        trials = [Trial((clip,), route) for clip in clips]
        if args.call_seconds and not (trials := list(evaluate.joined(clips, route, args.call_seconds))):
            raise InputError("--call-seconds needs a `speaker` column, to know which clips to join")
        name, results = str(route or options.AS_RECORDED), rig.play(trials, tables)
        calls[name] = evaluate.calls_of(results, tables)
        reports[name] = evaluate.ChannelReport.of(results, tables, rig.policy.iss_alpha or tables.iss_alpha)
    summary, *details = report.sheets(reports)
    print("\n\n".join(sheet.text() for sheet in (summary, *details)))
    if args.json:
        channels = {name: asdict(each) for name, each in reports.items()}
        fields = {"format": FORMAT, "clips": str(args.clips), "models": tables.models, "channels": channels}
        args.json.write_text(json.dumps(fields, indent=1) + "\n")
    if args.html:
        page = sheets.page("Ringtrue evaluation", [summary, *report.charts(calls), *details])
        args.html.write_text(page, encoding="utf-8")
    return 0


def _check_replaceable(path: Path) -> None:
    """Tables, voiceprints and manifests are JSON too, so only an earlier evaluation is written over."""
    if not (path.is_file() and path.stat().st_size):
        return
    try:
        with stored.reading(path, "evaluation", FORMAT) as fields:
            if fields.keys() >= {"clips", "channels"}:
                return
    except InputError:
        pass
    raise InputError(f"{path} will not be replaced, since it is not an earlier evaluation")
