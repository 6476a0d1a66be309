"""A PJSIP process. It runs on one thread, and ends when the daemon closes its connection, or dies."""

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
from agent.ingest.signalling.session import READ_S
from agent.ingest.sip import endpoint
from agent.ingest.sip.call import callback
from agent.ingest.sip.gate import Received
from agent.ingest.sip.messages import Failed, Message, WorkerReady
from agent.ingest.sip.switchboard import Switchboard
from agent.settings import SipSettings


class Account(pj.Account):
    def __init__(self, switchboard: Switchboard) -> None:
        super().__init__()
        self._switchboard = switchboard

    @callback
    def onIncomingCall(self, incoming: Any) -> None:
        self._switchboard.incoming(self, incoming.callId, Received.of(incoming.rdata))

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
            self._switchboard.rejected(rejected.callId, Received.of(rejected.rdata), rejected.statusCode)


def serve(daemon: "Connection[list[Message], Any]", library: Endpoint, switchboard: Switchboard) -> None:
    def flush() -> None:
        daemon.send(switchboard.messages)
        switchboard.messages.clear()

    with suppress(OSError, EOFError):  # The daemon has gone.
        while True:
            began = time.monotonic()
            while (left_s := began + READ_S - time.monotonic()) > 0:
                if library.libHandleEvents(int(left_s * 1000) + 1):
                    switchboard.signalled()
            if daemon.poll():
                break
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
        daemon.send([WorkerReady(build)])
        serve(daemon, library, switchboard)
    os._exit(0)  # PJSIP's own shutdown waits for peers, and aborts if objects go in the wrong order.


if __name__ == "__main__":
    main()
