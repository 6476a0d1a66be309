"""What the templates may call."""

import time
from collections.abc import Callable
from typing import Any

from jinja2 import Environment
from markupsafe import Markup

from agent.console import legs
from agent.console.context import current
from agent.offline import document, plots, wording
from agent.offline.summary import LegSummary
from agent.settings import ConsoleSettings


def install(environment: Environment, settings: ConsoleSettings) -> None:
    def day(seconds: float) -> str:
        local = settings.local(seconds)
        return f"{local.day} {local:%b %Y}"

    def recording(leg: LegSummary) -> str | None:
        last = leg.last
        parties = {"caller": last.caller or "", "callee": last.callee or ""}
        return settings.recording_of(leg.started, call_id=last.call_id, node=last.node, **parties)

    drawn = (plots.timeline, plots.strip, document.label, document.story, document.table)
    environment.filters |= {
        **{each.__name__: _trusted(each) for each in drawn},
        **{each.__name__: each for each in (wording.headline, wording.side, wording.percent, wording.clock)},
        **{each.__name__: each for each in (day, recording, ago, count, share)},
        "hour": lambda seconds, form="%H:%M": settings.local(seconds).strftime(form),
    }
    environment.globals |= {"MARKS": legs.MARKS, "console": current}


def ago(seconds: float) -> str:
    elapsed = time.time() - seconds
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if elapsed >= length:
            return f"{count(elapsed // length, unit)} ago"
    return "just now"


def count(number: float, noun: str = "") -> str:
    return f"{number:,.0f} {noun}{'s' * (number != 1)}" if noun else f"{number:,.0f}"


def share(part: float) -> str:
    """A rare thing keeps two figures, so that it does not read as zero."""
    return (
        f"{100 * part:.1f}%"
        if part >= 0.01
        else f"{float(f'{100 * part:.2g}'):f}".rstrip("0").rstrip(".") + "%"
    )


def _trusted(draw: Callable[[Any], str]) -> Callable[[Any], Markup]:
    """For the functions that escape what they are given."""
    return lambda subject: Markup(draw(subject))
