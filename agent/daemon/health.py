"""Whether the pipeline is moving. The watchdog and the health endpoint both go by this."""

import threading
import time

from agent.daemon.pool import Pool

STUCK_S = 60.0


class Pulse(threading.Event):
    """One source's `stop`. A source that is at work keeps looking at it."""

    def __init__(self) -> None:
        super().__init__()
        self.seen = time.monotonic()

    def is_set(self) -> bool:
        self.seen = time.monotonic()
        return super().is_set()

    def wait(self, timeout: float | None = None) -> bool:
        super().wait(timeout)
        return self.is_set()


class Health:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._pulses: dict[str, Pulse] = {}

    def watch(self, source: str) -> Pulse:
        self._pulses = self._pulses | {source: Pulse()}  # Other threads may be reading the old one.
        return self._pulses[source]

    def stuck(self) -> list[str]:
        """The parts that have not moved for `STUCK_S`. Being overloaded is not being stuck."""
        moved = {name: pulse.seen for name, pulse in self._pulses.items()} | {
            "pool": self._pool.oldest_turn()
        }
        return [name for name, when in moved.items() if time.monotonic() - when > STUCK_S]
