"""Follows the TCP connections that carry SIP, from wherever the capture joins them."""

from dataclasses import dataclass, field

from agent.ingest.capture.network import Endpoint, Packet
from agent.ingest.signalling.sipmessage import START_LINE, Framer

SIP_PORT = 5060
MOST_CONNECTIONS = 256
"""Of those in the middle of a message. One that is forgotten is picked up again at its next message."""
MOST_EARLY_SEGMENTS = 8
LONGEST_RETRANSMISSION = 1 << 20
_SYN = 2

Overheard = tuple[Endpoint, bytes]
"""A message, after its sender."""


@dataclass
class _ByteStream:
    next_sequence: int
    framer: Framer = field(default_factory=Framer)
    early: dict[int, bytes] = field(default_factory=dict)
    stalled: bool = False

    def ahead(self, sequence: int) -> int:
        return (sequence - self.next_sequence + (1 << 31)) % (1 << 32) - (1 << 31)

    def drain(self, keep: int) -> list[bytes]:
        """The messages that are now whole. Gaps are given up until only `keep` segments wait."""
        messages: list[bytes] = []
        for sequence in sorted(self.early, key=self.ahead):
            if self.ahead(sequence) > 0:
                if len(self.early) <= keep:
                    break
                self.next_sequence, self.framer = sequence, Framer()
            fresh = self.early.pop(sequence)[-self.ahead(sequence) :]
            self.next_sequence += len(fresh)
            messages += self.framer.feed(fresh)
        self.stalled &= bool(self.early)
        return messages


class SipConnections:
    def __init__(self) -> None:
        self._directions: dict[tuple[Endpoint, Endpoint], _ByteStream] = {}

    def feed(self, packet: Packet) -> list[Overheard]:
        sequence, key = packet.tcp_sequence or 0, (packet.source, packet.destination)
        if packet.tcp_flags & _SYN:
            self._directions.pop(key, None)
        if not packet.payload:
            return []
        direction = self._directions.pop(key, None)
        if direction is None or abs(direction.ahead(sequence)) > LONGEST_RETRANSMISSION:
            if SIP_PORT not in (key[0][1], key[1][1]) and not START_LINE.match(
                packet.payload.lstrip(b"\r\n")
            ):
                return []
            direction = _ByteStream(sequence)
        if len(self._directions) == MOST_CONNECTIONS:
            idle = (known for known, other in self._directions.items() if not other.framer.buffered)
            del self._directions[next(idle, next(iter(self._directions)))]
        self._directions[key] = direction
        direction.early[sequence] = max(packet.payload, direction.early.get(sequence, b""), key=len)
        return [(packet.source, message) for message in direction.drain(MOST_EARLY_SEGMENTS)]

    def skip_gaps(self) -> list[Overheard]:
        """Give up on segments that were already missing at the last call: the capture dropped them."""
        overheard = []
        for (source, _), direction in self._directions.items():
            if direction.stalled:
                overheard += [(source, message) for message in direction.drain(0)]
            direction.stalled = bool(direction.early)
        return overheard
