"""A PJSIP process. It runs on one thread, and ends when the daemon closes its connection, or dies."""

import itertools
import logging
import os
import signal
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import pjsua2 as pj

from agent.errors import InputError
from agent.ingest.intervals import READ_S, RESTING_READ_S
from agent.ingest.signalling import sipmessage
from agent.ingest.signalling.sipmessage import Party
from agent.ingest.sip import endpoint, native
from agent.ingest.sip.call import Call, as_bytes, callback
from agent.ingest.sip.identity import Identity
from agent.ingest.sip.media import Media
from agent.ingest.sip.messages import Closed, Failed, Key, Message, Notice, Ready
from agent.ingest.sip.screen import Screen
from agent.ingest.sip.settings import SipSettings
from agent.ingest.sip.sockets import SocketBudget

REASONS = {403: "not_allowed", 486: "call_limit", 488: "codec", 503: "call_limit"}


class Switchboard:
    """The worker's calls, and the messages that wait for the next tick."""

    def __init__(self, settings: SipSettings) -> None:
        self._settings = settings
        self._daemon_pid = os.getppid()
        self._serials = itertools.count()
        self._calls: list[Call] = []
        self.messages: list[Message] = []
        self.resting: frozenset[Key] = frozenset()

    def start(self) -> None:
        """Once PJSIP has."""
        self._media = Media()
        self._sockets = SocketBudget(native.socket_limit())
        self._hooks = Screen(self.refusal), native.on_dropped(self.dropped)  # PJSIP points into these.

    @property
    def tick_s(self) -> float:
        return RESTING_READ_S if not self.messages and all(call.resting for call in self._calls) else READ_S

    def refusal(self, text: bytes, peer: str) -> int | None:
        """The status with which a request is turned away before PJSIP acts on it, if it is."""
        self._media.receive()  # A BYE must not overtake the last of the audio.
        status = None if self._settings.allows(peer) else 403
        if os.getppid() != self._daemon_pid:  # It died since the last tick: let a proxy try another.
            return status or 503
        with suppress(InputError):
            request = sipmessage.parse(text)
            if request.method == "INVITE" and not Party.parse(request.header("to")).tag:
                identity = Identity(request, peer)
                if not status and not self._sockets.grant(2 * max(len(identity.offer), 1)):
                    status = 503
                if status:
                    self._report(identity, status)
        return status

    def incoming(self, account: Any, number: int, received: Any) -> None:
        identity = _identify(received)
        self._calls.append(Call(account, number, next(self._serials), identity, self.messages.append))
        self._calls[-1].accept()
        if identity.cut_short:
            self.dropped(as_bytes(received.wholeMsg))

    def rejected(self, number: int, received: Any, status: int) -> None:
        """PJSIP has refused an INVITE by itself."""
        for call in self._calls:
            if call.getId() == number:
                call.finish()
        self._report(_identify(received), status)

    def dropped(self, data: bytes) -> None:
        if data.startswith(b"INVITE"):  # Keep-alives come here too.
            error = f"an INVITE is malformed, or over PJSIP's size limit: {len(data)} bytes were read"
            self.messages.append(Notice({"event": "source_error", "source": "sip", "error": error}))

    def signalled(self) -> None:
        """PJSIP has dealt with a message, a connection or a timer."""
        self._media.send()
        self._sockets.count()

    def tick(self) -> None:
        self._media.receive()
        self._media.send()
        # A key that has just passed to another speaker was the last one's when the daemon sent it.
        self.resting -= {message.key for message in self.messages if isinstance(message, Closed)}
        for call in self._calls:
            if not call.over:
                call.tick(self._settings.probe_s, self.resting)
        # Destroying a call hangs up whichever has its number now, so it waits until none has.
        self._calls = [call for call in self._calls if not call.over or call.isActive()]

    def hang_up(self) -> None:
        for call in self._calls:
            if not call.over:
                call.end()

    def _report(self, identity: Identity, status: int) -> None:
        about = {"call_id": identity.call_id, **identity.details()}
        reason = REASONS.get(status, "bad_request")
        self.messages.append(Notice({"event": "call_refused", **about, "reason": reason, "status": status}))
        if reason == "codec":
            self.messages += [identity.declined(media) for media in identity.offer if media.kind == "audio"]


def _identify(received: Any) -> Identity:
    peer = received.srcAddress.rpartition(":")[0].strip("[]")
    return Identity(sipmessage.parse(as_bytes(received.wholeMsg)), peer)


class Account(pj.Account):
    def __init__(self, switchboard: Switchboard) -> None:
        super().__init__()
        self._switchboard = switchboard

    @callback
    def onIncomingCall(self, incoming: Any) -> None:
        self._switchboard.incoming(self, incoming.callId, incoming.rdata)

    @callback
    def onIncomingSubscribe(self, subscription: Any) -> None:
        subscription.code = 403  # By default anybody could subscribe, and be sent NOTIFY.


class Endpoint(pj.Endpoint):
    def __init__(self, switchboard: Switchboard) -> None:
        super().__init__()
        self._switchboard = switchboard

    @callback
    def onRejectedIncomingCall(self, rejected: Any) -> None:
        if rejected.rdata.wholeMsg:
            self._switchboard.rejected(rejected.callId, rejected.rdata, rejected.statusCode)


def serve(daemon: "Connection[list[Message], Any]", library: Endpoint, switchboard: Switchboard) -> None:
    def flush() -> None:
        daemon.send(switchboard.messages)
        switchboard.messages.clear()

    with suppress(OSError, EOFError):  # The daemon has gone.
        while True:
            began = time.monotonic()
            while (left_s := began + switchboard.tick_s - time.monotonic()) > 0:
                if library.libHandleEvents(int(left_s * 1000) + 1):
                    switchboard.signalled()
            orders = []
            while daemon.poll():
                orders.append(daemon.recv())
            if None in orders:
                break
            switchboard.resting = orders[-1] if orders else switchboard.resting
            switchboard.tick()
            flush()
    switchboard.tick()
    switchboard.hang_up()
    with suppress(OSError):
        flush()


def main() -> None:
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):  # The daemon decides when this ends.
        signal.signal(number, signal.SIG_IGN)
    logging.basicConfig(format="ringtrue: PJSIP worker: %(message)s")
    daemon: Connection[list[Message], SipSettings] = Connection(int(sys.argv[1]))
    settings = daemon.recv()
    switchboard = Switchboard(settings)
    library, account = Endpoint(switchboard), Account(switchboard)
    try:
        build = endpoint.start(library, account, settings)
    except InputError as error:
        daemon.send([Failed(str(error))])
    else:
        switchboard.start()
        daemon.send([Ready(build)])
        serve(daemon, library, switchboard)
    os._exit(0)  # PJSIP's own shutdown waits for peers, and aborts if objects go in the wrong order.


if __name__ == "__main__":
    main()
