"""Whose call this is, and who speaks in each of its streams."""

from contextlib import suppress

from agent.errors import InputError
from agent.ingest.signalling import sdp
from agent.ingest.signalling.metadata import Metadata
from agent.ingest.signalling.sipmessage import Party, SipMessage
from agent.ingest.sip.messages import Declined
from agent.media.formats import UNKNOWN_CODEC

ORIGINAL_CALL_ID = ("x-original-call-id", "x-call-id")
"""Headers in which a recorder can be made to pass on the Call-ID of the call that it records."""


class Identity:
    def __init__(self, invite: SipMessage, peer: str) -> None:
        self._invite = invite
        self.peer = peer
        self._metadata = Metadata()
        self.siprec = invite.siprec
        self.offer: list[sdp.Media] = []
        """The streams of the latest offer."""
        self.update(invite)

    def update(self, request: SipMessage) -> None:
        """Take in a request's bodies. An odd one never fails the call: PJSIP has its own say on the SDP."""
        with suppress(InputError):
            for part in request.parts():
                if part.content_type == "application/sdp":
                    self.offer = sdp.parse(part.body)
                elif "metadata" in part.content_type or "recording-session" in part.header(
                    "content-disposition"
                ):
                    self.siprec = True
                    self._metadata.update(part.body)

    @property
    def cut_short(self) -> bool:
        """Whether the INVITE lacks some of its body, as one does that overflows PJSIP's buffer for UDP."""
        length = self._invite.header("content-length")
        return length.isdecimal() and length.lstrip("0") not in ("", str(len(self._invite.body)))

    @property
    def call_id(self) -> str:
        passed_on = [self._invite.header(name) for name in ORIGINAL_CALL_ID]
        known = [*passed_on, self._metadata.call_id] if self.siprec else []
        return next(filter(None, known), self._invite.call_id)

    def details(self, label: str | None = None) -> dict[str, str]:
        """For the events of the stream with this label, or of the whole call. What is unknown is left out."""
        if self.siprec:
            found = {"source": "siprec", "siprec_call_id": self._invite.call_id, **self._participants(label)}
        else:
            caller, callee = (Party.parse(self._invite.header(name)).user for name in ("from", "to"))
            found = {"source": "sip", "caller": caller, "callee": callee, "direction": "caller"}
        return {key: text for key, text in (found | {"peer": self.peer}).items() if text}

    def declined(self, media: sdp.Media) -> Declined:
        offered = f"{', '.join(media.codecs) or 'an unknown codec'} over {media.protocol}"
        detail = f"this build of pjsua2 does not take {offered}: see `sources` in the `ready` event"
        codec = next(iter(media.codecs), UNKNOWN_CODEC)
        return Declined(self.call_id, codec, self.details(media.label), detail)

    def _participants(self, label: str | None) -> dict[str, str]:
        numbers = {
            key: Party.parse(f"<{aor.strip('<>')}>").user for key, aor in self._metadata.parties.items()
        }
        found = dict(zip(("caller", "callee"), numbers.values(), strict=False))
        if label and (sender := self._metadata.sender(label)) is not None:
            direction = "caller" if sender == next(iter(numbers)) else "callee"
            found |= {"direction": direction, direction: numbers[sender]}
        return found | {"label": label or ""}
