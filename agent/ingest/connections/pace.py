"""Checks a stream's format against the speed at which it comes. A voice at half speed would be misjudged."""

from bisect import bisect_right
from typing import NamedTuple

from agent.errors import InputError

WINDOW_S = 0.9
"""How long audio is timed before it is analysed. No verdict is due so soon."""
LONGEST_WAIT_S = 3.0
"""Audio of a stated format goes on after this long, if its speed has shown nothing."""
QUIET_S = 1.2
"""It also goes on when no more has come for this long."""
MOST_UNSTATED_S = 6.0
MOST_HELD_BYTES = 1 << 21
MOST_MARKS = 256
REAL_TIME = (0.75, 1.25)
RATIOS = (1.5, 2, 3, 4, 44100 / 8000, 6)
"""Between the usual sample rates and numbers of channels."""
SHORTEST_PACKET_S, LONGEST_USUAL_PACKET_S = 0.009, 0.025
SIZE_CHANGE = 1.4
"""Messages that grow or shrink by this factor may have a new format, so they are timed anew."""

_UNSTATED = "no sample rate was stated, and the audio does not come at the speed of 8 kHz: state its rate"


class _Checkpoint(NamedTuple):
    """How much had been held by some time."""

    time_s: float
    size: int
    messages: int


class Pace:
    """Holds audio back while it is timed. Each method raises InputError if its format is in doubt.

    Audio of no stated rate must come in real time. Audio of a stated rate may come at any speed, as from a
    replay, except at the steady speed that a live call of another rate would have.
    """

    def __init__(self, bytes_per_s: int, stated: bool) -> None:
        self._bytes_per_s, self._stated = bytes_per_s, stated
        self.held = bytearray()
        self._marks: list[_Checkpoint] = []
        self._message_bytes = 0.0  # The mean size of the messages that were last timed.

    def add(self, data: bytes, messages: int, now: float) -> bytes:
        """The audio that may now be analysed."""
        marks = self._marks
        if not marks and 1 / SIZE_CHANGE < self._message_bytes * messages / len(data) < SIZE_CHANGE:
            return data
        self.held += data
        messages += marks[-1].messages if marks else 0
        if len(marks) == MOST_MARKS or (marks and marks[-1].time_s == now):
            del marks[-1 if marks[-1].time_s == now else 1]
        marks.append(_Checkpoint(now, len(self.held), messages))
        first = bisect_right(marks, now - WINDOW_S, key=lambda mark: mark.time_s) - 1
        if first >= 0 and self._is_real_time(marks[first:]):
            return self._release()
        if not self._stated and len(self.held) > MOST_UNSTATED_S * self._bytes_per_s:
            raise InputError(_UNSTATED)
        return self._release() if len(self.held) > MOST_HELD_BYTES else self.poll(now)

    def poll(self, now: float) -> bytes:
        """The same, when nothing has come."""
        if self._marks and self._stated:
            if now - self._marks[-1].time_s > QUIET_S:
                data, self._message_bytes = (
                    self._release(),
                    0.0,
                )  # What follows the pause is still to be timed.
                return data
            if now - self._marks[0].time_s > LONGEST_WAIT_S:
                return self._release()
        return b""

    def finish(self) -> bytes:
        """The rest, at the end of the stream."""
        if not self._marks:
            return b""
        span_s = self._marks[-1].time_s - self._marks[0].time_s
        if span_s > WINDOW_S / 3:
            self._is_real_time(self._marks)
        if not self._stated and len(self.held) / self._bytes_per_s > (span_s + 0.2) * REAL_TIME[1]:
            raise InputError(_UNSTATED)
        return self._release()

    def _is_real_time(self, marks: list[_Checkpoint]) -> bool:
        first, middle, last = marks[0], marks[len(marks) // 2], marks[-1]
        speed = self._speed(first, last)
        if REAL_TIME[0] < speed < REAL_TIME[1]:
            return True
        steady = len(marks) > 2 and abs(self._speed(first, middle) / speed - 1) < 0.2
        packet_s = (last.time_s - first.time_s) / (last.messages - first.messages)
        live = packet_s > SHORTEST_PACKET_S and (speed > 1 or packet_s < LONGEST_USUAL_PACKET_S)
        if steady and live and any(abs(max(speed, 1 / speed) / ratio - 1) < 0.09 for ratio in RATIOS):
            raise InputError(
                f"audio comes at {speed:.1f} times the speed of its format: state its true rate and channels"
            )
        return False

    def _speed(self, first: _Checkpoint, last: _Checkpoint) -> float:
        """What came with the first mark is left out, since it may be a backlog."""
        return (last.size - first.size) / self._bytes_per_s / (last.time_s - first.time_s)

    def _release(self) -> bytes:
        data, self._message_bytes = bytes(self.held), len(self.held) / self._marks[-1].messages
        self.held.clear()
        self._marks.clear()
        self._stated = True
        return data
