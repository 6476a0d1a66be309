"""Calls by each way in, which send one packet when they are told to."""

import socket
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from agent.demo.phone import SAMPLES, Dialog, rtp
from agent.demo.ports import HOST
from agent.ingest import audiosocket, sdp
from agent.ingest.listener import Address
from agent.ingest.sipmessage import SipMessage
from scripts.load.voices import Voice

METADATA = """<recording xmlns="urn:ietf:params:xml:ns:recording:1">
<participant participant_id="a"><nameID aor="sip:100@example.com"/></participant>
<stream stream_id="x"><label>1</label></stream>
<participantstreamassoc participant_id="a"><send>x</send></participantstreamassoc></recording>"""


@dataclass
class Call(ABC):
    address: Address
    voices: Sequence[Voice]
    """The caller's, and any callee's."""
    packets: int
    call_id: str = field(default_factory=lambda: str(uuid.uuid4()))
    sent: list[float] = field(default_factory=list)
    """When each packet left."""
    sockets: ExitStack = field(default_factory=ExitStack)
    source = ""
    legs = 1

    @abstractmethod
    def dial(self) -> None: ...

    def speak(self) -> None:
        self.sent.append(time.time())
        self._send(len(self.sent) - 1)

    @abstractmethod
    def hang_up(self) -> None: ...

    @abstractmethod
    def _send(self, number: int) -> None: ...

    def _udp(self) -> socket.socket:
        made = self.sockets.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        made.bind((HOST, 0))
        return made


class AudioSocketCall(Call):
    source = "audiosocket"

    def dial(self) -> None:
        self._connection = self.sockets.enter_context(socket.create_connection(self.address, 5))
        self._connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._connection.sendall(audiosocket.message(audiosocket.UUID, uuid.UUID(self.call_id).bytes))

    def hang_up(self) -> None:
        self._connection.sendall(audiosocket.message(audiosocket.HANGUP))

    def _send(self, number: int) -> None:
        self._connection.sendall(audiosocket.message(audiosocket.AUDIO, self.voices[0].linear(number)))


def description(media: socket.socket, direction: str) -> str:
    return (
        f"v=0\r\no=- 1 1 IN IP4 {HOST}\r\ns=-\r\nc=IN IP4 {HOST}\r\nt=0 0\r\n"
        f"m=audio {media.getsockname()[1]} RTP/AVP 0\r\na={direction}\r\na=label:1\r\n"
    )


class RoutedDialog(Dialog):
    """Follows a proxy's Record-Route."""

    _answer: SipMessage | None = None

    def receive(self) -> SipMessage:
        message = super().receive()
        if message.status == 200 and message.header("record-route"):
            self._answer = self._answer or message
        return message

    def _compose(self, method: str, branch: str, body: str = "", headers: Iterable[str] = ()) -> bytes:
        if not self._answer:
            return super()._compose(method, branch, body, headers)
        target = self._answer.header("contact").partition("<")[2].partition(">")[0]
        message = super()._compose(method, branch, body, [f"Route: {self._answer.header('record-route')}"])
        return f"{method} {target} SIP/2.0\r\n".encode() + message.partition(b"\r\n")[2]


class SiprecCall(Call):
    source = "siprec"

    def dial(self) -> None:
        signalling, self._media = self._udp(), self._udp()
        signalling.connect(self.address)
        self._dialog = RoutedDialog(signalling, self.call_id)
        parts = {
            "application/sdp": description(self._media, "sendonly"),
            "application/rs-metadata+xml": METADATA,
        }
        body = "".join(f"--b\r\nContent-Type: {kind}\r\n\r\n{text}\r\n" for kind, text in parts.items())
        headers = ["Require: siprec", "Content-Type: multipart/mixed;boundary=b"]
        answer = self._dialog.request("INVITE", body + "--b--\r\n", headers)
        if answer.status != 200:
            raise ConnectionRefusedError(answer.status)
        answered = next(part for part in answer.parts() if part.content_type == "application/sdp")
        self._media.connect((HOST, sdp.parse(answered.body)[0].port))

    def hang_up(self) -> None:
        self._dialog.request("BYE")

    def _send(self, number: int) -> None:
        self._media.send(rtp(self.voices[0].coded(number), number, number * SAMPLES))


class OverheardCall(Call):
    """Between two phones of its own, which both talk."""

    source = "mirror"
    legs = 2

    def dial(self) -> None:
        self._signalling, self._media = (self._udp(), self._udp()), (self._udp(), self._udp())
        for one, other in (self._signalling, self._media):
            one.connect(other.getsockname())
            other.connect(one.getsockname())
        self._signal(0, "INVITE sip:200@b SIP/2.0", "INVITE", "", description(self._media[0], "sendrecv"))
        self._signal(1, "SIP/2.0 200 OK", "INVITE", ";tag=b", description(self._media[1], "sendrecv"))

    def hang_up(self) -> None:
        self._signal(0, "BYE sip:200@b SIP/2.0", "BYE", ";tag=b")
        self._signal(1, "SIP/2.0 200 OK", "BYE", ";tag=b")

    def _signal(self, party: int, first: str, method: str, tag: str, body: str = "") -> None:
        lines = [first, "From: <sip:100@a>;tag=a", f"To: <sip:200@b>{tag}", f"Call-ID: {self.call_id}"]
        lines += [f"CSeq: 1 {method}", "Content-Type: application/sdp", f"Content-Length: {len(body)}"]
        self._signalling[party].send("\r\n".join([*lines, "", body]).encode())

    def _send(self, number: int) -> None:
        for media, voice in zip(self._media, self.voices, strict=True):
            media.send(rtp(voice.coded(number), number, number * SAMPLES, media.fileno()))
