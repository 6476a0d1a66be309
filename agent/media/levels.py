"""Tells a leg's main talker from a much fainter voice, such as an echo or somebody across the room."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from agent.media.audio import Channel, Samples

APART_DB = 11.0
"""Speech this far from the main talker's level, for a whole second, is another talker's."""
WAVER_DB = 7.0
"""While a faint talker speaks, a piece must come this near to be the main talker's again."""
DECIDE_S = 1.0
KNOWN_AFTER_S = 0.5
MEMORY_S = 10.0
LIKE_ECHO_DB = -38.0
"""Below this level in dBFS, even a leg's loudest voice may be only an echo. Nominal speech is at −26."""
TAKE_OVER_S = 30.0
"""A fainter talker who is above that level becomes the main one after so much uninterrupted speech."""


class Talker(Enum):
    MAIN = auto()
    FAINT = auto()
    LOUDER = auto()
    """The first piece from a new main talker, who makes all the speech before it faint."""


@dataclass(slots=True)
class Speech:
    """A piece of gated speech, at the line's own level."""

    samples: Samples
    seconds: float
    end_s: float
    """Where it ends in the leg's audio, to within about half a second."""
    channel: Channel
    power: float
    before_pause: bool = False
    talker: Talker = Talker.MAIN


def _decibels(pieces: list[Speech]) -> float:
    energy = sum(piece.power * piece.seconds for piece in pieces)
    return 10 * math.log10(energy / sum(piece.seconds for piece in pieces) + 1e-12)


class LevelSorter:
    """Labels each piece with its talker. One far from the main level is held until its talker is clear."""

    def __init__(self) -> None:
        self.level_db = -120.0
        """The main talker's."""
        self._main_s = self._faint_s = 0.0
        self._held: list[Speech] = []

    def feed(self, piece: Speech) -> Iterator[Speech]:
        self._held.append(piece)
        apart_db = _decibels(self._held) - self.level_db
        seconds = sum(held.seconds for held in self._held)
        if (
            self._main_s >= KNOWN_AFTER_S
            and not -(WAVER_DB if self._faint_s else APART_DB) < apart_db < APART_DB
        ):
            if seconds < DECIDE_S:
                return
            if apart_db <= -APART_DB and self._stays_faint(seconds):
                for held in self._held:
                    held.talker = Talker.FAINT
                self._held, faint = [], self._held
                yield from faint
                return
            loud_s = sum(held.seconds for held in self._held if _decibels([held]) > self.level_db + WAVER_DB)
            if apart_db >= APART_DB and loud_s > 0.6 * seconds:  # More than a cough.
                self._held[0].talker, self._main_s = Talker.LOUDER, 0.0
        yield from self.flush()

    def flush(self) -> Iterator[Speech]:
        """What is held counts as the main talker's."""
        held, self._held, self._faint_s = self._held, [], 0.0
        if held:
            seconds, level_db = sum(piece.seconds for piece in held), _decibels(held)
            if self._main_s >= KNOWN_AFTER_S:
                level_db = min(level_db, self.level_db + WAVER_DB)
            self._main_s = min(self._main_s, MEMORY_S) + seconds
            share = seconds / self._main_s
            self.level_db = 10 * math.log10(
                (1 - share) * 10 ** (self.level_db / 10) + share * 10 ** (level_db / 10)
            )
        return iter(held)

    def _stays_faint(self, seconds: float) -> bool:
        self._faint_s += seconds
        if self._faint_s >= TAKE_OVER_S and _decibels(self._held) > LIKE_ECHO_DB:
            self._main_s = 0.0
        return self._main_s > 0
