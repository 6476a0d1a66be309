"""Line charts, as SVG that `report.css` colours."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from agent.offline.document import text
from agent.offline.plots import VOICE_COLOURS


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
                f'<path class="grid" d="M{x} 10V250M50 {y}H350"/>',
                f'<text x="{x}" y="266" text-anchor="middle">{share * self.tops[0]:g}</text>',
                f'<text x="44" y="{y + 4}" text-anchor="end">{share * self.tops[1]:g}</text>',
            ]
        if self.diagonal:
            marks.append('<path class="ideal" d="M50 250L350 10"/>')
        for index, (name, points) in enumerate(self.lines.items()):
            dashed, colour = divmod(index, VOICE_COLOURS)
            paint = f'class="voice-{colour + 1}"'
            path = " ".join(
                f"{50 + 300 * x / self.tops[0]:.1f},{250 - 240 * y / self.tops[1]:.1f}" for x, y in points
            )
            marks.append(f'<polyline {paint} points="{path}" stroke-dasharray="{4 * dashed}"/>')
            legend.append(f"<span {paint}>{'┅' if dashed else '━'} {text(name)}</span>")
        return (
            f'<figure class="card chart"><figcaption>{text(self.title)}</figcaption>'
            f'<svg viewBox="0 0 365 290" role="img" aria-label="{text(self.title)}">{"".join(marks)}'
            f'<text x="200" y="285" text-anchor="middle">{text(self.x_label)}</text>'
            f'<text transform="translate(12 130) rotate(-90)" text-anchor="middle">{text(self.y_label)}'
            f"</text></svg>{' '.join(legend)}</figure>"
        )
