"""Tables for people, and their form as terminal text."""

from collections.abc import Sequence
from dataclasses import dataclass

from agent.diagnostics import printable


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
