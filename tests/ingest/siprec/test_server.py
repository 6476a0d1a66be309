"""The protocol, with no sockets and with a clock that the test moves."""

import re
from dataclasses import dataclass, field
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.addresses import Address
from agent.ingest.signalling import sdp, sipmessage
from agent.ingest.siprec.ports import NoPort
from agent.ingest.siprec.server import Server
from agent.ingest.siprec.transactions import MOST_REMEMBERED_BYTES, Responses
from agent.settings import SiprecSettings
from tests.rig import speech
from tests.rig.recorder import Recorder
from tests.rig.recording_client import METADATA, multipart, packets

HOST = "127.0.0.1"
STREAM = "m=audio 4000 RTP/AVP 0\r\na=sendonly\r\n"
OFFER = f"v=0\r\no=- 1 1 IN IP4 {HOST}\r\ns=-\r\nc=IN IP4 {HOST}\r\nt=0 0\r\n{STREAM}"
AUDIO = packets(speech(seconds=1))


@dataclass(eq=False)
class Flow:
    sent: list
    peer: Address = Address(HOST, 40000)  # noqa: RUF009
    protocol, closed, local = "UDP", False, Address(HOST, 5080)

    def send(self, data):
        self.sent.append((self.peer, sipmessage.parse(data)))

    def to(self, address):
        return Flow(self.sent, address)


@dataclass
class Port:
    number: int
    waiting: list = field(default_factory=list)
    closed: bool = False

    def read(self):
        found, self.waiting = self.waiting, []
        return found

    def close(self):
        self.closed = True


class Peer:
    def __init__(self, **keys):
        self.recorder, self.flow, self.ports = Recorder(), Flow([]), []
        self.server = Server(SiprecSettings(**{"probe_s": 1e6} | keys), self.recorder, self.open_port)
        self.now_s, self.sequence, self.to, self.most_ports = 1000.0, 0, "<sip:srs@a>", 100

    def open_port(self):
        if len(self.ports) == self.most_ports:
            raise NoPort
        self.ports.append(Port(6000 + 2 * len(self.ports)))
        return self.ports[-1]

    def compose(self, method, body="", *headers):
        self.sequence += method not in ("ACK", "CANCEL")
        lines = [
            f"Via: SIP/2.0/UDP {HOST}:5062;branch=z9hG4bK{self.sequence}",
            "From: <sip:src@a>;tag=1",
            f"To: {self.to}",
            "Call-ID: call",
            f"CSeq: {self.sequence} {method}",
            f"Contact: <sip:src@{HOST}:5064>",
        ]
        return sipmessage.compose(f"{method} sip:srs@a SIP/2.0", [*lines, *headers], body)

    def send(self, data):
        """The last message that it draws, if any."""
        before = len(self.flow.sent)
        self.server.receive(data, self.flow, self.now_s)
        return self.flow.sent[-1][1] if len(self.flow.sent) > before else None

    def request(self, method, body="", *headers):
        return self.send(self.compose(method, body, *headers))

    def call(self, body=OFFER, *headers, ack=""):
        response = self.request("INVITE", body, *headers)
        if response.status == 200:
            self.to = response.header("to")
            if ack is not None:
                self.request("ACK", ack)
        return response

    def answer(self, request, status, body="", *headers):
        copied = [f"{name}: {request.header(name)}" for name in ("via", "from", "to", "call-id", "cseq")]
        return self.send(sipmessage.compose(f"SIP/2.0 {status} -", [*copied, *headers], body))

    def speak(self, stream=AUDIO, sender=bytes([127, 0, 0, 1]), port=0):
        self.ports[port].waiting += [(sender, packet) for packet in stream]

    def wait(self, seconds):
        """What is sent meanwhile, by the time since the wait began."""
        sent, began_s = {}, self.now_s
        for _ in range(round(4 * seconds)):
            before, self.now_s = len(self.flow.sent), self.now_s + 0.25
            self.server.tick(self.now_s)
            for _, message in self.flow.sent[before:]:
                sent[self.now_s - began_s] = message
        return sent

    @property
    def ended(self):
        return [bool(leg.ends) for leg in self.recorder.legs]


