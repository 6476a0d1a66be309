"""The legs of one call or recording session. Both `[sip]` and `[siprec]` feed theirs through this."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from agent.errors import InputError
from agent.events.types import CallRefused, RefusalReason, SourceError
from agent.ingest.signalling.identity import Attribution, Identity
from agent.ingest.signalling.sipmessage import SipMessage
from agent.ingest.source import Consumer, OpenLeg, new_leg_id
from agent.leg import LegInfo
from agent.media import rtp
from agent.media.formats import Format
from agent.media.rtpstream import RtpStream

READ_S = 0.1
"""How often media is read. Waking costs far more than a packet does, and a leg works in steps this long."""
PAUSE_S = 0.5
"""After this long with no packet, what is held back for reordering is let go."""
STRAGGLERS = 25
"""So many packets may still come after a call has ended. More than that is somebody else's audio."""
GONE = (408, 481, 503)
"""The answers to a probe that mean that the call is over: none at all, no such call, and no connection."""
REASONS: dict[int, RefusalReason] = {403: "not_allowed", 486: "call_limit", 488: "codec", 503: "call_limit"}


class Agreed(NamedTuple):
    """An audio stream that was accepted."""

    label: str | None
    codec: str
    formats: Mapping[int, Format]


class Declined(NamedTuple):
    """An audio stream that could not be accepted, with the reason and detail of its `defer`."""

    label: str | None
    codec: str
    reason: str
    detail: str


Streams = Mapping[int, Agreed | Declined]
"""The outcome of an offer and its answer, by the place of each stream's m= line."""


class _Stream:
    """One m= line. It carries one leg after another, and has none between calls."""

    def __init__(self, agreed: Agreed) -> None:
        self.agreed = agreed
        self.removed = False
        self.speakers: Attribution | None = None  # Of its latest leg.
        self.receiver: RtpStream | None = None
        self.unclaimed: list[bytes] = []
        self.flush_s: float | None = None

    def end_leg(self) -> None:
        receiver, self.receiver = self.receiver, None
        if receiver:
            receiver.end()


class Session:
    """A request's metadata and SDP take effect together, at the next call of any other method."""

    def __init__(self, consumer: Consumer, invite: SipMessage, peer: str) -> None:
        self._consumer = consumer
        self._identity = Identity(invite, peer)
        self._pair = new_leg_id()
        self._streams: dict[int, _Stream] = {}
        self._declined: dict[int, Declined] = {}
        self._negotiated: Streams | None = None
        self._changed = False

    @property
    def expected_labels(self) -> Sequence[str | None]:
        return self._identity.expected_labels

    def describe(self, request: SipMessage) -> None:
        """Take in the metadata of the INVITE or a later request. What can't be read is only reported."""
        self._settle()
        self._changed = True
        try:
            self._identity.update(request)
        except InputError as error:
            self.complain(str(error))

    def negotiate(self, streams: Streams) -> None:
        self._negotiated, self._changed = streams, True

    def receive(self, index: int, packets: Iterable[bytes], now_s: float) -> None:
        """Take a stream's latest RTP, decrypted."""
        self._settle()
        if not (stream := self._streams.get(index)):
            return
        stream.flush_s = now_s + PAUSE_S
        if not stream.receiver:
            stream.unclaimed += filter(rtp.is_rtp, packets)
            if len(packets := stream.unclaimed) <= STRAGGLERS:
                return
        receiver = stream.receiver or self._begin_leg(stream)
        for data in packets:
            receiver.receive(data, now_s)

    def tick(self, now_s: float) -> None:
        self._settle()
        for stream in self._streams.values():
            if stream.flush_s is not None and now_s > stream.flush_s:
                stream.flush_s, stream.unclaimed = None, []
                if stream.receiver:
                    stream.receiver.flush()

    def abandon(self, reason: str, detail: str, index: int | None = None) -> None:
        """Give up the present leg of one stream, or of them all."""
        self._settle()
        for place, stream in self._streams.items():
            if stream.receiver and index in (place, None):
                stream.receiver.abandon(reason, detail=detail)

    def complain(self, error: str) -> None:
        speakers = self._identity.speakers()
        source, peer = speakers.details["source"], speakers.details["peer"]
        self._consumer.report(SourceError(source=source, peer=peer, call_id=speakers.call_id, error=error))

    def refuse(self, status: int) -> None:
        """The INVITE was turned away with this status."""
        speakers = self._identity.speakers()
        about: dict[str, Any] = {"call_id": speakers.call_id, **speakers.details}
        self._consumer.report(CallRefused(reason=REASONS.get(status, "bad_request"), status=status, **about))
        self.close()

    def close(self) -> None:
        self._settle()
        for stream in self._streams.values():
            if not stream.speakers:  # Every stream that was accepted is accounted for.
                self._begin_leg(stream)
            stream.end_leg()
        self._streams.clear()

    def _settle(self) -> None:
        if self._changed:
            self._changed = False
            if self._negotiated is not None:
                self._take(self._negotiated)
                self._negotiated = None
            self._follow_speakers()

    def _take(self, streams: Streams) -> None:
        for index, stream in self._streams.items():
            if not isinstance(streams.get(index), Agreed):
                stream.removed = True
                stream.end_leg()
        for index, outcome in streams.items():
            if isinstance(outcome, Agreed):
                stream = self._streams.setdefault(index, _Stream(outcome))
                if stream.removed or outcome.label not in (None, stream.agreed.label):
                    stream.end_leg()
                    stream.removed, stream.speakers = False, None
                # Packets that were sent before the change may still come.
                formats = {**stream.agreed.formats, **outcome.formats}
                stream.agreed = Agreed(outcome.label or stream.agreed.label, outcome.codec, formats)
                if stream.receiver:
                    stream.receiver.formats = formats
            elif self._declined.get(index) != outcome:
                self._declined[index] = outcome
                leg = self._open(self._identity.speakers(outcome.label), outcome.codec)
                leg.abandon(outcome.reason, detail=outcome.detail)
                leg.end()

    def _follow_speakers(self) -> None:
        """A stream stays one leg through hold and codec changes, until somebody else speaks in it."""
        due = []
        for stream in self._streams.values():
            before, now = stream.speakers, self._identity.speakers(stream.agreed.label)
            if before and stream.receiver and before.continue_as(now):
                continue
            stream.end_leg()
            begun = now.senders or (now.call and now.call is not before.call) if before else True
            if begun and not stream.removed and not self._identity.between_calls:
                due.append(stream)
        for stream in due:  # Only now, so that the legs which they replace have left their pair.
            self._begin_leg(stream)

    def _begin_leg(self, stream: _Stream) -> RtpStream:
        speakers = stream.speakers = self._identity.speakers(stream.agreed.label)
        paired = self._identity.siprec and len(self._streams) > 1 and len(speakers.senders) <= 1
        leg = self._open(
            speakers, stream.agreed.codec, f"{self._pair}-{id(speakers.call)}" if paired else None
        )
        stream.receiver, stream.unclaimed = RtpStream(leg, stream.agreed.formats), []
        return stream.receiver

    def _open(self, speakers: Attribution, codec: str, pair: str | None = None) -> OpenLeg:
        return self._consumer.open(LegInfo(new_leg_id(), speakers.call_id, codec, speakers.details, pair))
