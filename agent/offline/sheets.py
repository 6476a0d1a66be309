"""Tables and charts for people: as terminal text, or as one HTML file that needs nothing else."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape

from agent.diagnostics import printable

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#444")
STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; margin: 2rem auto; max-width: 78rem; padding: 0 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { border-bottom: 1px solid #ddd; padding: .25rem .7rem; text-align: right }
th:first-child, td:first-child { text-align: left }
th { vertical-align: bottom } td { vertical-align: top; white-space: nowrap } section { overflow-x: auto }
td:first-child { max-width: 30rem; overflow-x: auto } td small { display: block; color: #666 }
figure { display: inline-block; vertical-align: top; width: 24rem; max-width: 100%; margin: 1.5rem 1rem 0 0 }
figcaption { font-weight: 600 } figure span { white-space: nowrap; margin-right: .7rem; font-size: 13px }
svg { width: 100%; font-size: 12px } polyline { fill: none; stroke-width: 2 }
"""


def _html(text: str) -> str:
    """An interval goes under its figure, in small print."""
    return re.sub(r" (\[[\d.]+, [\d.]+\])$", r" <small>\1</small>", escape(printable(text)))


def aligned(rows: Sequence[Sequence[str]]) -> str:
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


@dataclass(frozen=True)
class Sheet:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""

    def text(self) -> str:
        return "\n".join(
            filter(None, [printable(self.title), aligned([self.headings, *self.rows]), self.note])
        )

    def html(self) -> str:
        def line(tag: str, cells: Sequence[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{_html(cell)}</{tag}>" for cell in cells) + "</tr>\n"

        body = line("th", self.headings) + "".join(line("td", row) for row in self.rows)
        note = f"<p>{_html(self.note)}</p>" if self.note else ""
        return f"<h2>{_html(self.title)}</h2>\n<section><table>{body}</table></section>{note}"


@dataclass(frozen=True)
class Chart:
    """Lines between 0 and `tops` on each axis."""

    title: str
    x_label: str
    y_label: str
    lines: Mapping[str, Iterable[tuple[float, float]]]
    tops: tuple[float, float] = (100, 100)
    diagonal: bool = False

    def html(self) -> str:
        marks, legend = [], []
        for share in (0, 0.25, 0.5, 0.75, 1):
            x, y = 50 + 300 * share, 250 - 240 * share
            marks += [
                f'<path d="M{x} 10V250M50 {y}H350" stroke="#ddd"/>',
                f'<text x="{x}" y="266" text-anchor="middle">{share * self.tops[0]:g}</text>',
                f'<text x="44" y="{y + 4}" text-anchor="end">{share * self.tops[1]:g}</text>',
            ]
        if self.diagonal:
            marks.append('<path d="M50 250L350 10" stroke="#888" stroke-dasharray="3"/>')
        for index, (name, points) in enumerate(self.lines.items()):
            colour, dashed = COLOURS[index % len(COLOURS)], index // len(COLOURS)
            path = " ".join(
                f"{50 + 300 * x / self.tops[0]:.1f},{250 - 240 * y / self.tops[1]:.1f}" for x, y in points
            )
            marks.append(f'<polyline points="{path}" stroke="{colour}" stroke-dasharray="{4 * dashed}"/>')
            if name != self.title:
                legend.append(f'<span style="color:{colour}">{"┅" if dashed else "━"} {_html(name)}</span>')
        return (
            f'<figure><figcaption>{escape(self.title)}</figcaption><svg viewBox="0 0 365 290" role="img">'
            f'{"".join(marks)}<text x="200" y="285" text-anchor="middle">{escape(self.x_label)}</text>'
            f'<text transform="translate(12 130) rotate(-90)" text-anchor="middle">{escape(self.y_label)}'
            f"</text></svg>{' '.join(legend)}</figure>"
        )


def page(title: str, parts: Iterable[Sheet | Chart]) -> str:
    head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    head += f"<title>{escape(title)}</title><style>{STYLE}</style>"
    body = "\n".join([f"<h1>{escape(title)}</h1>", *(part.html() for part in parts)])
    return f'<!doctype html>\n<html lang="en"><head>{head}</head><body>{body}</body></html>\n'
