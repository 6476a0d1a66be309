"""Follows SIP calls, to learn whose audio goes to which address, and in what formats."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from agent.errors import InputError
from agent.ingest.capture.network import Endpoint, host
from agent.ingest.signalling import sdp, sipmessage
from agent.media.formats import Format

MOST_CALLS = 20_000
MOST_ENDPOINTS = 32
"""Per call. The oldest is forgotten."""
MOST_CALLS_PER_ENDPOINT = 8
LONGEST_TEXT = 256
LINGER_S = 2
"""How long a call is remembered after its end and its last packet."""
RINGING_S = 300
SILENT_CALL_S = 3600

_DESCRIBING = ("INVITE", "ACK", "PRACK", "UPDATE")


class _Description(NamedTuple):
    media: sdp.Media
    from_caller: bool


@dataclass(eq=False)
class Call:
    call_id: str
    caller_tag: str
    details: dict[str, str]
    from_start: bool
    """Whether its first INVITE was seen. Otherwise there is no telling who called whom."""
    recording: bool
    """Whether it is a SIPREC session, in which the caller sends both voices."""
    active_s: float
    answered_s: float | None = None
    described: int = 0
    """The version of the dialogs at its latest SDP."""
    over: bool = False
    keyed_by_zrtp: bool = False
    accounted_for: bool = False
    """Whether any leg has been reported for it."""
    endpoints: dict[Endpoint, _Description] = field(default_factory=dict)

    @property
    def expected_codec(self) -> str | None:
        """The codec last agreed on, or None if no audio is due."""
        media = next(reversed(self.endpoints.values())).media if self.endpoints else None
        if media is None or media.direction == "inactive":
            return None
        return next(iter(media.codecs), None)


class Signalling(NamedTuple):
    """What SIP has told of the packets from one address to another."""

    call: Call
    details: dict[str, str]
    formats: dict[int, Format]
    encrypted: bool
    audio: bool


class Dialogs:
    def __init__(self) -> None:
        self.calls: dict[str, Call] = {}
        self.version = 0
        """Goes up whenever `explain` may have a new answer."""
        self._described: dict[Endpoint, list[Call]] = {}  # The latest call last.

    def hear(self, sender: Endpoint, data: bytes, now_s: float) -> None:
        """Take note of a SIP message. A malformed one is ignored, as its receiver would reject it."""
        try:
            message = sipmessage.parse(data)
            if call := self._follow(message, sender, now_s):
                self._learn(call, message)
        except InputError:
            return

    def explain(self, source: Endpoint, destination: Endpoint) -> Signalling | None:
        """Behind NAT only one end is as SDP said, and that is enough. The calls found count as heard."""
        receiving, sending = self._described.get(destination, []), self._described.get(source, [])
        both = [call for call in receiving if call in sending]
        if not (candidates := both or receiving or sending):
            return None
        call = max(candidates, key=lambda call: (not call.over, call.described))
        for candidate in (call, *both):  # A PBX that stays out of the media has two calls for one stream.
            candidate.accounted_for = True
        ends = [call.endpoints[end] for end in (source, destination) if end in call.endpoints]
        from_caller = ends[-1].from_caller != (destination in call.endpoints)
        if len(ends) == 1:
            others = [other for other in call.endpoints.values() if other.from_caller != ends[0].from_caller]
            others = [other for other in others if other.media.kind == ends[0].media.kind][-1:]
            ends = others + ends if destination in call.endpoints else ends + others
        details = dict(call.details)
        if call.from_start and not call.recording:
            details["direction"] = "caller" if from_caller else "callee"
        # The receiver's numbering rules (RFC 3264), so it comes last.
        formats = {number: form for end in ends for number, form in end.media.formats.items()}
        srtp = any(end.media.secure for end in ends) or all(end.media.keyed for end in ends)
        audio = any(end.media.kind == "audio" for end in ends)
        return Signalling(call, details, formats, srtp or call.keyed_by_zrtp, audio)

    def expire(self, now_s: float) -> Iterator[Call]:
        """Forget the calls that are over or long silent."""
        for call in list(self.calls.values()):
            settled = call.answered_s is not None or call.accounted_for
            if now_s - call.active_s > (LINGER_S if call.over else SILENT_CALL_S if settled else RINGING_S):
                self._forget(call)
                yield call

    def _follow(self, message: sipmessage.SipMessage, sender: Endpoint, now_s: float) -> Call | None:
        call_id, status = message.call_id[:LONGEST_TEXT], message.status
        call = self.calls.get(call_id)
        if call is None:
            if not call_id or not (message.method == "INVITE" and (message.body or status is None)):
                return None
            if len(self.calls) == MOST_CALLS:  # Scanners' unanswered INVITEs must not push out real calls.
                unheard = (known for known in self.calls.values() if not known.accounted_for)
                self._forget(next(unheard, next(iter(self.calls.values()))))
            call = self.calls[call_id] = _new_call(call_id, message, sender, now_s)
        call.active_s = now_s
        if message.method == "BYE":
            call.over = True
        elif message.method == "INVITE" and call.answered_s is None:
            call.over = status is not None and status >= 300  # A challenged INVITE comes again.
            if status is not None and 200 <= status < 300:
                call.answered_s = now_s
        return call

    def _learn(self, call: Call, message: sipmessage.SipMessage) -> None:
        if message.method not in _DESCRIBING or (message.status or 0) >= 300:
            return
        from_caller = (_party(message, "from").tag == call.caller_tag) == (message.status is None)
        for body in message.descriptions():
            for media in sdp.parse(body):
                address = media.address
                if media.port and address and not address.is_unspecified and "RTP" in media.protocol:
                    self._describe(call, (address.packed, media.port), _Description(media, from_caller))

    def _describe(self, call: Call, endpoint: Endpoint, description: _Description) -> None:
        known = call.endpoints.get(endpoint)
        if known and known.media.kind == "audio" != description.media.kind:
            return  # Video bundled on the audio's port.
        if known or len(call.endpoints) == MOST_ENDPOINTS:
            self._undescribe(call, endpoint if known else next(iter(call.endpoints)))
        if len(others := self._described.get(endpoint, [])) == MOST_CALLS_PER_ENDPOINT:
            self._undescribe(others[0], endpoint)
        call.endpoints[endpoint] = description
        self._described.setdefault(endpoint, []).append(call)
        call.described = self.version = self.version + 1

    def _undescribe(self, call: Call, endpoint: Endpoint) -> None:
        del call.endpoints[endpoint]
        self._unlist(call, endpoint)

    def _unlist(self, call: Call, endpoint: Endpoint) -> None:
        self._described[endpoint].remove(call)
        if not self._described[endpoint]:
            del self._described[endpoint]

    def _forget(self, call: Call) -> None:
        del self.calls[call.call_id]
        for endpoint in call.endpoints:
            self._unlist(call, endpoint)


def _party(message: sipmessage.SipMessage, header: str) -> sipmessage.Party:
    return sipmessage.Party.parse(message.header(header)[: 4 * LONGEST_TEXT])


def _new_call(call_id: str, message: sipmessage.SipMessage, sender: Endpoint, now_s: float) -> Call:
    caller, callee = _party(message, "from"), _party(message, "to")
    from_start = message.status is None and not callee.tag
    details = {"peer": host(sender)}
    if from_start:
        details |= {"caller": caller.user[:LONGEST_TEXT], "callee": callee.user[:LONGEST_TEXT]}
    return Call(call_id, caller.tag, details, from_start, message.siprec, now_s)
