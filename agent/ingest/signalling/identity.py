"""Whose call a SIP session carries, and who speaks in each of its streams."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from agent.errors import InputError
from agent.ingest.signalling import snapshot
from agent.ingest.signalling.metadata import Metadata, RecordedCall
from agent.ingest.signalling.sdp import MOST_STREAMS
from agent.ingest.signalling.sipmessage import Party, SipMessage

ORIGINAL_CALL_ID = ("x-original-call-id", "x-call-id")
"""Headers in which a recorder can be made to pass on the Call-ID of the call that it records."""


@dataclass(frozen=True)
class Attribution:
    """Who could be heard in a stream at one time."""

    call_id: str
    details: dict[str, str]
    """For its events. What is unknown is left out."""
    call: RecordedCall | None = None
    senders: dict[str, str] = field(default_factory=dict)
    members: dict[str, str] = field(default_factory=dict)
    """Everybody in the call. Both give the address of record of each participant id."""

    def continue_as(self, later: "Attribution") -> bool:
        """Whether the same people are still speaking in the same call, so that the stream stays one leg."""
        if later.call is not self.call or (self.call and not self.call.departed.isdisjoint(self.senders)):
            return False
        if later.senders:
            return set(later.senders.values()) == set(self.senders.values())
        if self.senders:  # Nobody sends during a hold.
            return set(later.members.values()) >= set(self.senders.values())
        return set(later.members.values()) == set(self.members.values())


class Identity:
    """It knows only the INVITE's headers until `update` is given that INVITE too."""

    def __init__(self, invite: SipMessage, peer: str) -> None:
        self.siprec = invite.siprec
        self._own_id = invite.call_id
        self._peer = peer
        self._caller, self._callee = (Party.parse(invite.header(name)).user for name in ("from", "to"))
        self._metadata: Metadata | None = None
        self._passed_on = ""  # The latest of ORIGINAL_CALL_ID, and the call that it came with.
        self._passed_for: RecordedCall | None = None

    @property
    def between_calls(self) -> bool:
        """Whether the metadata says that no call is in progress, as in a persistent session."""
        return self._metadata is not None and not self._metadata.calls

    @property
    def expected_labels(self) -> Sequence[str | None]:
        """Of the streams to offer to a peer that has made no offer."""
        if self._metadata and self._metadata.labels:
            return self._metadata.labels[:MOST_STREAMS]
        return ("1", "2") if self.siprec else (None,)

    def update(self, request: SipMessage) -> None:
        """Take in a request's metadata. Raises InputError if that can't be read."""
        try:
            for document in request.metadata():
                self.siprec = True
                read = snapshot.parse(document)
                self._metadata = self._metadata or Metadata()
                self._metadata.update(read)
        except InputError as error:
            raise InputError(f"the SIPREC metadata cannot be read: {error}") from None
        finally:
            self._read_headers(request)

    def speakers(self, label: str | None = None) -> Attribution:
        """In the stream with this label, or in the whole call."""
        if not self.siprec:
            parties = {"caller": self._caller, "callee": self._callee, "direction": "caller"}
            return Attribution(self._own_id, self._details("sip", **parties))
        own = self._details("siprec", siprec_call_id=self._own_id, label=label or "")
        call, senders = self._metadata.origin(label) if self._metadata else (None, [])
        passed_on = self._passed_on if call is self._passed_for else ""
        if not call or not self._metadata:
            return Attribution(passed_on or self._own_id, own)
        members = {party: self._metadata.parties[party] for party in call.members}
        roles = {party: "caller" if party == call.caller else "callee" for party in members}
        speaker = senders if len(senders) == 1 else []
        numbers = {roles[party]: _number(members[party]) for party in [*reversed(members), *speaker]}
        details = own | {role: number for role, number in numbers.items() if number}
        details |= {"direction": roles[speaker[0]]} if speaker else {}
        sending = {party: members[party] for party in senders}
        return Attribution(passed_on or call.call_id or self._own_id, details, call, sending, members)

    def _read_headers(self, request: SipMessage) -> None:
        """A header that is repeated unchanged in a later call's request is still about the earlier call."""
        newest = next(reversed(self._metadata.calls.values()), None) if self._metadata else None
        passed_on = next(filter(None, map(request.header, ORIGINAL_CALL_ID)), self._passed_on)
        if passed_on != self._passed_on or self._passed_for is None:
            self._passed_on, self._passed_for = passed_on, newest

    def _details(self, source: str, **known: str) -> dict[str, str]:
        return {key: text for key, text in {"source": source, **known, "peer": self._peer}.items() if text}


def _number(address_of_record: str) -> str:
    return Party.parse(f"<{address_of_record.strip('<>')}>").user
