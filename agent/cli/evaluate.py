"""`ringtrue evaluate`"""

import argparse
import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from agent import stored
from agent.cli import clips as options
from agent.decide.tables import Tables
from agent.errors import InputError
from agent.offline import evaluate, report, wholecalls
from agent.offline.channels import Route
from agent.offline.cliplist import Clip
from agent.offline.document import document, table
from agent.offline.sheets import Sheet
from agent.offline.trials import Rig, Trial

FORMAT = 1
LONGEST_CALL_S = 3600
MOST_CALLS = 10_000


class Report(NamedTuple):
    figures: dict[str, Any]
    """By channel."""
    printed: list[Sheet]
    page: Iterable[str]
    """Its parts, as HTML."""


def configure(parser: argparse.ArgumentParser) -> None:
    options.configure(parser, "", "pcmu")
    add = parser.add_argument
    add("--tables", type=Path, metavar="FILE", help="other calibration tables")
    add("--call-seconds", type=float, metavar="S", help="join each speaker's clips into one call this long")
    add(
        "--whole-calls",
        type=int,
        metavar="N",
        help="build N calls of each kind: late clone, mono mix, echo, prompt",
    )
    add(
        "--long-calls",
        type=int,
        metavar="N",
        help="and N of each ten-minute kind (default: a quarter as many)",
    )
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
    figures, printed, page = (_clips if args.whole_calls is None else _whole_calls)(
        args, clips, rig, routes, tables
    )
    print("\n\n".join(sheet.text() for sheet in printed))
    if args.json:
        fields = {"format": FORMAT, "clips": str(args.clips), "models": tables.models, "channels": figures}
        args.json.write_text(json.dumps(fields, indent=1) + "\n")
    if args.html:
        about = report.about(args.clips, tables, rig.policy)
        args.html.write_text("".join(document("Ringtrue evaluation", [*page, table(about)])), "utf-8")
    return 0


def _clips(
    args: argparse.Namespace, clips: list[Clip], rig: Rig, routes: list[Route | None], tables: Tables
) -> Report:
    reports, calls, rows, wrong = {}, {}, {}, []
    for route in routes:
        trials = [Trial((clip,), route) for clip in clips]
        if args.call_seconds and not (trials := list(evaluate.joined(clips, route, args.call_seconds))):
            raise InputError("--call-seconds needs a `speaker` column, to know which clips to join")
        name, results = str(route or options.AS_RECORDED), rig.play(trials, tables)
        calls[name] = evaluate.calls_of(results, tables)
        rows[name] = list(evaluate.rows(results, calls[name])) if args.json else []
        wrong.append(report.wrong_calls(name, results))
        reports[name] = evaluate.ChannelReport.of(results, tables, rig.policy.iss_alpha or tables.iss_alpha)
    summary, *details = report.sheets(reports)
    figures = {name: asdict(each) | {"calls": rows[name]} for name, each in reports.items()}
    charts = "".join(chart.html() for chart in report.charts(calls))
    page = [table(summary), f'<div class="columns">{charts}</div>', *map(table, details + wrong)]
    return Report(figures, [summary, *details], page)


def _whole_calls(
    args: argparse.Namespace, clips: list[Clip], rig: Rig, routes: list[Route | None], tables: Tables
) -> Report:
    long_calls = args.whole_calls // 4 if args.long_calls is None else args.long_calls
    if not (0 < args.whole_calls <= MOST_CALLS and 0 <= long_calls <= MOST_CALLS):
        raise InputError(f"--whole-calls must be from 1 to {MOST_CALLS}, and --long-calls from 0")
    if args.call_seconds or None in routes:
        raise InputError(
            f"--whole-calls cannot be used with --call-seconds or --channel {options.AS_RECORDED}"
        )
    play = wholecalls.player(rig, tables)
    found = {str(r): wholecalls.measure(play, clips, r, args.whole_calls, long_calls) for r in routes if r}
    figures = {
        name: {"whole_calls": {kind.name.lower(): asdict(tally) for kind, tally in tallies.items()}}
        for name, tallies in found.items()
    }
    printed = [wholecalls.sheet(f"Whole calls over {name}", tallies) for name, tallies in found.items()]
    return Report(figures, printed, map(table, printed))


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
