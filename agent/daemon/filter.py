"""Which legs are analysed, so that the site's own IVR voice raises no alarm."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

DIRECTIONS = ("caller", "callee")


@dataclass(frozen=True)
class LegFilter:
    """The [filter] table. A leg is never left out for something that its source does not tell."""

    directions: tuple[str, ...] = DIRECTIONS
    """Whose voices are analysed."""
    numbers: tuple[str, ...] = ()
    """If given, only calls from or to these."""
    ignore_speakers: tuple[str, ...] = ()
    """Numbers whose own voice is not analysed. The other party's still is."""

    def __post_init__(self) -> None:
        if not self.directions or not set(self.directions) <= set(DIRECTIONS):
            raise ValueError(f'directions must hold "caller", "callee" or both, not {list(self.directions)}')

    def admits(self, details: Mapping[str, str]) -> bool:
        direction = details.get("direction")
        if direction in DIRECTIONS:
            if direction not in self.directions:
                return False
            if direction in details and _matches(details[direction], self.ignore_speakers):
                return False
        parties = [details.get(party) for party in DIRECTIONS]
        return not self.numbers or any(not number or _matches(number, self.numbers) for number in parties)


def _matches(number: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(_plain(number), _plain(pattern)) for pattern in patterns)


def _plain(number: str) -> str:
    """Without the marks that people write into numbers. A range such as [2-5] keeps its dash."""
    return re.sub(r"[\s+().]|-(?![^\[]*\])", "", number).lower()
