"""Calls by each way in, which send one packet when they are told to."""

import socket
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from websockets.client import ClientProtocol
from websockets.uri import parse_uri

from agent.addresses import Address
from agent.demo.phone import CallerDialog, rtp
from agent.demo.ports import HOST
from agent.ingest import audiosocket
from agent.ingest.signalling import sdp
from agent.ingest.signalling.sipmessage import SipMessage
from agent.media.codecs.base import PACKETS_PER_S
from scripts.load import wire
from scripts.load.voices import Voice

TIMEOUT_S = 5.0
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
    dialled: float = field(default_factory=time.time)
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

    def _tcp(self) -> socket.socket:
        made = self.sockets.enter_context(socket.create_connection(self.address, TIMEOUT_S))
        made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return made

    def _udp(self) -> socket.socket:
        made = self.sockets.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        made.bind((HOST, 0))
        return made


class AudioSocketCall(Call):
    source = "audiosocket"

    def dial(self) -> None:
        self._connection = self._tcp()
        self._connection.sendall(audiosocket.message(audiosocket.UUID, uuid.UUID(self.call_id).bytes))

    def hang_up(self) -> None:
        self._connection.sendall(audiosocket.message(audiosocket.HANGUP))

    def _send(self, number: int) -> None:
        self._connection.sendall(audiosocket.message(audiosocket.AUDIO, self.voices[0].linear(number)))


class WebSocketCall(Call):
    """As Asterisk's chan_websocket sends it."""

    source = "websocket"

    def dial(self) -> None:
        self._connection = self._tcp()
        names = {"PCMU": "ulaw", "PCMA": "alaw", "G722": "g722", "L16": "slin"}
        query = f"call_id={self.call_id}&format={names[self.voices[0].form.name]}"
        self._protocol = ClientProtocol(parse_uri(f"ws://{self.address}/?{query}"))
        self._protocol.send_request(self._protocol.connect())
        self._flush()
        self._protocol.receive_data(self._connection.recv(4096))

    def hang_up(self) -> None:
        self._protocol.send_close()
        self._flush()

    def _send(self, number: int) -> None:
        voice = self.voices[0]
        self._protocol.send_binary(voice.linear(number) if voice.form.name == "L16" else voice.coded(number))
        self._flush()

    def _flush(self) -> None:
        self._connection.sendall(b"".join(self._protocol.data_to_send()))


class RoutedDialog(CallerDialog):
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


class SipCall(Call):
    source = "sip"

    def dial(self) -> None:
        signalling, self._media = self._udp(), self._udp()
        signalling.connect(self.address)
        self._dialog = RoutedDialog(signalling, self.call_id)
        signalling.settimeout(TIMEOUT_S)
        answer = self._dialog.request("INVITE", *self._offer())
        if answer.status != 200:
            raise ConnectionRefusedError(f"refused with {answer.status}")
        self._media.connect((HOST, sdp.parse(answer.descriptions()[0])[0].port))

    def hang_up(self) -> None:
        self._dialog.request("BYE")

    def _offer(self) -> tuple[str, list[str]]:
        """The INVITE's body and headers."""
        return _description(self._media, self.voices[0]), ["Content-Type: application/sdp"]

    def _send(self, number: int) -> None:
        _send_rtp(self._media, self.voices[0], number)


class SiprecCall(SipCall):
    source = "siprec"

    def _offer(self) -> tuple[str, list[str]]:
        parts = {
            "application/sdp": _description(self._media, self.voices[0], "sendonly"),
            "application/rs-metadata+xml": METADATA,
        }
        body = "".join(f"--b\r\nContent-Type: {kind}\r\n\r\n{text}\r\n" for kind, text in parts.items())
        return body + "--b--\r\n", ["Require: siprec", "Content-Type: multipart/mixed;boundary=b"]


class OverheardCall(Call):
    """Between two phones of its own, which both talk."""

    source = "mirror"
    legs = 2

    def dial(self) -> None:
        self._signalling, self._media = (self._udp(), self._udp()), (self._udp(), self._udp())
        for one, other in (self._signalling, self._media):
            one.connect(other.getsockname())
            other.connect(one.getsockname())
        self._signal("INVITE", *map(_description, self._media, self.voices))

    def hang_up(self) -> None:
        self._signal("BYE")

    def _signal(self, method: str, *bodies: str) -> None:
        for party, message in zip(
            self._signalling, wire.exchange(method, self.call_id, *bodies), strict=True
        ):
            party.send(message)

    def _send(self, number: int) -> None:
        for media, voice in zip(self._media, self.voices, strict=True):
            _send_rtp(media, voice, number)


def _description(media: socket.socket, voice: Voice, direction: str = "sendrecv") -> str:
    return wire.description(Address(*media.getsockname()), voice.form, direction)


def _send_rtp(media: socket.socket, voice: Voice, number: int) -> None:
    timestamp = number * voice.form.clock // PACKETS_PER_S
    media.send(rtp(voice.coded(number), number, timestamp, media.fileno(), wire.payload_type(voice.form)))
