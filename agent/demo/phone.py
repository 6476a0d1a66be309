"""Just enough of a SIP phone, and of Asterisk, to place a call over loopback."""

import socket
import struct
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

from agent.addresses import Address
from agent.demo.ports import HOST
from agent.errors import InputError
from agent.ingest import audiosocket
from agent.ingest.signalling import sdp, sipmessage
from agent.ingest.signalling.sipmessage import SipMessage
from agent.media.codecs.base import PACKETS_PER_S, Pcm, split
from agent.media.codecs.g711 import MU_LAW, RATE

TIMEOUT_S = 60.0
SAMPLES = RATE // PACKETS_PER_S

Item = TypeVar("Item")


class CallerDialog:
    """The calling side of one SIP dialog, over a connected socket."""

    def __init__(
        self, connection: socket.socket, call_id: str, caller: str = "caller", callee: str = "100"
    ) -> None:
        self.connection = connection
        self.call_id = call_id
        self._transport = "UDP" if connection.type == socket.SOCK_DGRAM else "TCP"
        self._here, self._there = (
            Address(*connection.getsockname()[:2]),
            Address(*connection.getpeername()[:2]),
        )
        self._from = f"<sip:{caller}@{self._here}>;tag={uuid.uuid4().hex}"
        self._to = f"<sip:{callee}@{self._there}>"
        self._sequence = 0
        self._framer = sipmessage.Framer()
        connection.settimeout(TIMEOUT_S)

    def request(self, method: str, body: str = "", headers: Iterable[str] = ()) -> SipMessage:
        """Send a request, and return its final response."""
        self._sequence += 1
        branch = uuid.uuid4().hex
        self.connection.sendall(self._compose(method, branch, body, headers))
        while (response := self.receive()).method != method or (response.status or 0) < 200:
            pass
        if method == "INVITE":
            self._to = response.header("to")
            self.connection.sendall(
                self._compose("ACK", uuid.uuid4().hex if response.status == 200 else branch)
            )
        return response

    def receive(self) -> SipMessage:
        data = b""
        while (message := next(self._framer.feed(data), None)) is None:
            if not (data := self.connection.recv(65536)):
                raise InputError("the SIP connection was closed")
        return sipmessage.parse(message)

    def _compose(self, method: str, branch: str, body: str = "", headers: Iterable[str] = ()) -> bytes:
        lines = [
            f"Via: SIP/2.0/{self._transport} {self._here};branch=z9hG4bK{branch};rport",
            f"From: {self._from}",
            f"To: {self._to}",
            f"Call-ID: {self.call_id}",
            f"CSeq: {self._sequence} {method}",
            f"Contact: <sip:phone@{self._here};transport={self._transport.lower()}>",
            "Max-Forwards: 70",
        ]
        return sipmessage.compose(f"{method} sip:ringtrue@{self._there} SIP/2.0", [*lines, *headers], body)


def rtp(payload: bytes, sequence: int, timestamp: int, ssrc: int = 1, payload_type: int = 0) -> bytes:
    return struct.pack("!BBHII", 0x80, payload_type, sequence % 2**16, timestamp % 2**32, ssrc) + payload


def paced(packets: Iterable[Item], speed: float = 1.0) -> Iterator[Item]:
    start = time.monotonic()
    for number, packet in enumerate(packets):
        time.sleep(max(start + number / PACKETS_PER_S / speed - time.monotonic(), 0))
        yield packet


def call_by_sip(agent: Address, call_id: str, pcm: Pcm, speed: float = 1.0) -> None:
    with socket.socket(type=socket.SOCK_DGRAM) as signalling, socket.socket(type=socket.SOCK_DGRAM) as media:
        signalling.connect(agent)
        media.bind((HOST, 0))
        port = media.getsockname()[1]
        offer = (
            f"v=0\r\no=- 1 1 IN IP4 {HOST}\r\ns=-\r\nc=IN IP4 {HOST}\r\nt=0 0\r\n"
            f"m=audio {port} RTP/AVP 0\r\na=rtcp:{port}\r\na=sendonly\r\n"
        )
        dialog = CallerDialog(signalling, call_id)
        answer = dialog.request("INVITE", offer)
        if answer.status != 200:
            raise InputError(f"the call was refused with {answer.status}")
        media.connect((HOST, sdp.parse(answer.body)[0].port))
        for number, payload in enumerate(paced(MU_LAW.encode(pcm), speed)):
            media.send(rtp(payload, number, number * SAMPLES))
        dialog.request("BYE")


def call_by_audiosocket(agent: Address, call_id: str, pcm: Pcm, speed: float = 1.0) -> None:
    with socket.create_connection(agent, TIMEOUT_S) as connection:
        connection.sendall(audiosocket.message(audiosocket.UUID, uuid.UUID(call_id).bytes))
        for frame in paced(split(pcm.tobytes(), 2 * SAMPLES), speed):
            connection.sendall(audiosocket.message(audiosocket.AUDIO, frame))
        connection.sendall(audiosocket.message(audiosocket.HANGUP))
        with suppress(ConnectionResetError):
            while connection.recv(4096):
                pass
