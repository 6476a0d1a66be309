"""The reviewers' pages."""

import math
import time
from collections.abc import Iterator
from datetime import date, timedelta

from flask import Blueprint, Response, abort, flash, g, redirect, render_template, request, send_file, url_for
from flask.typing import ResponseReturnValue

from agent.console import legs, numbers, search, thresholds, trends, voices
from agent.console.context import current
from agent.console.search import PAGE, Position, Search
from agent.errors import InputError
from agent.offline import plots, spreadsheet

PERIODS = (7, 30, 90, 365)
LINKS_SHOWN = 8
EXPORTED = (*spreadsheet.LEG_COLUMNS, "gateway", "mark", "note", "marked_by", "marked_at")
CALL = f"/calls/<int(max={2**63 - 1}):leg_id>"

blueprint = Blueprint("pages", __name__)


@blueprint.get("/report.css")
def shared_style() -> Response:
    return send_file(plots.STYLESHEET)


@blueprint.get("/")
def queue() -> str:
    database = current().database
    total = search.count_waiting(database)
    pages = max(math.ceil(total / PAGE), 1)
    page = min(max(request.args.get("page", 1, int), 1), pages)
    return render_template(
        "queue.html",
        found=legs.load(database, search.waiting(database, page - 1)),
        total=total,
        page=page,
        pages=pages,
        any_calls=database.value("SELECT 1 FROM legs"),
        troubled=[each for each in trends.gateways(database) if each.silent or each.problems],
    )


@blueprint.get("/calls")
def calls() -> ResponseReturnValue:
    console, problem, found = current(), "", []
    after = Position(request.args.get("before", math.inf, float), request.args.get("id", 0, int) % 2**63)
    try:
        found = search.find(console.database, Search.of(request.args), console.settings.zone, after, PAGE + 1)
    except InputError as error:
        problem = str(error)
    page = render_template(
        "calls.html",
        found=legs.load(console.database, (position.leg_id for position in found[:PAGE])),
        older=found[PAGE - 1] if len(found) > PAGE else None,
        terms={name: value for name in search.TERMS if (value := request.args.get(name))},
        problem=problem,
        people={name: name for name in search.people(console.database)},
        verdicts={name: label for name, (label, _) in search.VERDICTS.items()},
        marks=search.MARKS,
    )
    return page, 400 if problem else 200


@blueprint.get("/calls.csv")
def export() -> Response:
    console = current()
    try:
        wanted = Search.of(request.args)
    except InputError as error:
        abort(400, str(error))

    def rows() -> Iterator[dict[str, spreadsheet.Cell]]:
        for leg in search.find_all(console.database, wanted, console.settings.zone):
            row = spreadsheet.leg_cells(leg.summary, console.settings.zone) | {
                "gateway": leg.summary.last.node
            }
            for mark in leg.marks[:1]:
                at = console.settings.local(mark.at).isoformat(" ", "seconds")
                row |= {
                    "mark": mark.mark,
                    "note": " ".join(mark.note.split()),
                    "marked_by": mark.who,
                    "marked_at": at,
                }
            yield row

    headers = {"Content-Disposition": f"attachment; filename=ringtrue-calls-{_today()}.csv"}
    return Response(spreadsheet.lines(EXPORTED, rows()), headers=headers, mimetype="text/csv")


@blueprint.get(CALL)
def call(leg_id: int, problem: str = "") -> str:
    console = current()
    if not (found := legs.call_of(console.database, leg_id)):
        abort(404, "There is no such call. It may have been erased, or deleted because of its age.")
    own = {leg.id for leg in found}
    links = [
        link for link in voices.links(console.database, console.settings, leg_id) if link.leg_id not in own
    ]
    own_line = numbers.line(numbers.key(found[0].summary.last.caller or ""))
    lines = {link.line for link in links if link.line.isdecimal()} - {own_line}
    return render_template(
        "call.html",
        leg=found[0],
        others=found[1:],
        problem=problem,
        links=len(links),
        numbers=len(lines),
        linked=legs.load(
            console.database, (link.leg_id for link in voices.one_per_number(links, LINKS_SHOWN))
        ),
        longest_note=legs.LONGEST_NOTE,
    )


@blueprint.post(CALL)
def mark(leg_id: int) -> ResponseReturnValue:
    database, choice = current().database, request.form.get("mark", "")
    try:
        legs.mark(database, leg_id, choice, request.form.get("note", ""), g.user)
    except InputError as error:
        return call(leg_id, str(error)), 400
    if "next" not in request.form:
        flash(f"Marked as: {legs.MARKS[choice]}.")
        return redirect(url_for(".call", leg_id=leg_id), 303)
    flash(f"The last call was marked as: {legs.MARKS[choice]}.")
    waiting = search.waiting(database)
    return redirect(url_for(".call", leg_id=waiting[0]) if waiting else url_for(".queue"), 303)


@blueprint.get("/threshold")
def threshold() -> ResponseReturnValue:
    console, days, problem, tried = current(), _period(90), "", None
    first = _today() - timedelta(days - 1)
    since = search.midnight(first, console.settings.zone)
    try:
        tried = thresholds.typed(request.args.get("try", ""))
    except InputError as error:
        problem = str(error)
    in_use: dict[float, list[str]] = {}
    for gateway in trends.gateways(console.database):
        if gateway.spoof_threshold:
            in_use.setdefault(gateway.spoof_threshold, []).append(gateway.node)
    compared = {*thresholds.CANDIDATES, *in_use, *([tried] if tried else [])}
    reaches = thresholds.reaches(console.database, compared, since)
    suggested = thresholds.suggestion(reaches, min(in_use)) if in_use else None
    page = render_template(
        "threshold.html",
        record=thresholds.record(console.database, str(first), since),
        reaches=reaches,
        in_use=in_use,
        now=next((reach for reach in reaches if reach.threshold in in_use), None),
        suggested=suggested,
        chosen=next((reach for reach in reaches if reach.threshold == tried), suggested),
        fewest_frauds=thresholds.FEWEST_FRAUDS,
        problem=problem,
        days=days,
        periods=PERIODS,
    )
    return page, 400 if problem else 200


@blueprint.get("/trends")
def overview() -> str:
    database, days, today = current().database, _period(30), _today()
    found = trends.Trends(database, today - timedelta(days - 1), today)
    return render_template(
        "trends.html", trends=found, gateways=trends.gateways(database), days=days, periods=PERIODS
    )


def _period(default: int) -> int:
    days = request.args.get("days", default, int)
    return days if days in PERIODS else default


def _today() -> date:
    return current().settings.local(time.time()).date()
