"""One worker's calls, as the daemon keeps them."""

import time
from collections.abc import Iterable

from agent.events.types import SourceError
from agent.ingest.signalling.session import Session
from agent.ingest.sip.messages import Began, Described, Ended, Failed, Message, Negotiated, Packets, Troubled
from agent.ingest.source import Consumer


class Sessions:
    def __init__(self, consumer: Consumer) -> None:
        self._consumer = consumer
        self._sessions: dict[int, Session] = {}

    def handle(self, messages: Iterable[Message]) -> None:
        """Take one tick's messages."""
        for message in messages:
            match message:
                case Packets(serial, index, packets, time_s):
                    self._sessions[serial].receive(index, packets, time_s)
                case Began(serial, invite, peer):
                    self._sessions[serial] = Session(self._consumer, invite, peer)
                case Described(serial, request):
                    self._sessions[serial].describe(request)
                case Negotiated(serial, streams):
                    self._sessions[serial].negotiate(streams)
                case Troubled(serial, error):
                    self._sessions[serial].complain(error)
                case Ended(serial, None):
                    self._sessions.pop(serial).close()
                case Ended(serial, int(status)):
                    self._sessions.pop(serial).refuse(status)
                case Failed(error):
                    self._consumer.report(SourceError(source="sip", error=error))
        now_s = time.monotonic()
        for session in self._sessions.values():
            session.tick(now_s)

    def abandon_all(self) -> None:
        """The worker has gone, and its calls with it."""
        while self._sessions:
            _, session = self._sessions.popitem()
            session.abandon("error", "the PJSIP worker that carried this call was lost")
            session.close()
