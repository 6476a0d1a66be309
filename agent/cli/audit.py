"""`ringtrue audit`"""

import argparse
import sys
from itertools import chain
from pathlib import Path

from agent.diagnostics import printable
from agent.errors import InputError
from agent.offline.audit import Audit
from agent.offline.auditlog import Log, parse
from agent.offline.document import document, table
from agent.offline.sheets import Sheet
from agent.stored import check_writable


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "logs",
        nargs="+",
        type=Path,
        metavar="LOG",
        help="JSON lines or a syslog file, plain or .gz; - for a pipe",
    )
    add("--html", type=Path, metavar="FILE", help="write a report with plots here")


def main(args: argparse.Namespace) -> int:
    if args.html:
        check_writable(args.html, ".html", ".htm")  # Or `--html /var/log/syslog*` would replace a log.
    logs = [Log(path, parse) for path in args.logs]
    audit = Audit(chain.from_iterable(logs))
    gaps = [[str(log.path), gap] for log in logs if (gap := log.gap())]
    for name, gap in gaps:
        print(f"ringtrue: {printable(name)}: {gap}", file=sys.stderr)
    if not audit.legs:
        raise InputError(
            "found no `leg_end` event: a log must be UTF-8, with one event a line, in JSON and not CEF"
        )
    total, *details = audit.sheets()
    if args.html:
        left_out = [Sheet("Not counted", ["Log", "Why"], gaps)] if gaps else []
        charts = "".join(f'<div class="card">{chart}</div>' for chart in audit.charts())
        parts = [table(total), f'<div class="columns">{charts}</div>', *map(table, details + left_out)]
        args.html.write_text("".join(document("Ringtrue audit", parts)), encoding="utf-8")
    print("\n\n".join(sheet.text() for sheet in (total, *details)))
    return 0
