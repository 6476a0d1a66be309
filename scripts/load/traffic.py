"""Starts calls at a steady rate, and sends all their packets in real time, from one thread."""

import itertools
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from agent.addresses import Address
from agent.demo.phone import paced
from agent.media.codecs.base import PACKETS_PER_S
from scripts.load.calls import Call
from scripts.load.voices import Voice


class Traffic:
    def __init__(self, voices: Sequence[Voice]) -> None:
        self.placed: list[Call] = []
        self.failures: list[tuple[float, float]] = []
        """When each call that failed to connect was dialled, and when it failed."""
        self.most_legs = 0
        self._voices: Iterator[Voice] = itertools.cycle(voices)
        self._up: list[Call] = []

    def run(
        self, ways: Sequence[tuple[type[Call], Address]], legs_per_s: float, call_s: float, for_s: float
    ) -> list[Call]:
        """The calls that were placed, by each way in turn. Some are still up."""
        before, due, turns = len(self.placed), 0.0, itertools.cycle(ways)
        for tick in paced(range(round(for_s * PACKETS_PER_S))):
            if tick >= due:
                kind, address = next(turns)
                voices = list(itertools.islice(self._voices, kind.legs))
                self._dial(kind(address, voices, round(call_s * PACKETS_PER_S)))
                due += kind.legs * PACKETS_PER_S / legs_per_s
            self._tick()
        return self.placed[before:]

    def wind_down(self, within_s: float) -> None:
        """Let the calls that are up go on for so long at most."""
        for call in self._up:
            call.packets = min(call.packets, len(call.sent) + round(within_s * PACKETS_PER_S))
        for _ in paced(itertools.takewhile(lambda _: self._up, itertools.count())):
            self._tick()

    def _dial(self, call: Call) -> None:
        try:
            call.dial()
        except OSError:
            call.sockets.close()
            self.failures.append((call.dialled, time.time()))
        else:
            self.placed.append(call)
            self._up.append(call)
            self.most_legs = max(self.most_legs, sum(each.legs for each in self._up))

    def _tick(self) -> None:
        self._up = [call for call in self._up if _goes_on(call)]


def _goes_on(call: Call) -> bool:
    with suppress(OSError):  # The agent has gone.
        if len(call.sent) < call.packets:
            call.speak()
            return True
        call.hang_up()
    call.sockets.close()
    return False
