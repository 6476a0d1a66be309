"""One SIP dialog (RFC 3261 12 to 15), on the side that was called."""

import re
import secrets
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from agent.errors import InputError
from agent.ingest.signalling.session import GONE, Session
from agent.ingest.signalling.sipmessage import SipMessage, compose, split_address
from agent.ingest.siprec import messages
from agent.ingest.siprec.messages import CAPABILITIES, Flow, Refusal
from agent.ingest.siprec.ports import NoPort, Port
from agent.ingest.siprec.streams import NotAcceptable, Streams
from agent.ingest.siprec.timer import SessionTimer
from agent.ingest.siprec.transactions import Retransmission
from agent.settings import SiprecSettings


class _Asked(NamedTuple):
    """A request of the server's own that awaits its response."""

    method: str
    branch: str
    sending: Retransmission
    time_s: float


class Dialog:
    def __init__(
        self,
        invite: SipMessage,
        flow: Flow,
        session: Session,
        settings: SiprecSettings,
        open_port: Callable[[], Port],
    ) -> None:
        self.tag = secrets.token_hex(8)
        self.call_id = invite.call_id
        self.flow = flow
        self.over = False
        self._session = session
        self._settings = settings
        self._streams = Streams(session, flow.local.host, open_port, settings.allows)
        self._timer = SessionTimer()
        self._parties = f"From: {invite.header('to')};tag={self.tag}", f"To: {invite.header('from')}"
        self._routes = invite.values("record-route")
        self._target = _uri(invite.header("from")) or f"sip:{flow.peer}"
        self._previous_hop = flow.peer
        self._refresh_by = "UPDATE" if "UPDATE" in map(str.upper, invite.values("allow")) else "INVITE"
        self._their_sequence, self._own_sequence = -1, 0
        self._unacknowledged: tuple[int | None, Retransmission] | None = None
        self._answer_due: int | None = None  # The CSeq of the ACK that will bring it.
        self._asked: _Asked | None = None
        self._asked_again = False
        self._heard_s = self._active_s = 0.0  # When media last came, and when anything did.

    def handle(self, request: SipMessage, flow: Flow, now_s: float) -> bytes:
        """Act on a request and send its 200, which is also returned. Raises Refusal."""
        first = self._their_sequence < 0
        if (request.sequence or 0) < self._their_sequence:
            raise Refusal(500, messages.warning("the CSeq is lower than an earlier one"))
        self._their_sequence = request.sequence or 0
        self._previous_hop, self._active_s = messages.reply_address(request, flow), now_s
        self.flow = flow.to(self._previous_hop)
        self._receive(now_s)  # A request must not overtake the audio that was sent before it.
        headers, body = list(CAPABILITIES), ""
        if request.method == "BYE":
            self.close()
        elif not first and request.method != "OPTIONS":
            self._session.describe(request)
        if request.method in ("INVITE", "UPDATE"):
            self._timer.check(request)
            body = self._negotiate(request)
            self._target = _uri(request.header("contact")) or self._target
            headers += [self._contact(), *self._timer.accept(request, now_s)]
            headers += [f"Record-Route: {route}" for route in request.values("record-route")]
        response = messages.response(request, flow.peer, 200, self.tag, headers, body)
        if request.method == "INVITE":  # On every transport, since a later hop may be UDP.
            self._unacknowledged = request.sequence, Retransmission(self.flow, response, now_s, repeat=True)
        else:
            self.flow.send(response)
        return response

    def acknowledged(self, ack: SipMessage, now_s: float) -> None:
        if self._unacknowledged and self._unacknowledged[0] == ack.sequence:
            self._unacknowledged = None
        if self._answer_due is not None and self._answer_due == ack.sequence and not self.over:
            self._answer_due = None
            if ack.body:
                self._session.describe(ack)
            self._take_answer(ack)
            if not self._streams.agreed:
                self._session.complain("the ACK has no usable SDP answer")
                self.hang_up(now_s)

    def responded(self, response: SipMessage, now_s: float) -> None:
        status, branch = response.status or 0, messages.branch(response)
        if response.method == "INVITE" and status >= 200:  # Each time, as the last ACK may have been lost.
            own = branch if status >= 300 else _new_branch()
            self._next_hop().send(self._compose("ACK", own, sequence=response.sequence))
        if status < 200 or not self._asked or branch != self._asked.branch:
            return
        if status < 300 and self._asked.method in ("INVITE", "UPDATE"):
            self._timer.refreshed(response, now_s)
            self._take_answer(response)
        self._concluded(self._asked, status, now_s)

    def tick(self, now_s: float) -> None:
        if self._asked and not self._asked.sending.tick(now_s):
            self._unanswered(self._asked, now_s)
        if self.over:
            return
        self._receive(now_s)
        self._session.tick(now_s)
        if self._unacknowledged and not self._unacknowledged[1].tick(now_s):
            self._unacknowledged = None
            if self._heard_s < self._active_s and not self.flow.closed:  # Media shows that the 200 arrived.
                return self.hang_up(now_s)
        if now_s > self._timer.expires_s:
            self.hang_up(now_s)
        elif not self._asked and now_s > self._timer.refresh_s:
            offer = self._streams.offer() if self._refresh_by == "INVITE" else ""
            self._ask(self._refresh_by, now_s, [self._contact(), *self._timer.refresh(now_s)], offer)
        elif not self._asked and now_s > max(self._heard_s, self._active_s) + self._settings.probe_s:
            self._ask("OPTIONS", now_s)  # Silence alone proves nothing: the call may be on hold.

    @property
    def finished(self) -> bool:
        """Whether it is over, and no BYE of its own awaits a response."""
        return self.over and not self._asked

    def hang_up(self, now_s: float) -> None:
        """Send BYE. For SIPREC that ends the recording, and not the recorded call."""
        if not self.over:
            self._receive(now_s)
            self.close()
            self._ask("BYE", now_s)

    def fail(self, detail: str) -> None:
        try:
            self._session.abandon("error", detail)
        finally:
            self.close()

    def close(self) -> None:
        self.over, self._asked, self._unacknowledged = True, None, None
        self._streams.close()
        self._session.close()

    def _receive(self, now_s: float) -> None:
        if self._streams.receive(now_s):
            self._heard_s = now_s

    def _negotiate(self, request: SipMessage) -> str:
        try:
            if offers := request.descriptions():
                answer, self._answer_due = self._streams.answer(offers[0]), None
                return answer
            if request.body and not request.metadata() and not request.content_type.startswith("multipart/"):
                raise Refusal(415, *CAPABILITIES)
            if request.method == "INVITE":
                offer, self._answer_due = self._streams.offer(self._session.expected_labels), request.sequence
                return offer
        except InputError as error:
            raise Refusal(400, messages.warning(str(error))) from None
        except NotAcceptable:
            raise Refusal(488, messages.warning("none of the streams can be received")) from None
        except NoPort:
            raise Refusal(503, messages.warning("no media port can be opened")) from None
        return ""

    def _take_answer(self, message: SipMessage) -> None:
        """Without a usable one, the earlier agreement stands."""
        with suppress(InputError):
            for answer in message.descriptions()[:1]:
                self._streams.answered(answer)

    def _unanswered(self, asked: _Asked, now_s: float) -> None:
        """A connection may have died unnoticed while the call lives, so a new one is tried, once."""
        if asked.sending.flow.closed and not self._asked_again and not self.over:
            self._asked_again = True
            self._ask("OPTIONS", now_s)
        else:
            self._concluded(asked, 408, now_s)

    def _concluded(self, asked: _Asked, status: int, now_s: float) -> None:
        self._asked, self._asked_again, self._active_s = None, False, now_s
        if status in GONE and self._heard_s < asked.time_s:  # Media since then outweighs the failure.
            self.hang_up(now_s)

    def _ask(self, method: str, now_s: float, headers: Iterable[str] = (), body: str = "") -> None:
        self._own_sequence += 1
        flow, branch = self._next_hop(), _new_branch()
        request = self._compose(method, branch, [*CAPABILITIES, *headers], body)
        self._asked = _Asked(
            method, branch, Retransmission(flow, request, now_s, flow.protocol == "UDP"), now_s
        )

    def _next_hop(self) -> Flow:
        """No request goes to an address that is not allowed. The hop before knows the way, as behind NAT."""
        uri = _uri(self._routes[0]) if self._routes else self._target
        address = messages.uri_address(uri, self.flow)
        self.flow = self.flow.to(
            address if address and self._settings.allows(address.host) else self._previous_hop
        )
        return self.flow

    def _contact(self) -> str:
        secure = self._target.lower().startswith("sips:") and self.flow.protocol == "TLS"
        uri = f"ringtrue@{self.flow.local}"
        uri = f"sips:{uri}" if secure else f"sip:{uri};transport={self.flow.protocol.lower()}"
        return f"Contact: <{uri}>;+sip.srs"

    def _compose(
        self,
        method: str,
        branch: str,
        headers: Iterable[str] = (),
        body: str = "",
        sequence: int | None = None,
    ) -> bytes:
        lines = [
            f"Via: SIP/2.0/{self.flow.protocol} {self.flow.local};branch={branch};rport",
            *(f"Route: {route}" for route in self._routes),
            "Max-Forwards: 70",
            *self._parties,
            f"Call-ID: {self.call_id}",
            f"CSeq: {sequence or self._own_sequence} {method}",
        ]
        return compose(f"{method} {self._target} SIP/2.0", [*lines, *headers], body)


def _uri(header: str) -> str:
    """Nothing if it could not stand in a request line."""
    uri = split_address(header)[0]
    return uri if re.fullmatch("[!-~]{1,2048}", uri) else ""


def _new_branch() -> str:
    return f"z9hG4bK{secrets.token_hex(8)}"
