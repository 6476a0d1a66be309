"""A worker's calls, and which requests get through to PJSIP."""

import itertools
import os
import re
from collections.abc import Iterator
from typing import Any

from agent.ingest.signalling.sipmessage import Party, SipMessage
from agent.ingest.sip import native
from agent.ingest.sip.call import PjsipCall, declined, dialog_of, streams_of
from agent.ingest.sip.gate import Received, Reply, RequestHook
from agent.ingest.sip.media import PacketTap
from agent.ingest.sip.messages import Began, Described, Ended, Failed, Message, Negotiated, Troubled
from agent.ingest.sip.sockets import SocketBudget
from agent.settings import SipSettings

UNREADABLE = "an INVITE is malformed, or over PJSIP's size limit: [siprec] takes more"


class Switchboard:
    def __init__(self, settings: SipSettings) -> None:
        self._settings = settings
        self._daemon_pid = os.getppid()
        self._serials = itertools.count()
        self._places: dict[int, PjsipCall] = {}
        self.messages: list[Message] = []
        """For the daemon, at the next tick."""

    def start(self) -> None:
        """Once PJSIP has."""
        self._media = PacketTap()
        self._sockets = SocketBudget(native.socket_limit())
        self._hooks = RequestHook(self._judge), native.on_dropped(self._dropped)  # PJSIP points into these.

    def incoming(self, account: Any, number: int, invite: Received) -> None:
        if number not in self._places:
            self._places[number] = PjsipCall(account, number, self._media, self.messages.append)
        self._places[number].finish()
        self._places[number].accept(self._begin(invite), invite.message)

    def rejected(self, number: int, invite: Received, status: int) -> None:
        """PJSIP has refused an INVITE by itself."""
        if (call := self._places.get(number)) and not call.over and call.dialog == dialog_of(invite.message):
            call.finish(status)
        else:
            self._refuse(invite, status)

    def signalled(self) -> None:
        """PJSIP has dealt with a message, a connection or a timer."""
        self._media.send()
        self._sockets.count()

    def tick(self) -> None:
        self._collect()
        self._media.send()
        for call in self._calls():
            call.probe(self._settings.probe_s)

    def hang_up(self) -> None:
        for call in self._calls():
            call.end()

    def _calls(self) -> Iterator[PjsipCall]:
        return (call for call in self._places.values() if not call.over)

    def _collect(self) -> None:
        if received := self._media.receive():
            for call in self._calls():
                call.collect(received)

    def _judge(self, request: Received) -> Reply | None:
        message, allowed = request.message, self._settings.allows(request.peer)
        in_dialog = Party.parse(message.header("to")).tag
        if os.getppid() != self._daemon_pid:  # It died since the last tick: let a proxy try another.
            return Reply(503 if allowed else 403)
        if message.method == "INVITE" and not in_dialog:
            return self._admit(request, allowed)
        if not allowed:
            return Reply(403)
        if message.method != "ACK":
            self._collect()  # A request must not overtake the audio that was sent before it.
        dialog = dialog_of(message) if in_dialog else None
        return next((call.requested(message) for call in self._calls() if call.dialog == dialog), None)

    def _admit(self, invite: Received, allowed: bool) -> Reply | None:
        if not allowed:
            return self._refuse(invite, 403)
        if _unfinished(invite.message):
            return self._refuse(invite, 400, UNREADABLE)
        if not self._sockets.grant(2 * (len(streams_of(invite.message)) or 2)):
            return self._refuse(invite, 503)
        return None

    def _begin(self, invite: Received, describe: bool = True) -> int:
        self.messages.append(Began(serial := next(self._serials), *invite))
        self.messages += [Described(serial, invite.message)] * describe
        return serial

    def _refuse(self, invite: Received, status: int, error: str = "") -> Reply:
        serial = self._begin(invite, describe=status != 403)
        if status == 488:
            offered = enumerate(streams_of(invite.message))
            self.messages.append(
                Negotiated(serial, {n: declined(media) for n, media in offered if media.is_audio})
            )
        self.messages += [*[Troubled(serial, error)] * bool(error), Ended(serial, status)]
        return Reply(status)

    def _dropped(self, data: bytes) -> None:
        if data.startswith(b"INVITE"):  # Keep-alives come here too.
            self.messages.append(Failed(UNREADABLE))


def _unfinished(invite: SipMessage) -> bool:
    """Whether a multipart body lacks its closing delimiter. PJSIP would drop it whole, SDP and all."""
    return invite.content_type.startswith("multipart/") and not re.search(rb"\n--\S+--", invite.body)
