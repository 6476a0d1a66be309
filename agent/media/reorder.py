"""Puts one leg's RTP packets in order, once each. It has no clock: it waits by counting packets."""

from collections import deque
from collections.abc import Sequence

from agent.media.rtp import RtpPacket

PATIENCE = 10
"""How many later packets are held back while one is missing."""
MEMORY = 128
"""How many packets back a duplicate or a latecomer is recognised."""
LONGEST_DROPOUT = 3000
"""A longer step in the sequence numbers is a restart, as in RFC 3550 appendix A.1."""
PROBATION = 4
"""How many packets in a row it takes for another SSRC or numbering to replace the present one."""


Ordered = tuple[RtpPacket, int | None]
"""A packet, and how many sequence numbers it skips: None if it starts a new SSRC or numbering."""


class Reorderer:
    def __init__(self) -> None:
        self.packets = 0
        """Received, without duplicates."""
        self.late = 0
        """Received after being given up."""
        self._seen: set[int] = set()
        self._seen_before: set[int] = set()
        self._ssrc: int | None = None
        self._next = 0
        self._held: dict[int, RtpPacket] = {}
        self._given_up: deque[int] = deque(maxlen=MEMORY)
        self._strays: list[RtpPacket] = []

    def push(self, packet: RtpPacket) -> Sequence[Ordered]:
        """The packets that are now ready. One that comes in order is ready at once."""
        header = packet.header
        if header in self._seen or header in self._seen_before:
            return ()
        self._remember((header,))
        if packet.ssrc == self._ssrc:
            if packet.sequence == self._next and self.settled:
                self._next = self._next + 1 & 0xFFFF
                return ((packet, 0),)
            if self._ahead(packet.sequence) < LONGEST_DROPOUT:
                self._strays.clear()
                self._held[packet.sequence] = packet
                return self._release(PATIENCE)
            if packet.sequence in self._given_up:
                self._given_up.remove(packet.sequence)
                self.late += 1
                return ()
        self._strays.append(packet)
        return self._restart() if self._ssrc is None or len(self._strays) == PROBATION else ()

    @property
    def settled(self) -> bool:
        """Whether no packet is held back."""
        return not (self._held or self._strays)

    def pass_on(self, headers: range) -> None:
        """Take note of packets that came in order while it was settled, and so were not pushed."""
        self._remember(headers)
        self._next = self._next + len(headers) & 0xFFFF

    def flush(self) -> Sequence[Ordered]:
        """Stop waiting, at a pause or at the end."""
        return self._release(0)

    def _remember(self, headers: Sequence[int]) -> None:
        if len(self._seen) >= MEMORY // 2:
            self._seen_before, self._seen = self._seen, set()
        self._seen.update(headers)
        self.packets += len(headers)

    def _ahead(self, sequence: int) -> int:
        return sequence - self._next & 0xFFFF

    def _release(self, keep: int) -> list[Ordered]:
        ready: list[Ordered] = []
        while self._next in self._held or len(self._held) > keep:
            sequence = self._next if self._next in self._held else min(self._held, key=self._ahead)
            skipped = self._ahead(sequence)
            if skipped:
                self._given_up.extend(sequence - back & 0xFFFF for back in range(min(skipped, MEMORY), 0, -1))
            ready.append((self._held.pop(sequence), skipped))
            self._next = sequence + 1 & 0xFFFF
        return ready

    def _restart(self) -> list[Ordered]:
        ready, newest = self._release(0), self._strays[-1]
        near = {
            step: packet
            for packet in self._strays
            if packet.ssrc == newest.ssrc
            and (step := packet.sequence - newest.sequence + PATIENCE & 0xFFFF) <= 2 * PATIENCE
        }
        first = near.pop(min(near))
        self._ssrc, self._next = first.ssrc, first.sequence + 1 & 0xFFFF
        self._held = {packet.sequence: packet for packet in near.values()}
        self._strays.clear()
        self._given_up.clear()
        return [*ready, (first, None), *self._release(PATIENCE)]