@pytest.fixture
def peer():
    return Peer()


def test_a_request_that_comes_again_gets_the_same_response_and_is_acted_on_once(peer):
    invite = peer.compose("INVITE", OFFER)
    first = peer.send(invite)
    assert peer.send(invite) == first
    peer.to = first.header("to")
    bye = peer.compose("BYE")
    assert (peer.send(bye).status, peer.wait(1), peer.send(bye).status) == (200, {}, 200)
    assert (peer.ended, [port.closed for port in peer.ports]) == ([True], [True])
    peer.wait(33)
    assert peer.send(bye).status == 481


def test_an_invite_that_comes_by_two_routes_is_one_call(peer):
    invite = peer.compose("INVITE", OFFER)
    assert [peer.send(each).status for each in (invite, invite.replace(b"z9hG4bK", b"z9hG4bKx"))] == [
        200,
        482,
    ]


def test_a_200_is_repeated_with_backoff_until_its_ack(peer):
    response = peer.call(ack=None)
    assert peer.wait(12) == dict.fromkeys([0.5, 1.5, 3.5, 7.5, 11.5], response)
    peer.request("ACK")
    assert (peer.wait(40), peer.ended) == ({}, [False])


@pytest.mark.parametrize("media", [False, True])
def test_a_call_with_no_ack_is_ended_unless_its_media_comes(peer, media):
    peer.call(ack=None)
    peer.speak(AUDIO * media)
    assert ("BYE" in [message.method for message in peer.wait(33).values()], peer.ended) == (
        not media,
        [not media],
    )


def test_a_cancel_is_answered_and_comes_too_late_to_matter(peer):
    assert peer.request("CANCEL").status == 481
    response = peer.request("INVITE", OFFER)
    cancelled = peer.request("CANCEL")
    assert (cancelled.status, cancelled.header("to")) == (200, response.header("to"))
    peer.to = response.header("to")
    assert peer.request("BYE").status == 200


@pytest.mark.parametrize(("via", "port"), [("5062;", 5062), ("5062;rport;", 40000)])
def test_a_response_goes_to_the_port_in_via_unless_rport_asks_otherwise(peer, via, port):
    earlier = "Via: SIP/2.0/TCP a;branch=1, SIP/2.0/TCP b;branch=2"
    response = peer.send(peer.compose("OPTIONS", "", earlier).replace(b"5062;", via.encode()))
    assert peer.flow.sent[0][0] == (HOST, port)
    assert [each.split()[1][0] for each in response.values("via")] == ["1", "a", "b"]
    assert ("rport=40000" in response.header("via")) == (port == 40000)


@pytest.mark.parametrize(
    ("routes", "port"),
    [([], 5064), ([f"<sip:{HOST}:5066;lr>", "<sip:b;lr>"], 5066), (["<sip:127.0.0.2:5066;lr>"], 5062)],
    ids=["contact", "record-route", "not allowed"],
)
def test_its_own_requests_follow_the_route_set_but_only_to_allowed_addresses(routes, port):
    peer = Peer(allow=(HOST,))
    response = peer.call(OFFER, *(f"Record-Route: {route}" for route in routes))
    peer.server.hang_up(peer.now_s)
    address, bye = peer.flow.sent[-1]
    assert (address, bye.values("route"), response.values("record-route")) == ((HOST, port), routes, routes)
    assert (bye.header("from"), bye.header("to")) == (response.header("to"), response.header("from"))


@pytest.mark.parametrize(
    ("body", "header", "status"),
    [
        (OFFER, "Require: precondition", 420),
        ("text", "Content-Type: text/plain", 415),
        (OFFER.replace("4000", "x"), "Subject: bad port", 400),
        (OFFER + STREAM * sdp.MOST_STREAMS, "Subject: too many", 400),
        ("text", "Subject: not SDP", 400),
        ("x", "Content-Type: multipart/mixed", 400),
        (OFFER.replace("m=audio", "m=video"), "Subject: no audio", 488),
    ],
    ids=lambda value: str(value)[:24],
)
def test_an_invite_that_cannot_be_served_is_refused_and_reported(peer, body, header, status):
    assert peer.call(body, header).status == peer.recorder.reported(event="call_refused")["status"] == status
    assert (peer.wait(1), peer.server.flows, peer.ports) == ({}, set(), [])


