"""A SIPREC recording client, or a plain phone, whose every packet the test chooses."""

import re
import socket
import time
import uuid
from contextlib import ExitStack

from agent.demo.phone import SAMPLES, CallerDialog, paced, rtp
from agent.ingest.signalling import sdp
from agent.media.codecs.g711 import MU_LAW

SPEED = 4
BURST = 100
METADATA = """<recording xmlns="urn:ietf:params:xml:ns:recording:1"><datamode>complete</datamode>
<session session_id="s"><sipSessionID>{call_id}</sipSessionID></session>
<participant participant_id="a"><nameID aor="sip:alice@example.com"/></participant>
<participant participant_id="b"><nameID aor="sip:{callee}@example.com"/></participant>
<stream stream_id="x"><label>1</label></stream><stream stream_id="y"><label>2</label></stream>
<participantstreamassoc participant_id="a"><send>x</send></participantstreamassoc>
<participantstreamassoc participant_id="b"><send>y</send></participantstreamassoc></recording>"""


def packets(pcm, sequence=1000, timestamp=16000, ssrc=1, law=MU_LAW, payload_type=0):
    return [
        rtp(payload, sequence + number, timestamp + number * SAMPLES, ssrc, payload_type)
        for number, payload in enumerate(law.encode(pcm))
    ]


def partial(*elements):
    return f"<recording><datamode>partial</datamode>{''.join(elements)}</recording>"


def joins(name, session="s", sends="x"):
    """The elements of metadata for a new participant, whose id is the name's first letter."""
    return (
        f'<participant participant_id="{name[0]}"><nameID aor="sip:{name}@example.com"/></participant>'
        + association(name, "associate", session)
        + f'<participantstreamassoc participant_id="{name[0]}"><send>{sends}</send></participantstreamassoc>'
    )


def association(name, kind="disassociate", session="s"):
    return (
        f'<participantsessionassoc participant_id="{name[0]}" session_id="{session}">'
        f"<{kind}-time>2024-05-01T10:00:00Z</{kind}-time></participantsessionassoc>"
    )


def multipart(*parts):
    return "".join(f"--b\r\nContent-Type:{kind}\r\n\r\n{body}\r\n" for kind, body in parts) + "--b--\r\n"


class Client(CallerDialog, ExitStack):
    """With `siprec`, it offers two labelled streams and their metadata."""

    ack_body = ""

    def __init__(self, address, siprec=False, connection=None, callee="bob"):
        ExitStack.__init__(self)
        if connection is None:
            connection = socket.socket(socket.AF_INET6 if address.ipv6 else socket.AF_INET, socket.SOCK_DGRAM)
            connection.connect(address)
        CallerDialog.__init__(self, self.enter_context(connection), uuid.uuid4().hex, "alice", callee)
        if hasattr(connection, "cipher"):
            self._transport = "TLS"
        self.host, self.siprec, self.version, self.answer = address.host, siprec, 0, []
        self.recorded_id = f"recorded-{self.call_id}" if siprec else self.call_id
        self.media = [
            self.enter_context(socket.socket(connection.family, socket.SOCK_DGRAM)) for _ in range(1 + siprec)
        ]
        for media in self.media:
            media.bind((self.host, 0))
            media.settimeout(60)

    def offer(self, formats="RTP/AVP 0 101", direction="sendonly", attributes=""):
        self.version += 1
        where = f"IN {'IP6' if ':' in self.host else 'IP4'} {self.host}"
        text = f"v=0\r\no=- 1 {self.version} {where}\r\ns=-\r\nc={where}\r\nt=0 0\r\n"
        for label, media in enumerate(self.media, 1):
            text += f"m=audio {media.getsockname()[1]} {formats}\r\na=rtpmap:101 telephone-event/8000\r\n"
            text += f"a={direction}\r\n{attributes}" + f"a=label:{label}\r\n" * self.siprec
        return text

    def metadata(self, callee="bob"):
        return METADATA.format(call_id=self.recorded_id, callee=callee)

    def invite(self, body=None, content_type="application/sdp", **offer):
        if body is None and self.siprec:
            body = multipart(
                ("application/rs-metadata", self.metadata()), (content_type, self.offer(**offer))
            )
            content_type = "multipart/mixed;boundary=b"
        headers = [f"c:{content_type}", *["Require: siprec"] * self.siprec]
        response = self.request("INVITE", body or self.offer(**offer), headers)
        if response.status == 200:
            self.answer = self.streams_of(response)
        return response

    def streams_of(self, response):
        return sdp.parse(response.descriptions()[0])

    def send(self, *streams, speed=None):
        """Without a speed, as fast as they are read."""
        rows = zip(*streams, strict=True)
        for number, row in enumerate(paced(rows, speed) if speed else rows, 1):
            for media, answer, packet in zip(self.media, self.answer, row, strict=False):
                if packet:
                    media.sendto(packet, (self.host, answer.port))
            if number % BURST == 0:
                self.settle()

    def describe(self, metadata, method="UPDATE"):
        """Send metadata with no SDP. A re-INVITE is then made an offer, which the ACK answers."""
        self.ack_body = self.offer() if method == "INVITE" else ""
        response = self.request(method, metadata, ["Content-Type: application/rs-metadata+xml"])
        self.ack_body = ""
        return response

    def settle(self):
        """Wait until what was sent has been read, so that no buffer overflows."""
        ports = "|".join(f"{answer.port:04X}" for answer in self.answer)
        unread = re.compile(rf"^ *\d+: \w+:({ports}) \S+ \w+ \w+:(?!0{{8}})", re.MULTILINE)
        with open("/proc/net/udp6" if ":" in self.host else "/proc/net/udp") as table:  # noqa: PTH123
            while table.seek(0) == 0 and unread.search(table.read()):
                time.sleep(0.01)

    def respond(self, method, status):
        """Answer the next request of this method."""
        while (request := self.receive()).status or request.method != method:
            pass
        copied = [f"{name}: {request.header(name)}" for name in ("Via", "From", "To", "Call-ID", "CSeq")]
        self.connection.sendall(
            "\r\n".join([f"SIP/2.0 {status} Answer", *copied, "Content-Length: 0", "", ""]).encode()
        )
        return request

    def _compose(self, method, branch, body="", headers=()):
        if method == "ACK" and self.ack_body:
            body, headers = self.ack_body, ["Content-Type: application/sdp"]
        message = super()._compose(method, branch, body, headers)
        return re.sub(rb"(\nContact: [^\r]*)", rb"\1;+sip.src", message) if self.siprec else message
