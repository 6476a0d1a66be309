"""Joins IP fragments, in any order, in bounded memory."""

from collections.abc import Hashable
from dataclasses import dataclass, field

MOST_DATAGRAMS = 256
MOST_FRAGMENTS = 128
LONGEST_BYTES = 65535
PATIENCE_S = 5


@dataclass
class _Datagram:
    began_s: float
    pieces: dict[int, bytes] = field(default_factory=dict)
    length: int | None = None


class Defragmenter:
    def __init__(self) -> None:
        self._partial: dict[Hashable, _Datagram] = {}

    def add(self, key: Hashable, offset: int, data: bytes, last: bool, time_s: float) -> bytes | None:
        """The whole payload, once this fragment completes it."""
        datagram = self._partial.pop(key, None)
        if datagram is None or time_s - datagram.began_s > PATIENCE_S:
            datagram = _Datagram(time_s)
        datagram.pieces[offset] = data
        if last:
            datagram.length = offset + len(data)
        held = sum(map(len, datagram.pieces.values()))
        if held > 2 * LONGEST_BYTES or len(datagram.pieces) > MOST_FRAGMENTS:
            return None
        if datagram.length is not None and held >= datagram.length:
            whole = bytearray()
            for start, piece in sorted(datagram.pieces.items()):
                if start <= len(whole):
                    whole += piece[len(whole) - start :]
            if len(whole) >= datagram.length:
                return bytes(whole[: datagram.length])
        if len(self._partial) == MOST_DATAGRAMS:
            del self._partial[next(iter(self._partial))]
        self._partial[key] = datagram
        return None