def test_with_too_few_ports_a_session_is_refused_and_holds_none(peer):
    peer.most_ports = 1
    assert (peer.call(OFFER + STREAM).status, peer.ports[0].closed) == (503, True)
    assert peer.recorder.reported(event="call_refused")["reason"] == "call_limit"


def test_a_reinvite_that_is_refused_or_out_of_order_leaves_the_call_as_it_was(peer):
    peer.call()
    stale = peer.compose("UPDATE")
    assert peer.call(OFFER.replace("AVP 0", "AVP 15")).status == 488
    assert peer.send(stale).status == 500
    peer.speak()
    peer.request("BYE")
    assert [(leg.seconds, leg.abandoned) for leg in peer.recorder.legs] == [(pytest.approx(1), [])]


def test_the_answer_has_every_codec_that_can_be_decoded_and_refuses_other_streams(peer):
    names = "opus/48000/2", "AMR-WB/16000", "AMR/8000", "iLBC/8000", "speex/16000", "SILK/8000", "AMR/8000"
    maps = "".join(f"a=rtpmap:{96 + n} {name}\r\n" for n, name in enumerate(names))
    maps += "a=fmtp:97 octet-align=1\r\na=fmtp:102 crc=1\r\n"
    offer = (
        OFFER.replace("AVP 0", "AVP 4 18 9 3 96 97 98 99 100 101 102") + maps + "m=video 4002 RTP/AVP 31\r\n"
    )
    audio, video = sdp.parse(peer.call(offer).body)
    assert audio.codecs == ["G729", "G722", "GSM", "opus", "AMR-WB", "AMR", "iLBC", "speex"]
    assert (audio.formats[96].channels, audio.formats[97].parameters, video.port) == (2, "octet-align=1", 0)


def test_the_version_of_the_sdp_goes_up_only_when_it_changes(peer):
    offers = OFFER, OFFER, OFFER.replace("sendonly", "inactive"), ""
    answers = [peer.call(offer).body for offer in offers]
    assert [int(re.search(rb"o=\S+ \S+ (\d+)", answer)[1]) for answer in answers] == [1, 1, 2, 3]
    assert [sdp.parse(answer)[0].direction for answer in answers[2:]] == ["inactive", "recvonly"]


def test_a_stream_that_is_removed_ends_its_leg_and_gives_back_its_port(peer):
    peer.call(OFFER + STREAM)
    peer.call(OFFER + STREAM.replace("4000", "0"))
    peer.wait(1)
    assert [port.closed for port in peer.ports] == peer.ended == [False, True]
    peer.call(OFFER + STREAM)
    peer.wait(1)
    assert peer.ended == [False, True, False]


def test_a_session_may_begin_with_no_stream(peer):
    assert [peer.call(offer).status for offer in (OFFER.removesuffix(STREAM), OFFER)] == [200, 200]
    peer.wait(1)
    assert peer.ended == [False]


def test_an_update_may_change_the_codec(peer):
    peer.call()
    assert sdp.parse(peer.request("UPDATE", OFFER.replace("AVP 0", "AVP 8")).body)[0].codecs == ["PCMA"]


def test_a_late_offer_that_is_never_answered_ends_the_call(peer):
    peer.call("")
    assert (peer.flow.sent[-1][1].method, peer.ports[0].closed) == ("BYE", True)
    assert "no usable SDP answer" in peer.recorder.reported(event="source_error")["error"]


def test_a_body_with_no_closing_delimiter_is_still_read(peer):
    body = multipart(("application/sdp", OFFER), ("application/rs-metadata", METADATA))
    peer.call(body.removesuffix("--b--\r\n"), "Content-Type: multipart/mixed;boundary=b")
    peer.wait(1)
    assert peer.recorder.legs[0].info.details["caller"] == "alice"


