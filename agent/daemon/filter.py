"""Which legs are analysed."""

from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from agent.decide import numbers

DIRECTIONS = ("caller", "callee")


@dataclass(frozen=True)
class LegFilter:
    """The [filter] table. A leg is never left out for something that its source does not tell."""

    directions: tuple[str, ...] = DIRECTIONS
    """Whose voices are analysed."""
    numbers: tuple[str, ...] = ()
    """If given, only calls from or to these."""
    ignore_speakers: tuple[str, ...] = ()
    """Numbers whose voice is not analysed when they are called. A calling number can be forged."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "directions", tuple(each.strip().lower() for each in self.directions))
        if not self.directions or not set(self.directions) <= set(DIRECTIONS):
            raise ValueError(f'directions must hold "caller", "callee" or both, not {list(self.directions)}')
        for key in ("numbers", "ignore_speakers"):
            try:
                object.__setattr__(self, key, numbers.listed(getattr(self, key)))
            except ValueError as error:
                raise ValueError(f"{key} {error}") from None

    def admits(self, details: Mapping[str, str]) -> bool:
        direction = details.get("direction")
        if direction in DIRECTIONS and direction not in self.directions:
            return False
        if (
            direction == "callee"
            and "callee" in details
            and _matches(details["callee"], self.ignore_speakers)
        ):
            return False
        parties = [details.get(party) for party in DIRECTIONS]
        return not self.numbers or any(not number or _matches(number, self.numbers) for number in parties)


def _matches(number: str, patterns: tuple[str, ...]) -> bool:
    given = numbers.bare(number[:200]) if patterns else ""
    return any(fnmatchcase(given, pattern) or numbers.same(given, pattern) for pattern in patterns)
