"""`ringtrue scan`: judge recordings and captures."""

import argparse
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from agent.cli.config import add_config
from agent.detect.heap import release_memory, share_heap
from agent.diagnostics import printable
from agent.engine import Engine
from agent.events.record import Fields, render
from agent.ingest.recordings.survey import survey
from agent.offline.scan import ScanResult, scan
from agent.offline.scanreport import ScanReport
from agent.offline.sheets import aligned
from agent.offline.wording import clock
from agent.settings import load_config

PROGRESS_AFTER_S = 2
LEGS_PER_RELEASE = 20
MOST_SPANS = 2
REASONS = {
    "undecided": "the evidence is not clear",
    "hangup": "it ended before the evidence was clear",
    "no_speech": "no speech",
    "no_media": "no audio was captured",
    "iss": "a close call, held back by defer_flagged",
    "doubt": "some speech may be synthetic",
}


class Row(NamedTuple):
    """Names come last, so that a long one pushes nothing out of sight."""

    verdict: str
    p_spoof: str
    audio: str
    codec: str
    why: str
    leg: str


HEADINGS = Row("VERDICT", "P(SPOOF)", "AUDIO", "CODEC", "WHY", "LEG")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="a recording, a capture, or a folder of them"
    )
    parser.add_argument("--json", action="store_true", help="print one event a line instead of a table")
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write a report with timelines here")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="also write a spreadsheet here")
    parser.add_argument(
        "--audio-channel", type=int, metavar="N", help="judge only this channel: 1 for left, 2 for right"
    )
    add_config(parser)


def main(args: argparse.Namespace) -> int:
    report = ScanReport(args.html, args.csv, args.config) if args.html or args.csv else None
    share_heap()
    config = load_config(args.config)
    engine = Engine(config.models, config.decision)
    found, failed = survey(args.paths), False
    rows: list[Row] = []
    size = sum(target.size for target in found.targets)
    with (
        tqdm(total=size, unit="B", unit_scale=True, delay=PROGRESS_AFTER_S, leave=False, disable=None) as bar,
        closing(scan(found.targets, engine, bar.update, args.audio_channel)) as results,
    ):
        try:
            for count, result in enumerate(results, 1):
                if count % LEGS_PER_RELEASE == 0:
                    release_memory()
                with bar.get_lock():  # type: ignore[no-untyped-call, unused-ignore]
                    bar.clear()  # Not bar.write, which would draw it before its delay is over.
                    if args.json:
                        sys.stdout.writelines(render(event) + "\n" for event in result.events)
                    elif result.events:
                        rows.append(_row(result))
                    if result.error or not result.events:
                        _complain(f"{result.path}: {result.error or 'no calls found'}")
                failed |= bool(result.error)
                if report:
                    report.add(result)
        finally:  # What was judged before an interrupt is still shown.
            bar.close()
            _print_table(rows)
    if found.passed_over:
        _complain(f"files passed over as not recordings or captures: {found.passed_over}")
    for remark in report.write(engine) if report else ():
        _complain(remark)
    return int(failed)


def _row(result: ScanResult) -> Row:
    latest = {event["event"]: event for event in result.events}
    end = latest["leg_end"]
    p_spoof = "-" if end["p_spoof"] is None else f"{end['p_spoof']:.3f}"
    posing = (
        f", may be posing as {latest['impersonation']['sounds_like']}" if "impersonation" in latest else ""
    )
    why = _why(latest)
    return Row(
        end["verdict"], p_spoof, clock(end["audio_s"]), end["codec"], why, _leg(result.path, end) + posing
    )


def _why(latest: dict[str, Fields]) -> str:
    end = latest["leg_end"]
    spans = [f"{clock(each['start_s'])}-{clock(each['end_s'])}" for each in end["stretches"]]
    where = ", ".join(spans[:MOST_SPANS]) + (" and later" if len(spans) > MOST_SPANS else "")
    if end["verdict"] == "spoof":
        return f"synthetic at {where}" if where else "synthetic"
    if end["verdict"] == "bonafide":
        return f"{end['analysed_s']:.1f} s of speech"
    if end["reason"] == "doubt" and where:
        return f"may be synthetic at {where}"
    return str(latest.get("defer", {}).get("detail") or REASONS.get(end["reason"], end["reason"]))


def _leg(path: str, event: Fields) -> str:
    words = [path]
    if "channel" in event:
        words.append(f"channel {event['channel']}")
    if speaker := event.get("direction"):
        words.append(f"{speaker} {event[speaker]}")
    if event["call_id"] != path:
        words.append(f"call {event['call_id']}")
    if "sounds_like" in event:
        words.append(f"sounds like {event['sounds_like']}")
    if "rtp" in event:
        words.append(event["rtp"])
    return ", ".join(words)


def _print_table(rows: list[Row]) -> None:
    if not rows:
        return
    print(aligned([HEADINGS, *rows]))
    counts = Counter(row.verdict for row in rows)
    print("\n" + ", ".join(f"{counts[verdict]} {verdict}" for verdict in ("spoof", "bonafide", "deferred")))


def _complain(text: str) -> None:
    print(f"ringtrue: {printable(text)}", file=sys.stderr)
