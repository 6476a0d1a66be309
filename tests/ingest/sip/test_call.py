"""Signalling against a real PJSIP."""

import base64
import re
import socket

import numpy as np
import pytest

from agent.media.codecs.g711 import A_LAW
from tests.rig import speech
from tests.rig.recording_client import Client, multipart, packets

ALICE, BOB = speech("genuine", 1), speech("synthetic", 1)
VENDORS = {  # The recorded call's id if the metadata has it, and each stream's label, role and speaker.
    "acme-siprec": (None, [("16777227", "caller", "9000"), ("16777228", "callee", "1002")]),
    "broadworks": (None, [("1", None, None)]),
    "cisco-siprec": (
        "e9fffff2020a598b86962867715db0cf;remote=cd0f7093d62c5f0697098fd69a4aa57b",
        [("1", "caller", "7301"), ("2", "callee", "7300")],
    ),
    "inactive-sdp": (
        "f845891467cf5c2189987435807bd432;remote=1aa1123b8825c906d03681ba23102629",
        [("1", "caller", "0733165805"), ("2", "callee", "+972546136443")],
    ),
    "sonus-siprec": (
        "2da553f7-a48b-1235-d6a2-5254003a4988",
        [("1", "callee", "2249888012"), ("2", "caller", "2249888500")],
    ),
}


def speakers(legs):
    found = [leg.info.details for leg in legs]
    return [(each["label"], each.get("direction"), each.get(each.get("direction"))) for each in found]


def invite_as(vendor, client, shared):
    body = (shared / "siprec" / f"{vendor}-offer.txt").read_text().replace("\n", "\r\n")
    body = re.sub(r"IN IP4 \S+", "IN IP4 127.0.0.1", body)
    ports = iter(client.media)
    body = re.sub(r"m=audio \d+", lambda _: f"m=audio {next(ports).getsockname()[1]}", body)
    return client.invite(body, f"multipart/mixed;boundary={body.split()[0][2:]}")


@pytest.mark.parametrize("vendor", VENDORS)
def test_a_vendors_offer_is_answered_with_all_its_streams_and_participants(agent, shared, vendor):
    call_id, streams = VENDORS[vendor]
    with Client(agent.address, siprec=True) as client:
        assert invite_as(vendor, client, shared).status == 200
        client.request("BYE")
    direction = "inactive" if vendor == "inactive-sdp" else "recvonly"
    answered = [(media.label, media.direction) for media in client.answer if media.port]
    assert answered == [(label, direction) for label, *_ in streams]
    legs = agent.ended(call_id or client.call_id, len(streams))
    assert speakers(legs) == streams
    assert not any(leg.abandoned for leg in legs)


def test_an_offer_with_no_address_is_refused_and_reported(agent, shared):
    with Client(agent.address, siprec=True) as client:
        assert invite_as("connectel", client, shared).status == 400
    assert agent.reported(siprec_call_id=client.call_id)["reason"] == "bad_request"


@pytest.mark.parametrize("transport", [socket.SOCK_DGRAM, socket.SOCK_STREAM], ids=["udp", "tcp"])
def test_each_stream_stays_one_leg_through_hold_and_a_codec_change(agent, transport):
    connection = socket.socket(type=transport)
    connection.connect(agent.address)
    with Client(agent.address, siprec=True, connection=connection) as client:
        client.invite()
        client.send(packets(ALICE), packets(BOB))
        assert client.invite(client.offer(direction="inactive")).status == 200
        assert client.invite(formats="RTP/AVP 8").status == 200
        assert [(media.label, list(media.formats)) for media in client.answer if media.port] == [
            ("1", [8]),
            ("2", [8]),
        ]
        client.send(*(packets(pcm, 1050, 64000, law=A_LAW, payload_type=8) for pcm in (ALICE, BOB)))
        client.request("BYE")
    legs = agent.ended(client.recorded_id, 2)
    assert speakers(legs) == [("1", "caller", "alice"), ("2", "callee", "bob")]
    for leg, pcm in zip(legs, (ALICE, BOB), strict=True):
        assert np.array_equal(leg.pcm, np.concatenate([pcm, A_LAW.expand(A_LAW.compress(pcm))]))
        assert (leg.audio[-1].channel.codec, leg.ends) == ("PCMA", [{"packets": 100, "lost": 0}])


def test_a_stream_that_a_reinvite_adds_is_answered_too(agent):
    with Client(agent.address, siprec=True) as client:
        second = client.media.pop()
        client.invite()
        client.media.append(second)
        client.invite()
        client.send(packets(ALICE), packets(BOB))
        client.request("BYE")
    assert np.array_equal(agent.ended(client.recorded_id, 2)[1].pcm, BOB)


def test_a_transfer_starts_a_leg_for_the_new_speaker(agent):
    with Client(agent.address, siprec=True) as client:
        client.invite()
        update = client.request(
            "UPDATE", client.metadata("carol"), ["Content-Type: application/rs-metadata+xml"]
        )
        assert update.status == 200
        client.send(packets(ALICE), packets(BOB))
        client.request("BYE")
    legs = agent.ended(client.recorded_id, 3)
    assert [(speaker, len(leg.pcm)) for (*_, speaker), leg in zip(speakers(legs), legs, strict=True)] == [
        ("alice", 8000),
        ("bob", 0),
        ("carol", 8000),
    ]


