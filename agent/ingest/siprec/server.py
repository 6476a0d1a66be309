"""The user agent server (RFC 3261 8.2): it checks each request, and finds its dialog or makes one."""

import logging
import secrets
from collections.abc import Callable
from functools import partial

from agent.errors import InputError
from agent.events.types import SourceError
from agent.ingest.signalling import sipmessage
from agent.ingest.signalling.session import Session
from agent.ingest.signalling.sipmessage import Party, SipMessage
from agent.ingest.siprec import messages
from agent.ingest.siprec.dialog import Dialog
from agent.ingest.siprec.messages import CAPABILITIES, EXTENSIONS, METHODS, Flow, Refusal
from agent.ingest.siprec.ports import Port
from agent.ingest.siprec.transactions import Responses
from agent.ingest.source import Consumer
from agent.settings import SiprecSettings

log = logging.getLogger(__name__)


class Server:
    def __init__(self, settings: SiprecSettings, consumer: Consumer, open_port: Callable[[], Port]) -> None:
        self._settings = settings
        self._consumer = consumer
        self._open_port = open_port
        self._responses = Responses()
        self._dialogs: dict[str, Dialog] = {}  # By the server's own tag.

    @property
    def flows(self) -> set[Flow]:
        """Those that calls are using."""
        return {dialog.flow for dialog in self._dialogs.values()}

    def receive(self, data: bytes, flow: Flow, now_s: float) -> None:
        try:
            message = sipmessage.parse(data)
        except InputError:  # A keep-alive, most often.
            return
        allowed = self._settings.allows(flow.peer.host)
        dialog = self._dialog_of(message) if allowed else None
        if not messages.answerable(message):
            if allowed and message.method == "INVITE":
                self._complain(flow, "an INVITE lacks its Via, From, To, Call-ID or CSeq")
        elif message.status is None and message.method != "ACK":
            self._guard(dialog, partial(self._respond, message, flow, dialog, allowed, now_s))
        elif dialog:
            self._guard(
                dialog, partial(dialog.responded if message.status else dialog.acknowledged, message, now_s)
            )

    def tick(self, now_s: float) -> None:
        for dialog in list(self._dialogs.values()):
            self._guard(dialog, partial(dialog.tick, now_s))
            if dialog.finished:
                del self._dialogs[dialog.tag]
        self._responses.expire(now_s)

    def hang_up(self, now_s: float) -> None:
        for dialog in self._dialogs.values():
            self._guard(dialog, partial(dialog.hang_up, now_s))

    def _complain(self, flow: Flow, error: str) -> None:
        self._consumer.report(SourceError(source="siprec", peer=flow.peer.host, error=error))

    def _guard(self, dialog: Dialog | None, work: Callable[[], None]) -> None:
        """A fault in one call never touches the others."""
        try:
            work()
        except Exception as error:
            log.exception("a SIP session failed")
            self._consumer.report(SourceError(source="siprec", error=repr(error)))
            if dialog:
                self._guard(None, partial(dialog.fail, repr(error)))

    def _dialog_of(self, message: SipMessage) -> Dialog | None:
        dialog = self._dialogs.get(Party.parse(message.header("from" if message.status else "to")).tag)
        return dialog if dialog and dialog.call_id == message.call_id else None

    def _respond(
        self, request: SipMessage, flow: Flow, dialog: Dialog | None, allowed: bool, now_s: float
    ) -> None:
        back = flow.to(messages.reply_address(request, flow))
        earlier = self._responses.find(request) if allowed else None
        if earlier and earlier.branch == messages.branch(request):
            return back.send(earlier.response)
        tag, in_dialog = secrets.token_hex(8), bool(Party.parse(request.header("to")).tag)
        begins = request.method == "INVITE" and not in_dialog
        if begins and earlier and earlier.tag in self._dialogs:  # It has come by two routes.
            return back.send(messages.response(request, flow.peer, 482, tag))
        session = Session(self._consumer, request, flow.peer.host) if begins else None
        if session and allowed:
            session.describe(request)
        try:
            _check(request, allowed)
            if session:
                dialog = self._begin(request, flow, session)
            if request.method == "CANCEL":  # The INVITE has been answered, so this has no effect (9.2).
                if not (invite := self._responses.find(request, "INVITE")):
                    raise Refusal(481)
                back.send(response := messages.response(request, flow.peer, 200, invite.tag))
            elif dialog and not dialog.over:
                tag, response = dialog.tag, dialog.handle(request, flow, now_s)
            elif request.method == "OPTIONS" and not in_dialog:
                back.send(response := messages.response(request, flow.peer, 200, tag, CAPABILITIES))
            else:
                raise Refusal(481)
        except Refusal as refusal:
            # No provisional response was sent, so the peer repeats its request until this one arrives.
            back.send(response := messages.response(request, flow.peer, refusal.status, tag, refusal.headers))
            if session and dialog:
                dialog.close()
            if session and refusal.status != 422:  # After a 422 the peer tries again.
                session.refuse(refusal.status)
        if allowed:
            self._responses.add(request, tag, response, now_s)

    def _begin(self, invite: SipMessage, flow: Flow, session: Session) -> Dialog:
        if sum(not dialog.over for dialog in self._dialogs.values()) >= self._settings.max_calls:
            raise Refusal(486)
        dialog = Dialog(invite, flow, session, self._settings, self._open_port)
        self._dialogs[dialog.tag] = dialog
        return dialog


def _check(request: SipMessage, allowed: bool) -> None:
    if not allowed:
        raise Refusal(403)
    if request.method not in METHODS:
        raise Refusal(405, *CAPABILITIES)
    # 100rel asks nothing of a server that sends no provisional responses.
    unknown = [name for name in request.values("require") if name.lower() not in (*EXTENSIONS, "100rel")]
    if unknown and request.method != "CANCEL":
        raise Refusal(420, f"Unsupported: {', '.join(unknown)}")