@pytest.mark.parametrize(
    ("sender", "seconds"), [(1, 1), (2, 1), (3, 0)], ids=["allowed", "negotiated", "neither"]
)
def test_media_counts_only_from_an_allowed_or_negotiated_address(sender, seconds):
    peer = Peer(allow=(HOST,))
    peer.call(OFFER.replace(f"c=IN IP4 {HOST}", "c=IN IP4 127.0.0.2"))
    peer.speak(sender=bytes([127, 0, 0, sender]))
    peer.request("BYE")
    assert peer.recorder.legs[0].seconds == pytest.approx(seconds)
    assert ["127.0.0.3" in event["error"] for event in peer.recorder.events] == [True] * (not seconds)


def test_a_session_that_its_peer_does_not_refresh_expires(peer):
    timer = "Supported: timer", "Session-Expires: 90"
    assert peer.call(OFFER, timer[0], "x: 89").header("min-se") == "90"
    response = peer.call(OFFER, *timer)
    assert (response.header("session-expires"), response.header("require")) == ("90;refresher=uac", "timer")
    assert (peer.wait(50), peer.request("UPDATE", "", *timer).status, peer.wait(59)) == ({}, 200, {})
    assert (peer.wait(1.5).popitem()[1].method, peer.ended, peer.recorder.events) == ("BYE", [True], [])


@pytest.mark.parametrize("method", ["UPDATE", "INVITE"])
def test_a_session_is_refreshed_when_the_peer_leaves_that_to_the_server(peer, method):
    first = peer.call(OFFER, "Supported: timer", "Session-Expires: 90;refresher=uas", f"Allow: ACK, {method}")
    for _ in range(3):
        (refresh,) = peer.wait(45.25).values()
        assert (refresh.method, refresh.body) == (method, first.body * (method == "INVITE"))
        ack = peer.answer(refresh, 200, OFFER * (method == "INVITE"), "Session-Expires: 90;refresher=uac")
        assert (ack and (ack.method, ack.sequence)) == (("ACK", refresh.sequence) if refresh.body else None)
    assert peer.ended == [False]


@pytest.mark.parametrize("media", [False, True])
def test_a_probe_that_is_never_answered_ends_the_call_unless_media_has_come_since(media):
    peer = Peer(probe_s=30)
    peer.call()
    assert [message.method for message in peer.wait(32).values()] == ["OPTIONS"] * 3
    peer.speak(AUDIO * media)
    peer.wait(31)
    assert peer.ended == [not media]


def test_a_fault_in_one_call_ends_only_that_call(peer):
    peer.call()
    peer.to = "<sip:srs@a>"
    peer.call()
    peer.wait(1)
    with mock.patch.object(peer.ports[0], "read", side_effect=RuntimeError):
        peer.wait(1)
    assert (peer.ended, peer.recorder.legs[0].abandoned[0]["reason"]) == ([True, False], "error")


def test_a_flood_of_requests_takes_bounded_memory(peer):
    responses, response = Responses(), bytes(MOST_REMEMBERED_BYTES // 4)
    requests = [sipmessage.parse(peer.compose("OPTIONS")) for _ in range(5)]
    for request in requests:
        responses.add(request, "", response, 0)
    assert [bool(responses.find(request)) for request in requests] == [False, True, True, True, True]


CRYPTO = f"a=crypto:1 AES_CM_128_HMAC_SHA1_80 inline:{'A' * 40}|2^20|1:4\r\n"
PIECES = st.one_of(st.binary(max_size=4), st.sampled_from([b"\r\n", b";", b"<", b'"', b"9" * 30, b":", b","]))


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.sampled_from(["first", "INVITE", "UPDATE", "BYE"]), st.integers(0, 520), st.integers(0, 9), PIECES)
def test_a_damaged_request_raises_nothing_and_leaves_nothing_behind(method, start, length, inserted):
    peer = Peer(probe_s=1)
    if method != "first":
        peer.call()
    headers = "Record-Route: <sip:a;lr>", "Session-Expires: 90"
    data = peer.compose(method.replace("first", "INVITE"), OFFER + CRYPTO, *headers)
    peer.send(data[:start] + inserted + data[start + length :])
    peer.wait(2)
    peer.server.hang_up(peer.now_s)
    assert all(peer.ended) and all(port.closed for port in peer.ports)
    assert all("peer" in event for event in peer.recorder.events)  # A fault of the server's own has none.