@pytest.mark.parametrize("metadata", [None, "", "<recording><participant>", "\x01\x02 é"])
def test_odd_or_missing_metadata_never_fails_a_session(agent, metadata):
    with Client(agent.address, siprec=True) as client:
        parts = [("application/sdp", client.offer()), ("application/rs-metadata+xml", metadata)]
        body = [client.offer()] if metadata is None else [multipart(*parts), "multipart/mixed; boundary=b"]
        assert client.invite(*body).status == 200
        client.request("BYE")
    assert speakers(agent.ended(client.call_id, 2)) == [("1", None, None), ("2", None, None)]


def test_a_body_with_no_closing_delimiter_is_still_heard(agent):
    with Client(agent.address, siprec=True) as client:
        body = multipart(("application/sdp", client.offer()), ("application/rs-metadata", client.metadata()))
        client.invite(body.removesuffix("--b--\r\n"), "multipart/mixed;boundary=b")
        client.send(packets(ALICE), packets(BOB))
        client.request("BYE")
    assert np.array_equal(agent.ended(client.recorded_id, 2)[1].pcm, BOB)


def test_an_invite_too_large_for_the_build_is_reported(agent):
    with Client(agent.address, siprec=True, connection=socket.create_connection(agent.address)) as client:
        client.connection.sendall(client._compose("INVITE", "1", "x" * 200_000, ["Content-Type: text/plain"]))
        assert "size limit" in agent.reported(event="source_error")["error"]


def test_a_session_that_begins_on_hold_is_heard_after_it(agent):
    with Client(agent.address, siprec=True) as client:
        client.invite(direction="inactive")
        client.invite()
        client.send(packets(ALICE), packets(BOB))
        client.request("BYE")
    assert [len(leg.pcm) for leg in agent.ended(client.recorded_id, 2)] == [8000, 8000]


def test_an_invite_with_no_offer_is_made_one(agent):
    with Client(agent.address) as client:
        client.ack_body = client.offer(direction="sendrecv")
        client.answer = client.streams_of(client.request("INVITE"))
        client.request("OPTIONS")  # Its answer shows that the ACK has been read.
        client.send(packets(ALICE))
        client.request("BYE")
    assert np.array_equal(agent.ended(client.call_id)[0].pcm, ALICE)


@pytest.mark.parametrize("lose", [None, 20], ids=["pjsip decodes", "handed over"])
def test_sdes_srtp_is_decrypted(agent, lose):
    srtp = pytest.importorskip("pylibsrtp")
    key, pcm = bytes(range(30)), speech(seconds=4)
    session = srtp.Session(srtp.Policy(key, srtp.Policy.SSRC_ANY_OUTBOUND))
    with Client(agent.address) as client:
        crypto = f"a=crypto:1 AES_CM_128_HMAC_SHA1_80 inline:{base64.b64encode(key).decode()}\r\n"
        assert client.invite(formats="RTP/SAVP 0", attributes=crypto).status == 200
        client.send([session.protect(packet) for number, packet in enumerate(packets(pcm)) if number != lose])
        client.request("BYE")
    (leg,) = agent.ended(client.call_id)
    assert np.array_equal(leg.pcm[-4000:], pcm[-4000:])


def test_a_codec_that_the_build_lacks_is_refused_and_deferred(agent):
    with Client(agent.address) as client:
        assert client.invite(formats="RTP/AVP 96", attributes="a=rtpmap:96 EVS/16000\r\n").status == 488
    (leg,) = agent.ended(client.call_id)
    assert (leg.info.codec, leg.abandoned[0]["reason"]) == ("EVS", "codec")
    assert "pjsua2" in leg.abandoned[0]["detail"]


def test_options_is_answered(agent):
    with Client(agent.address) as client:
        response = client.request("OPTIONS")
    assert response.status == 200
    assert "siprec" in response.header("supported")


def test_a_peer_cannot_have_the_agent_place_a_call(agent):
    with Client(agent.address) as client:
        client.invite()
        target = f"Refer-To: <sip:other@127.0.0.1:{client.media[0].getsockname()[1]}>"
        assert client.request("REFER", headers=[target]).status == 403
        client.request("BYE")
    with Client(agent.address) as client:
        assert client.request("SUBSCRIBE", headers=["Event: presence", "Expires: 60"]).status == 403


def test_a_peer_that_is_not_allowed_is_refused_and_takes_no_place(agent):
    for _ in range(6):
        connection = socket.socket(type=socket.SOCK_DGRAM)
        connection.bind(("127.0.0.2", 0))
        connection.connect(agent.address)
        with Client(agent.address, connection=connection) as client:
            assert (client.request("OPTIONS").status, client.invite().status) == (403, 403)
        event = agent.reported(event="call_refused", call_id=client.call_id)
        assert (event["reason"], event["peer"]) == ("not_allowed", "127.0.0.2")
        assert client.call_id not in [leg.info.call_id for leg in agent.legs]


def test_a_call_whose_bye_never_comes_is_ended_but_a_quiet_one_is_kept(serving):
    with serving(probe_s=0.2) as agent, Client(agent.address, siprec=True) as client:
        client.invite()
        for status in (200, 405, 200):
            client.respond("OPTIONS", status)
        assert not any(leg.ends for leg in agent.legs)
        client.respond("OPTIONS", 481)
        agent.ended(client.recorded_id, 2)
