"""Audio over WebSocket, from FreeSWITCH's mod_audio_stream and Asterisk's chan_websocket."""

from collections.abc import Sequence
from dataclasses import dataclass

from websockets.frames import Frame, Opcode
from websockets.http11 import Request
from websockets.protocol import State
from websockets.server import ServerProtocol
from websockets.typing import Subprotocol

from agent.errors import InputError
from agent.ingest.connections.server import TcpSource
from agent.ingest.listener import ListenerSettings
from agent.ingest.source import Consumer
from agent.ingest.websocket import announcement
from agent.ingest.websocket.call import StreamedCall

MAX_MESSAGE_BYTES = 1 << 22
ANNOUNCE_S = 5.0
"""The leg opens with its first audio, or after this long without any, on what has been said by then."""


def _first_offered(protocol: ServerProtocol, offered: Sequence[Subprotocol]) -> Subprotocol | None:
    """Each client has its own name for the same thing, and some insist on hearing it back."""
    return offered[0] if offered else None


class WebSocketSession:
    def __init__(self, consumer: Consumer, peer: str) -> None:
        self._protocol = ServerProtocol(select_subprotocol=_first_offered, max_size=MAX_MESSAGE_BYTES)
        self._consumer = consumer
        self._peer = peer
        self._facts: dict[str, str] = {}
        self._call: StreamedCall | None = None
        self._opcode = Opcode.BINARY
        self._message = bytearray()
        self._connected: float | None = None

    @property
    def greeted(self) -> bool:
        return self._connected is not None

    @property
    def finished(self) -> bool:
        return self._protocol.state in (State.CLOSING, State.CLOSED)

    def receive(self, data: bytes, now: float) -> None:
        protocol = self._protocol
        protocol.receive_data(data)
        audio: list[bytes] = []
        for event in protocol.events_received():
            if isinstance(event, Request):
                protocol.send_response(protocol.accept(event))
                if protocol.state is State.OPEN:
                    self._connected = now
                    self._facts = announcement.from_url(event.path)
            elif isinstance(event, Frame) and (message := self._assemble(event)) is not None:
                if self._opcode is Opcode.BINARY:
                    audio.append(message)
                elif not audio and self._call is None:
                    self._facts = announcement.from_text(message.decode(errors="replace")) | self._facts
        if audio:
            self._open().feed(audio, now)
        if error := protocol.handshake_exc or protocol.parser_exc:
            raise InputError(f"not WebSocket audio: {error}")

    def output(self, now: float) -> bytes:
        if self._connected is not None and now - self._connected > ANNOUNCE_S:
            self._open()
        return b"".join(self._protocol.data_to_send())

    def close(self) -> None:
        if self._call or self._facts:
            self._open().end()

    def _assemble(self, frame: Frame) -> bytes | None:
        if frame.opcode in (Opcode.TEXT, Opcode.BINARY):
            self._opcode = frame.opcode
        elif frame.opcode is not Opcode.CONT:
            return None
        self._message += frame.data
        if not frame.fin:
            return None
        message, self._message = bytes(self._message), bytearray()
        return message

    def _open(self) -> StreamedCall:
        if self._call is None:
            self._call = StreamedCall(self._consumer, self._peer, self._facts)
        return self._call


@dataclass(frozen=True)
class WebSocketSettings(ListenerSettings):
    """The [websocket] table."""

    listen: str = "127.0.0.1:9093"


class WebSocketSource(TcpSource):
    def __init__(self, settings: WebSocketSettings) -> None:
        super().__init__("websocket", settings, WebSocketSession)
