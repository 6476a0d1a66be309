"""A leg's timeline and a figure by day, as SVG that `report.css` colours.

Positions along the x axis are percentages, so a plot fills any width while its text keeps its size.
Nothing here has a `style` attribute, which the console's content security policy would refuse.
"""

import math
from collections.abc import Iterator, Mapping
from datetime import date, timedelta
from html import escape
from itertools import groupby
from pathlib import Path

from agent.offline.summary import LegSummary
from agent.offline.wording import clock, headline, percent

STYLESHEET = Path(__file__).with_name("report.css")
TOP = 22
HEIGHT = 110
STRIP_HEIGHT = 26
VOICE_COLOURS = 6
TICKS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)


def timeline(leg: LegSummary) -> str:
    """The score over the leg, with its synthetic stretches, its alert and its voices. Empty if unscored."""
    if not _has_timeline(leg):
        return ""
    marks = [*_stretches(leg, TOP, HEIGHT), *_grid(100, "%"), *_scores(leg, TOP, HEIGHT), *_alert(leg)]
    voices = list(_voices(leg, TOP + HEIGHT + 5))
    bottom = TOP + HEIGHT + (32 if voices else 18)
    step = next((each for each in TICKS_S if leg.seconds / each <= 6), math.ceil(leg.seconds / 21600) * 3600)
    for second in range(0, int(leg.seconds) + 1, step):
        marks.append(_text(100 * second / leg.seconds, bottom, clock(second)))
    plot = _svg("plot", bottom + 4, f"The score over the call. {headline(leg)}", [*marks, *voices])
    return f'<figure class="timeline">{plot}<figcaption>{"".join(_legend(leg))}</figcaption></figure>'


def strip(leg: LegSummary) -> str:
    """The same scores without axes, for a row of a list."""
    if not _has_timeline(leg):
        return ""
    ground = f'<rect class="ground" width="100%" height="{STRIP_HEIGHT}"/>'
    marks = [ground, *_stretches(leg, 0, STRIP_HEIGHT), *_scores(leg, 0, STRIP_HEIGHT)]
    return _svg("strip", STRIP_HEIGHT, "The score over the call", marks)


