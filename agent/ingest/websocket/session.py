"""One WebSocket connection, with no I/O: its handshake, its token, and when its call begins and ends."""

import binascii
import hmac
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus

from websockets.frames import CloseCode, Frame, Opcode
from websockets.http11 import Request
from websockets.protocol import State
from websockets.server import ServerProtocol
from websockets.typing import Subprotocol

from agent.errors import InputError
from agent.events.types import CallRefused
from agent.ingest.connections.feed import StreamFormat
from agent.ingest.source import Consumer
from agent.ingest.websocket import announcement, messages
from agent.ingest.websocket.announcement import Facts
from agent.ingest.websocket.call import StreamedCall
from agent.ingest.websocket.messages import Chunk, News

MAX_MESSAGE_BYTES = 1 << 22
METADATA_S = 1.0
"""How long the first audio waits for metadata, which mod_audio_stream may send after it."""
FIRST_AUDIO_S = 5.0
"""A call that has had no audio for this long is opened without any."""
MOST_WAITING_BYTES = 1 << 20
MOST_CALLS = 64
"""On one connection, one after the other."""


def _first_offered(protocol: ServerProtocol, offered: Sequence[Subprotocol]) -> Subprotocol | None:
    """Each client has its own name for the same thing, and some insist on hearing it back."""
    return offered[0] if offered else None


