"""A report as one HTML file that needs nothing else, and the pieces that the console shares with it."""

import re
from collections.abc import Iterable, Iterator
from html import escape

from agent.diagnostics import printable
from agent.offline import wording
from agent.offline.plots import STYLESHEET
from agent.offline.sheets import Sheet
from agent.offline.summary import LegSummary

POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def text(plain: str) -> str:
    return escape(printable(plain))


def document(title: str, parts: Iterable[str]) -> Iterator[str]:
    """The parts are HTML. The page may load and run nothing, whatever they hold."""
    yield (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'
        f"<title>{text(title)}</title><style>{STYLESHEET.read_text('utf-8')}</style></head>\n"
        f"<body><main><h1>{text(title)}</h1>\n"
    )
    yield from (part + "\n" for part in parts)
    yield "</main></body></html>\n"


def _cell(plain: str) -> str:
    """An interval goes under its figure, in small print."""
    return "<td>" + re.sub(r" (\[[\d.]+, [\d.]+\])$", r" <small>\1</small>", text(plain)) + "</td>"


def table(sheet: Sheet) -> str:
    """In a card. Where it is too wide, it scrolls, and takes the keyboard's focus for that."""
    head = "".join(f"<th>{text(cell)}</th>" for cell in sheet.headings)
    body = "".join("<tr>" + "".join(map(_cell, row)) + "</tr>\n" for row in sheet.rows)
    note = f"<p><small>{text(sheet.note)}</small></p>" if sheet.note else ""
    return (
        f'<section class="card"><h2>{text(sheet.title)}</h2>'
        f'<div class="scroll" tabindex="0" role="group" aria-label="{text(sheet.title)}">'
        f'<table class="figures"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
        f"</div>{note}</section>"
    )


def label(leg: LegSummary) -> str:
    tone = "alarm" if leg.alert else "good" if leg.verdict == "bonafide" else "plain"
    return f'<span class="label {tone}">{wording.label(leg)}</span>'


def story(leg: LegSummary) -> str:
    items = [
        f'<li class="{"alarming" if alarming else "plain"}">'
        f'<span class="at">{"" if at_s is None else wording.clock(at_s)}</span><span>{text(told)}</span></li>'
        for at_s, told, alarming in wording.story(leg)
    ]
    return f'<ol class="story">{"".join(items)}</ol>'
