"""Follows SIP calls, to learn whose audio goes to which address, and in what formats."""

from collections.abc import Iterator
from contextlib import suppress

from agent.errors import InputError
from agent.ingest.capture.directory import Directory, Match
from agent.ingest.capture.network import Endpoint, host
from agent.ingest.capture.overheard import Description, OverheardCall, Protection, Signalling
from agent.ingest.signalling import sdp, sipmessage

MOST_CALLS = 20_000
LONGEST_TEXT = 256
LINGER_S = 2
"""How long a call is remembered after its end and its last packet."""
RINGING_S = 300
SILENT_CALL_S = 3600

_DESCRIBING = ("INVITE", "ACK", "PRACK", "UPDATE")


class Dialogs:
    def __init__(self) -> None:
        self.calls: dict[str, OverheardCall] = {}
        self._directory = Directory()
        self._descriptions = 0

    def hear(self, sender: Endpoint, data: bytes, now_s: float) -> OverheardCall | None:
        """Take note of a SIP message. Returns its call, if `explain` may now have a new answer about that.

        A malformed message is ignored, as its receiver would reject it.
        """
        call, before = None, self._descriptions
        with suppress(InputError):
            message = sipmessage.parse(data)
            if call := self._follow(message, sender, now_s):
                self._learn(call, message, sender[0])
        return call if self._descriptions != before else None

    def explain(
        self, source: Endpoint, destination: Endpoint, known: OverheardCall | None = None
    ) -> Signalling | None:
        """The call that is found counts as heard. `known` is the flow's call so far."""
        match = self._directory.by_address(source, destination) or self._directory.by_port(
            source, destination, known
        )
        return _told_by(match) if match else None

    def explain_new(self, source: Endpoint, destination: Endpoint, payload_type: int) -> Signalling | None:
        """For a flow that has only just begun, and that `explain` knows nothing of."""
        match = self._directory.by_hosts(source[0], destination[0], payload_type)
        return _told_by(match) if match else None

    def expire(self, now_s: float) -> Iterator[OverheardCall]:
        """Forget the calls that are over or long silent."""
        for call in list(self.calls.values()):
            settled = call.answered_s is not None or call.accounted_for
            if now_s - call.active_s > (LINGER_S if call.over else SILENT_CALL_S if settled else RINGING_S):
                self._forget(call)
                yield call

    def _follow(self, message: sipmessage.SipMessage, sender: Endpoint, now_s: float) -> OverheardCall | None:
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

    def _learn(self, call: OverheardCall, message: sipmessage.SipMessage, sender: bytes) -> None:
        if message.method not in _DESCRIBING or (message.status or 0) >= 300:
            return
        request = message.status is None
        streams = [
            ((media.address.packed, media.port), media)
            for body in message.descriptions()
            for media in sdp.parse(body)
            if media.port and media.address and not media.address.is_unspecified and "RTP" in media.protocol
        ]
        if request and (message.method == "INVITE" or (message.method == "UPDATE" and streams)):
            call.offer_due = not streams
        if not streams:
            return
        offer = request != call.offer_due and message.method != "ACK"
        audio = [media for _, media in streams if media.kind == "audio"]
        if offer:
            call.keys_offered = any(media.secure or media.keyed for media in audio)
        from_caller = (_party(message, "from").tag == call.caller_tag) == request
        call.described = self._descriptions = self._descriptions + 1
        for endpoint, media in streams:
            protection = _offered(audio) if offer else _answered(media, call)
            self._directory.add(
                call, endpoint, Description(media, from_caller, protection, call.described), sender
            )

    def _forget(self, call: OverheardCall) -> None:
        del self.calls[call.call_id]
        self._directory.remove(call)


def _offered(audio: list[sdp.Media]) -> Protection:
    """Some phones make SRTP optional by offering the same audio twice, with and without it."""
    if not any(media.secure or media.keyed for media in audio):
        return Protection.CLEAR
    return Protection.DEMANDED if all(media.secure for media in audio) else Protection.OFFERED


def _answered(media: sdp.Media, call: OverheardCall) -> Protection:
    return Protection.ENCRYPTED if media.secure or (media.keyed and call.keys_offered) else Protection.CLEAR


def _told_by(match: Match) -> Signalling:
    call, sender, receiver = match
    ends = [call.endpoints[end] for end in (sender, receiver) if end]
    from_caller = ends[-1].from_caller != (receiver is not None)
    if len(ends) == 1:
        others = [other for other in call.endpoints.values() if other.from_caller != ends[0].from_caller]
        others = [other for other in others if other.media.kind == ends[0].media.kind][-1:]
        ends = others + ends if receiver else ends + others
    details = dict(call.details)
    if call.from_start and not call.recording:
        details["direction"] = "caller" if from_caller else "callee"
    # The receiver's numbering rules (RFC 3264), so it comes last.
    formats = {number: form for end in ends for number, form in end.media.formats.items()}
    latest = max(ends, key=lambda end: end.number)
    protection = Protection.ENCRYPTED if call.keyed_by_zrtp else latest.protection
    if audio := any(end.media.kind == "audio" for end in ends):
        call.accounted_for = True
        call.sending.add(from_caller)
    return Signalling(call, details, formats, protection, audio, from_caller)


def _party(message: sipmessage.SipMessage, header: str) -> sipmessage.Party:
    return sipmessage.Party.parse(message.header(header)[: 4 * LONGEST_TEXT])


def _new_call(call_id: str, message: sipmessage.SipMessage, sender: Endpoint, now_s: float) -> OverheardCall:
    caller, callee = _party(message, "from"), _party(message, "to")
    from_start = message.status is None and not callee.tag
    details = {"peer": host(sender)}
    if from_start:
        details |= {"caller": caller.user[:LONGEST_TEXT], "callee": callee.user[:LONGEST_TEXT]}
    return OverheardCall(call_id, caller.tag, details, from_start, message.siprec, now_s)