class WebSocketSession:
    def __init__(self, consumer: Consumer, peer: str, token: str | None = None) -> None:
        self._protocol = ServerProtocol(select_subprotocol=_first_offered, max_size=MAX_MESSAGE_BYTES)
        self._consumer, self._peer, self._token = consumer, peer, token
        self._binary = True
        self._fragments = bytearray()
        self._url_facts: Facts = {}
        self._text_facts: Facts = {}
        self._call: StreamedCall | None = None
        self._calls = 0
        self._waiting: dict[float, list[Chunk]] = {}  # Audio from before the call, by when it came.
        self._waiting_bytes = 0
        self._now = self._connected_s = 0.0
        self._refused = self._stopped = False
        self.greeted = False
        self.heard_s: float | None = None

    @property
    def finished(self) -> bool:
        return self._refused or self._protocol.state in (State.CLOSING, State.CLOSED)

    def receive(self, data: bytes, now: float) -> None:
        protocol, self._now = self._protocol, now
        protocol.receive_data(data)
        for event in protocol.events_received():
            if self._refused:
                return
            if isinstance(event, Request):
                self._shake_hands(event)
            elif isinstance(event, Frame) and (whole := self._assemble(event)) is not None:
                message = Chunk(whole) if self._binary else messages.from_text(whole)
                if isinstance(message, News):
                    self._learn(message)
                elif self._binary or not self._stopped:  # A last chunk may be overtaken by the stop.
                    self._hear(message)
        if self._call:
            self._call.poll(now)
        if (error := protocol.handshake_exc or protocol.parser_exc) and not self._refused:
            raise InputError(f"not WebSocket audio: {str(error)[:200]}")

    def output(self, now: float) -> bytes:
        self._now = now
        if self._call:
            self._call.poll(now)
        elif self._waiting and now - next(iter(self._waiting)) > METADATA_S:
            self._begin()
        elif self.greeted and not (self._calls or self._waiting) and now - self._connected_s > FIRST_AUDIO_S:
            self._begin()
            if self._call:
                self._call.expect_audio()
        return b"".join(self._protocol.data_to_send())

    def close(self) -> None:
        if self.greeted and not self._call and (self._waiting or (self._facts and not self._calls)):
            self._begin()
        self._end()

    @property
    def _facts(self) -> Facts:
        return self._text_facts | self._url_facts

    def _shake_hands(self, request: Request) -> None:
        protocol = self._protocol
        facts = announcement.from_url(request.path)
        offered = _credentials(request, facts.pop("token", None))
        admitted = not self._token or self._is_token(*offered, _last_segment(request))
        if offered and not admitted:
            self._refuse()
            protocol.send_response(protocol.reject(HTTPStatus.UNAUTHORIZED, "The token is wrong.\n"))
            return
        protocol.send_response(protocol.accept(request))
        if protocol.state is State.OPEN:
            self._url_facts, self._connected_s = facts, self._now
            self.greeted = admitted  # Otherwise the token may still come with the metadata.

    def _is_token(self, *offered: str) -> bool:
        token = (self._token or "").encode()
        return any(hmac.compare_digest(each.encode(errors="replace"), token) for each in offered)

    def _refuse(self) -> None:
        self._refused = True
        self._consumer.report(CallRefused(source="websocket", peer=self._peer, reason="bad_token"))
        if self._protocol.state is State.OPEN:
            self._protocol.send_close(CloseCode.POLICY_VIOLATION, "the token is wrong or missing")

    def _assemble(self, frame: Frame) -> bytes | None:
        if frame.opcode is Opcode.BINARY or frame.opcode is Opcode.TEXT:
            self._binary = frame.opcode is Opcode.BINARY
            if frame.fin:
                return bytes(frame.data)
        elif frame.opcode is not Opcode.CONT:
            return None
        self._fragments += frame.data
        if not frame.fin:
            return None
        whole, self._fragments = bytes(self._fragments), bytearray()
        return whole

    def _learn(self, news: News) -> None:
        if (token := news.facts.pop("token", None)) and not self.greeted:
            if not self._is_token(token):
                self._refuse()
                return
            self.greeted = True
        if news.event == "stop":
            self.close()
            self._stopped = True
            return
        if self._stopped and news.facts:
            self._stopped, self._text_facts = False, {}
        self._text_facts |= news.facts
        if self._call and _is_another_call(self._call.facts, self._facts, news.event):
            self._end()
        elif self._waiting and news.facts and self.greeted:
            self._begin()

    def _hear(self, chunk: Chunk) -> None:
        if self.heard_s is None and chunk.track:
            self._end()  # Any call so far was opened before its tracks were known.
        if self._call:
            self._call.add(chunk)
            self.heard_s = self._now
            return
        self._waiting.setdefault(self._now, []).append(chunk)
        self._waiting_bytes += len(chunk.data or b"") + 100
        if self._text_facts or self._waiting_bytes > MOST_WAITING_BYTES:
            self._begin()

    def _begin(self) -> None:
        waiting, self._waiting, self._waiting_bytes = self._waiting, {}, 0
        if not self.greeted:
            self._refuse()
            return
        self._calls += 1
        if self._calls > MOST_CALLS:
            raise InputError(f"a connection may carry at most {MOST_CALLS} calls or changes of format")
        call = self._call = StreamedCall(self._consumer, self._peer, self._facts)
        self.heard_s = self._now if waiting else None
        for time_s, chunks in waiting.items():
            for chunk in chunks:
                call.add(chunk)
            if time_s < self._now:
                call.poll(time_s)

    def _end(self) -> None:
        call, self._call = self._call, None
        if call:
            call.end(self._now)


def _credentials(request: Request, in_query: str | None) -> list[str]:
    """A token in the query, a bearer token, or the password of basic authentication."""
    offered = [in_query] if in_query else []
    for value in request.headers.get_all("Authorization"):
        scheme, _, secret = value.partition(" ")
        if scheme.lower() == "basic":
            with suppress(ValueError):
                secret = binascii.a2b_base64(secret).decode(errors="replace").partition(":")[2]
        offered.append(secret.strip())
    return offered


def _last_segment(request: Request) -> str:
    """Twilio allows no query, so the token may end the path."""
    return request.path.partition("?")[0].rstrip("/").rpartition("/")[2]


def _is_another_call(old: Facts, new: Facts, event: str) -> bool:
    """Whether the audio that follows belongs to new legs, because its format or its call has changed."""
    named = new.get("call_id") != old.get("call_id") and (event == "start" or "call_id" not in old)
    return named or _format(old) != _format(new)


def _format(facts: Facts) -> StreamFormat | None:
    with suppress(InputError):
        return announcement.stream_format(facts)._replace(stated=True)
    return None
