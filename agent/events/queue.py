"""The events that wait for one destination."""

import time
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field

from agent.events.destination import Record
from agent.events.severity import Priority


@dataclass(slots=True)
class Entry:
    record: Record
    queued_at: float = field(default_factory=time.monotonic)
    sent_at: float = 0.0
    refusals: int = 0


class EventQueue:
    """First in, first out. It also finds the entry that is least worth keeping, in constant time."""

    def __init__(self) -> None:
        self._entries: OrderedDict[str, Entry] = OrderedDict()
        self._by_priority: list[OrderedDict[str, Entry]] = [OrderedDict() for _ in Priority]

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._entries.values())

    def add(self, entry: Entry, *, first: bool = False) -> None:
        for entries in (self._entries, self._by_priority[entry.record.priority]):
            entries[entry.record.id] = entry
            entries.move_to_end(entry.record.id, last=not first)

    def take(self, entry: Entry) -> Entry:
        for entries in (self._entries, self._by_priority[entry.record.priority]):
            entries.pop(entry.record.id, None)
        return entry

    def with_priority(self, priority: Priority) -> list[Entry]:
        return list(self._by_priority[priority].values())

    def least_important(self) -> Entry:
        return next(entry for entries in self._by_priority for entry in entries.values())
