"""What a recording session's metadata has said so far: which calls are in progress, and who sends what."""

import re
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from agent.ingest.signalling.snapshot import MAX_ENTRIES, Snapshot

_UUID = re.compile(r"\b(?!0{32})[0-9a-f]{32}\b")


@dataclass(eq=False)
class RecordedCall:
    """A communication session, in RFC 7865's words. Its parties are named by participant id."""

    call_id: str
    members: list[str] = field(default_factory=list)
    caller: str | None = None
    departed: set[str] = field(default_factory=set)
    """Those who were said to have left."""
    vacated: list[str] = field(default_factory=list)
    """The streams that the last to leave had been sending."""

    def join(self, party: str) -> None:
        """The first to join is the caller, and so is the first to join after the caller has left."""
        self.members.append(party)
        if self.caller is None:
            self.caller = party

    def keep(self, parties: Container[str]) -> None:
        self.members = [party for party in self.members if party in parties]
        if self.caller not in self.members:
            self.caller = None


class Origin(NamedTuple):
    """Where a stream's audio comes from."""

    call: RecordedCall | None
    senders: list[str]
    """Several if they are mixed. None during a hold, or where the metadata does not say."""


class Metadata:
    def __init__(self) -> None:
        self.calls: dict[str, RecordedCall] = {}
        """Those in progress, by session id, with the newest last."""
        self.parties: dict[str, str] = {}
        """The address of record of each participant id."""
        self._streams: dict[str, tuple[str, str]] = {}  # The label and session id of each stream id.
        self._sends: dict[str, list[str]] = {}  # The stream ids of each participant id.
        self._count = 0

    def update(self, snapshot: Snapshot) -> None:
        self._update_calls(snapshot)
        if snapshot.complete:
            self.parties, self._sends = {}, {}
            for call in self.calls.values():
                call.keep(snapshot.parties)
        for party, address in snapshot.parties.items():
            self.parties[party] = address or self.parties.get(party, "")
        for stream in snapshot.ended_streams:
            self._streams.pop(stream, None)
        self._streams |= snapshot.streams
        self._update_members(snapshot)
        self._forget_the_oldest()

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(label for label, _ in self._streams.values() if label.isprintable()))

    def origin(self, label: str | None) -> Origin:
        streams = {stream: key for stream, (name, key) in self._streams.items() if name == label}
        senders = [party for party, sent in self._sends.items() if not streams.keys().isdisjoint(sent)]
        # A party can move to a later call and go on sending a stream that was declared for the earlier one.
        calls = [
            call
            for key, call in self.calls.items()
            if key in streams.values()
            or any(party in call.members and not self._has_stream(party, key) for party in senders)
        ]
        if not calls and not any(streams.values()):
            calls = list(self.calls.values())
        if not calls:
            return Origin(None, [])
        return Origin(calls[-1], [party for party in senders if party in calls[-1].members])

    def _has_stream(self, party: str, key: str) -> bool:
        return any(self._streams[sent][1] == key for sent in self._sends[party] if sent in self._streams)

    def _update_calls(self, snapshot: Snapshot) -> None:
        named = snapshot.calls
        if not named and snapshot.parties and not snapshot.ended_calls:  # Some recorders name no session.
            named = {next(reversed(self.calls), ""): "" if self.calls else snapshot.call_id}
        for key, call in list(self.calls.items()):
            replaced = key not in named or not _same_call(call.call_id, named[key])
            if key in snapshot.ended_calls or (snapshot.complete and replaced):
                del self.calls[key]
        for key, call_id in named.items():
            if key not in self.calls:  # Only the first call can go by the recording session's Call-ID.
                self.calls[key] = RecordedCall(key if self._count else "")
                self._count += 1
            self.calls[key].call_id = call_id or self.calls[key].call_id

    def _update_members(self, snapshot: Snapshot) -> None:
        calls = self.calls.values()
        before = {call: list(call.members) for call in calls}
        for (party, key), present in snapshot.presence.items():
            for call in [self.calls[key]] if key in self.calls else [] if key else calls:
                (call.departed.discard if present else call.departed.add)(party)
        for call in calls:
            call.keep(set(call.members) - call.departed)
            if left := [party for party in before[call] if party not in call.members]:
                call.vacated = self._sends.get(left[0], []) if len(left) == 1 else []
        self._sends |= snapshot.sends
        for party in snapshot.parties | snapshot.sends | {party: None for party, _ in snapshot.presence}:
            for call in self._calls_of(party, snapshot):
                if party in self.parties and party not in call.members and party not in call.departed:
                    call.join(party)
                if party in snapshot.callers and party in call.members:
                    call.caller = party
        for call in calls:
            if len(newcomers := [party for party in call.members if party not in before[call]]) == 1:
                self._succeed(call, newcomers[0])

    def _calls_of(self, party: str, snapshot: Snapshot) -> list[RecordedCall]:
        """Those that the snapshot puts a party in. Where it names none, a new party is in the newest."""
        keys = [key for named, key in snapshot.presence if named == party and key]
        keys += [self._streams[sent][1] for sent in snapshot.sends.get(party, []) if sent in self._streams]
        if calls := [self.calls[key] for key in keys if key in self.calls]:
            return calls
        if not snapshot.ended_calls.isdisjoint(keys):
            return []
        calls = list(self.calls.values())
        return [call for call in calls if party in call.members] or calls[-1:]

    def _succeed(self, call: RecordedCall, newcomer: str) -> None:
        """In RFC 8068's own transfer (3.2.3) the newcomer's streams are never declared. They are the ones
        that the party who left was sending.
        """
        sent = self._sends.get(newcomer)
        if call.vacated and sent != [] and self._streams.keys().isdisjoint(sent or []):
            self._sends[newcomer] = call.vacated
        call.vacated = []

    def _forget_the_oldest(self) -> None:
        _shorten(self.calls, ())
        _shorten(self.parties, {party for call in self.calls.values() for party in call.members})
        self._sends = {party: sent for party, sent in self._sends.items() if party in self.parties}
        for call in self.calls.values():
            call.keep(self.parties)
            call.departed &= self.parties.keys()
        members = (party for call in self.calls.values() for party in call.members)
        _shorten(self._streams, {stream for party in members for stream in self._sends.get(party, [])})


def _shorten(table: dict[str, Any], in_use: Container[str]) -> None:
    for key in sorted(table, key=in_use.__contains__)[:-MAX_ENTRIES]:
        del table[key]


def _same_call(one: str, other: str) -> bool:
    """A Session-ID (RFC 7989) is two UUIDs. They can swap places, and one changes when a party does."""
    return one == other or not (one and other) or bool(set(_UUID.findall(one)) & set(_UUID.findall(other)))
