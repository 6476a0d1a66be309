"""What the reviewers' marks say about false alerts, and about other spoof thresholds."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from agent.console.database import Database
from agent.console.search import NOTABLE
from agent.errors import InputError

CANDIDATES = (0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999)
FEWEST_FRAUDS = 10
"""With fewer marked, losing none of them says little about the next."""


@dataclass(frozen=True)
class Reach:
    """The legs at or above one threshold."""

    threshold: float
    marks: Counter[str]
    """An empty key counts those without a mark."""

    @property
    def alerts(self) -> int:
        return self.marks.total()


@dataclass(frozen=True)
class TrackRecord:
    """How the site's alerts have turned out since some time."""

    scored: int
    """Legs with enough speech to be accused."""
    marks: Counter[str]
    """Of the alerts. An empty key counts those that wait."""
    missed: int
    """Legs marked as fraud that raised no alert."""

    @property
    def reviewed(self) -> int:
        return self.marks.total() - self.marks[""]

    @property
    def false_alert_rate(self) -> tuple[float, float] | None:
        """Among legs not known to be synthetic, if every waiting alert is right and if each is wrong."""
        false = self.marks["real"]
        genuine = self.scored - self.marks["fraud"] - self.marks["harmless"] - self.missed
        if not self.reviewed or genuine <= 0:
            return None
        return false / max(genuine - self.marks[""], false, 1), min((false + self.marks[""]) / genuine, 1)


def record(database: Database, first_day: str, since: float) -> TrackRecord:
    """`since` is the start of `first_day`."""
    rows = database.execute(
        f"SELECT alert, mark, count(*) FROM legs INDEXED BY notable WHERE {NOTABLE} AND started >= ? "
        "GROUP BY alert, mark",
        [since],
    )
    counts = {(alert, mark): count for alert, mark, count in rows}
    scored = database.value("SELECT sum(scored) FROM tallies WHERE kind = 'node' AND day >= ?", [first_day])
    marks = Counter({mark: count for (alert, mark), count in counts.items() if alert})
    return TrackRecord(scored or 0, marks, counts.get((0, "fraud"), 0))


def reaches(database: Database, thresholds: set[float], since: float) -> list[Reach]:
    """From the lowest threshold up. Each band between two is read once, and only marked legs are sorted."""
    within = "FROM legs INDEXED BY by_peak WHERE peak >= ? AND peak < ? AND peak > 0.5 AND started >= ?"
    found, marks = [], Counter[str]()
    for high, low in pairwise([2.0, *sorted(thresholds, reverse=True)]):
        band = [low, high, since]
        marked = Counter(
            dict(database.execute(f"SELECT mark, count(*) {within} AND mark != '' GROUP BY 1", band))
        )
        marks = (
            marks + marked + Counter({"": database.value(f"SELECT count(*) {within}", band) - marked.total()})
        )
        found.append(Reach(low, marks))
    return found[::-1]


def suggestion(found: list[Reach], current: float) -> Reach | None:
    """The threshold that would have spared the most real people and lost no fraud, if there is one.

    None below the current one is suggested, because few of the calls that it would add have been reviewed.
    """
    now, *higher = [reach for reach in found if reach.threshold >= current]
    if now.marks["fraud"] < FEWEST_FRAUDS:
        return None
    safe = [reach for reach in higher if reach.marks["fraud"] == now.marks["fraud"]]
    better = [reach for reach in safe if reach.marks["real"] < now.marks["real"]]
    return min(better, key=lambda reach: reach.marks["real"], default=None)


def typed(text: str) -> float | None:
    """As a probability or a percentage, with a decimal point or comma."""
    if not (text := text.strip()):
        return None
    try:
        value = float(text.removesuffix("%").replace(",", "."))
    except ValueError:
        value = 0
    if not 0.5 < (value := round(value / 100 if value > 1 or text.endswith("%") else value, 9)) < 1:
        raise InputError("A threshold must be above 0.5 and below 1, such as 0.97.")
    return value