def daily(title: str, values: Mapping[date, float], first: date, last: date, unit: str = "") -> str:
    """A bar for each day that has a value. Without a unit, the values are counts."""
    days, top = (last - first).days + 1, axis_top(max(values.values(), default=0), 0.01 if unit else 1)
    marks = list(_grid(top, unit))
    for day, value in values.items():
        told = f"{day.day} {day:%b %Y}: {value:,.{2 if unit else 0}f}{unit}"
        marks.append(_bar("day", (day - first).days / days, 1 / days, value / top, TOP, HEIGHT, told))
    for index in sorted({0, days // 2, days - 1}):
        day = first + timedelta(index)
        marks.append(_text(100 * (index + 0.5) / days, TOP + HEIGHT + 18, f"{day.day} {day:%b}"))
    plot = _svg("plot", TOP + HEIGHT + 22, f"{title}, by day from {first} to {last}", marks)
    return f'<figure class="daily"><figcaption>{escape(title)}</figcaption>{plot}</figure>'


def axis_top(highest: float, finest: float) -> float:
    """Two divisions, each a round number of at least `finest`."""
    division = max(highest / 2, finest)
    unit = max(10.0 ** math.floor(math.log10(division)) / 2, finest)
    return 2 * unit * math.ceil(division / unit)


def _has_timeline(leg: LegSummary) -> bool:
    scores = leg.last.timeline
    return bool(scores and leg.seconds and any(score is not None for score in scores.percent))


def _intervals(leg: LegSummary) -> Iterator[tuple[float, float, float | None, int | None]]:
    """Each one's start and end in seconds, its score and its voice."""
    scores = leg.last.timeline
    assert scores
    for index, score in enumerate(scores.percent):
        if (start := index * scores.step_s) < leg.seconds:
            voice = scores.voice[index] if index < len(scores.voice) else None
            yield start, min(start + scores.step_s, leg.seconds), score, voice


def _scores(leg: LegSummary, top: int, height: int) -> Iterator[str]:
    for start, end, score, _ in _intervals(leg):
        if score is not None:
            inside = any(start < stretch.end_s and stretch.start_s < end for stretch in leg.stretches)
            kind, told = "score high" if inside and score >= 50 else "score", f"{clock(start)}: {score:.0f}%"
            yield _bar(kind, start / leg.seconds, (end - start) / leg.seconds, score / 100, top, height, told)


def _stretches(leg: LegSummary, top: int, height: int) -> Iterator[str]:
    for stretch in leg.stretches:
        yield _span("stretch", leg, stretch.start_s, stretch.end_s, top, height)


def _voices(leg: LegSummary, top: int) -> Iterator[str]:
    for voice, run in groupby(_intervals(leg), lambda interval: interval[3]):
        if voice:
            intervals = list(run)
            yield _span(_colour(voice), leg, intervals[0][0], intervals[-1][1], top, 8)


def _alert(leg: LegSummary) -> Iterator[str]:
    alerts = [event for event in leg.events if event.verdict == "spoof" or event.event == "impersonation"]
    if alerts and (at_s := alerts[0].at_s) is not None:
        x = 100 * at_s / leg.seconds
        yield f'<line class="alert" x1="{x:.2f}%" x2="{x:.2f}%" y1="{TOP - 6}" y2="{TOP + HEIGHT}"/>'
        yield _text(x, TOP - 10, f"Alert at {clock(at_s)}", "alert")


def _legend(leg: LegSummary) -> Iterator[str]:
    yield '<span><i class="score"></i>How synthetic the speech sounded</span>'
    if leg.stretches:
        yield '<span><i class="score high"></i>A synthetic stretch</span>'
    for voice in leg.last.voices or ():
        likeness = f", sounds like {escape(voice.sounds_like)}" if voice.sounds_like else ""
        told = f"Voice {voice.voice}{likeness}: {voice.speech_s:.0f} s, score {percent(voice.p_spoof)}"
        yield f'<span><i class="{_colour(voice.voice)}"></i>{told}</span>'


def _colour(voice: int) -> str:
    return f"voice voice-{(voice - 1) % VOICE_COLOURS + 1}"


def _grid(top: float, unit: str) -> Iterator[str]:
    for share in (0, 0.5, 1):
        y = TOP + HEIGHT * (1 - share)
        yield f'<line class="grid" x2="100%" y1="{y}" y2="{y}"/>'
        yield f'<text x="-7" y="{y + 4}" text-anchor="end">{share * top:,.8g}{unit}</text>'


def _bar(kind: str, left: float, width: float, share: float, top: int, height: int, told: str) -> str:
    """A score near zero still shows, unlike an interval without one."""
    tall = max(height * share, 2 if "score" in kind or share else 0)
    place = f'x="{100 * (left + width * 0.08):.2f}%" width="{84 * width:.2f}%" y="{top + height - tall:.1f}"'
    return f'<rect class="{kind}" {place} height="{tall:.1f}"><title>{told}</title></rect>'


def _span(kind: str, leg: LegSummary, start_s: float, end_s: float, top: int, height: int) -> str:
    left, right = (100 * min(second / leg.seconds, 1) for second in (start_s, max(start_s, end_s)))
    return f'<rect class="{kind}" x="{left:.2f}%" width="{right - left:.2f}%" y="{top}" height="{height}"/>'


def _text(x: float, y: float, text: str, kind: str = "tick") -> str:
    anchor = "start" if x < 4 else "end" if x > 88 else "middle"
    return f'<text class="{kind}" x="{x:.2f}%" y="{y}" text-anchor="{anchor}">{text}</text>'


def _svg(kind: str, height: int, label: str, marks: list[str]) -> str:
    start = f'<svg class="{kind}" height="{height}" role="img" aria-label="{escape(label)}">'
    return "".join([start, *marks, "</svg>"])
