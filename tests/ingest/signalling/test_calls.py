"""Signalling, as a peer sees it. Every test runs against both `[siprec]` and `[sip]`."""

import re
import socket
from contextlib import ExitStack

import numpy as np
import pytest

from agent.errors import InputError
from agent.media.codecs.g711 import A_LAW
from tests.rig import speech
from tests.rig.answering import SOURCES, hears_a_call, self_signed, serving, tls_connection
from tests.rig.recording_client import METADATA, Client, association, joins, multipart, packets, partial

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


def skip_if_strict(agent):
    if agent.source.describe().get("native_siprec"):
        pytest.skip("PJSIP's own SIPREC support refuses a session without its metadata, labels or offer")


def invite_as(vendor, client, shared):
    body = (shared / "siprec" / f"{vendor}-offer.txt").read_text().replace("\n", "\r\n")
    body = re.sub(r"IN IP4 \S+", "IN IP4 127.0.0.1", body)
    ports = iter(client.media)
    body = re.sub(r"m=audio \d+", lambda _: f"m=audio {next(ports).getsockname()[1]}", body)
    boundary = body.split()[0]
    body += f"\r\n{boundary}--\r\n" * (f"{boundary}--" not in body)  # Cisco's sample stops short of it.
    return client.invite(body, f"multipart/mixed;boundary={boundary[2:]}")


@pytest.mark.parametrize("vendor", VENDORS)
def test_a_vendors_offer_is_answered_with_all_its_streams_and_participants(agent, shared, vendor):
    call_id, streams = VENDORS[vendor]
    if vendor == "broadworks":
        skip_if_strict(agent)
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


@pytest.mark.parametrize("metadata", [None, "", "<recording><participant>", "\x01\x02 é"])
def test_odd_or_missing_metadata_never_fails_a_session(agent, metadata):
    if metadata is None:
        skip_if_strict(agent)
    with Client(agent.address, siprec=True) as client:
        parts = [("application/sdp", client.offer()), ("application/rs-metadata+xml", metadata)]
        body = [client.offer()] if metadata is None else [multipart(*parts), "multipart/mixed; boundary=b"]
        assert client.invite(*body).status == 200
        client.request("BYE")
    assert speakers(agent.ended(client.call_id, 2)) == [("1", None, None), ("2", None, None)]
    if metadata:
        event = agent.reported(event="source_error", call_id=client.call_id)
        assert "metadata cannot be read" in event["error"]


def test_a_session_with_no_labels_is_heard(agent):
    skip_if_strict(agent)
    with Client(agent.address, siprec=True) as client:
        assert client.invite(re.sub("a=label.*\n", "", client.offer())).status == 200
        client.send(packets(ALICE), packets(BOB))
        client.request("BYE")
    assert [len(leg.pcm) for leg in agent.ended(client.call_id, 2)] == [8000, 8000]


def test_the_answer_says_that_it_is_a_recording_servers(agent):
    with Client(agent.address, siprec=True) as client:
        assert re.search(r">.*;\+sip\.srs", client.invite().header("contact"))
        client.request("BYE")


@pytest.mark.parametrize("method", ["UPDATE", "INVITE"])
@pytest.mark.parametrize("complete", [True, False], ids=["complete", "partial"])
def test_a_transfer_starts_a_leg_for_the_new_speaker(agent, method, complete):
    with Client(agent.address, siprec=True) as client:
        client.invite()
        client.send(packets(ALICE), packets(BOB))
        change = (
            client.metadata("carol") if complete else partial(joins("carol", sends="y"), association("bob"))
        )
        response = client.describe(change, method)
        assert (response.status, "+sip.srs" in response.header("contact")) == (200, True)
        if method == "INVITE":
            assert client.streams_of(response) == client.answer
        client.send(packets(ALICE, 1050, 24000), packets(ALICE, ssrc=2))
        assert client.request("BYE").status == 200
    alice, bob, carol = legs = agent.ended(client.recorded_id, 3)
    assert speakers(legs) == [("1", "caller", "alice"), ("2", "callee", "bob"), ("2", "callee", "carol")]
    assert np.array_equal(alice.pcm, np.tile(ALICE, 2))
    assert np.array_equal(bob.pcm, BOB) and np.array_equal(carol.pcm, ALICE)
    assert alice.info.pair == bob.info.pair == carol.info.pair is not None


def test_each_call_of_a_persistent_session_has_its_own_legs_and_call_id(agent):
    stop = '<session session_id="{}"><stop-time>2024-05-01T10:00:00Z</stop-time></session>'
    with Client(agent.address, siprec=True) as client:
        idle = multipart(("application/sdp", client.offer()), ("application/rs-metadata", "<recording/>"))
        client.invite(idle, "multipart/mixed;boundary=b")
        for number in range(2):
            call_id = f"{number}-{client.call_id}"
            client.describe(METADATA.format(call_id=call_id, callee="bob").replace('"s"', f'"s{number}"'))
            client.send(packets(ALICE, ssrc=number), packets(BOB, ssrc=number))
            client.describe(partial(stop.format(f"s{number}")))
            assert [len(leg.pcm) for leg in agent.ended(call_id, 2)] == [8000, 8000]
            client.send(packets(ALICE[:800], 1050, 24000, number))  # Stragglers are nobody's.
        client.request("BYE")
        client.request("OPTIONS")
    assert sum(leg.info.details.get("siprec_call_id") == client.call_id for leg in agent.legs) == 4


def test_audio_between_calls_is_heard_but_named_after_nobody(agent):
    with Client(agent.address, siprec=True) as client:
        client.invite()
        client.describe(partial(association("alice")))
        client.send(packets(ALICE), packets(BOB))
        client.request("BYE")
    legs = agent.ended(client.recorded_id, 3)
    assert [(speaker, len(leg.pcm)) for (*_, speaker), leg in zip(speakers(legs), legs, strict=True)] == [
        ("alice", 0),
        ("bob", 8000),
        (None, 8000),
    ]


@pytest.mark.parametrize("siprec", [False, True], ids=["call", "recording"])
def test_an_invite_with_no_offer_is_made_one(agent, siprec):
    if siprec and agent.table == "sip":
        pytest.skip("PJSIP refuses a first INVITE that has only metadata")
    with Client(agent.address, siprec) as client:
        client.ack_body = client.offer(direction="sendonly")
        body = [client.metadata(), ["Content-Type: application/rs-metadata"]] if siprec else []
        client.answer = client.streams_of(client.request("INVITE", *body))
        client.request("OPTIONS")  # Its answer shows that the ACK has been read.
        client.send(*[packets(ALICE), packets(BOB)][: 1 + siprec])
        client.request("BYE")
    legs = agent.ended(client.recorded_id, 1 + siprec)
    assert np.array_equal(legs[-1].pcm, BOB if siprec else ALICE)
    assert legs[-1].info.details["direction"] == ("callee" if siprec else "caller")


def test_an_unknown_codec_is_refused_and_deferred(agent):
    with Client(agent.address) as client:
        assert client.invite(formats="RTP/AVP 96", attributes="a=rtpmap:96 SILK/24000\r\n").status == 488
    (leg,) = agent.ended(client.call_id)
    assert (leg.info.codec, leg.abandoned[0]["reason"]) == ("SILK", "codec")
    assert agent.reported(event="call_refused", call_id=client.call_id)["reason"] == "codec"


def test_a_stream_in_an_unknown_codec_does_not_cost_the_other(agent):
    with Client(agent.address, siprec=True) as client:
        offer = client.offer().replace("RTP/AVP 0 101", "RTP/AVP 15", 1)
        body = multipart(("application/sdp", offer), ("application/rs-metadata", client.metadata()))
        client.invite(body, "multipart/mixed;boundary=b")
        assert [bool(media.port) for media in client.answer] == [False, True]
        client.send([None] * 50, packets(BOB))
        client.request("BYE")
    declined, heard = agent.ended(client.recorded_id, 2)
    assert (declined.abandoned[0]["reason"], len(heard.pcm)) == ("codec", 8000)


def test_a_call_over_the_limit_is_refused_and_a_place_is_free_again_at_once(table):
    with serving(table, max_calls=1) as agent:
        with Client(agent.address, siprec=True) as first, Client(agent.address, siprec=True) as second:
            assert [first.invite().status, second.invite().status, first.request("BYE").status] == [
                200,
                486,
                200,
            ]
        refusal = agent.reported(event="call_refused", call_id=second.recorded_id)
        assert (refusal["reason"], refusal["status"], refusal["caller"]) == ("call_limit", 486, "alice")
        for _ in range(5):
            with Client(agent.address) as client:
                assert (client.invite().status, client.request("BYE").status) == (200, 200)
        assert hears_a_call(agent)
    assert len(agent.legs) == 8


def test_stopping_hangs_up_and_ends_every_leg(table):
    with ExitStack() as calls:
        with serving(table) as agent:
            client = calls.enter_context(Client(agent.address, siprec=True))
            client.invite()
            client.send(packets(ALICE), packets(BOB))
        client.respond("BYE", 200)
    assert [(len(leg.pcm), leg.abandoned) for leg in agent.legs] == [(8000, [])] * 2


def test_ipv6_is_served(table):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("needs IPv6 on loopback")
    with serving(table, "[::1]") as agent:
        assert hears_a_call(agent)


def test_tls_is_served_to_peers_with_a_certificate(table, tmp_path):
    with serving(table, tls=(tls := self_signed(tmp_path, verify_peers=True))) as agent:
        with pytest.raises((OSError, InputError)):
            hears_a_call(agent, connection=tls_connection(tls, with_certificate=False))
        assert hears_a_call(agent, connection=tls_connection(tls))


def test_a_port_in_use_stops_the_start(agent):
    settings_class, source_class = SOURCES[agent.table]
    with pytest.raises(InputError, match=rf"{agent.table}\.listen: cannot listen on .*in use"):
        source_class(settings_class(str(agent.address)))


def test_a_session_that_begins_on_hold_is_heard_after_it(agent):
    with Client(agent.address, siprec=True) as client:
        client.invite(direction="inactive")
        client.invite()
        client.send(packets(ALICE), packets(BOB))
        client.request("BYE")
    assert [len(leg.pcm) for leg in agent.ended(client.recorded_id, 2)] == [8000, 8000]


def test_options_is_answered(agent):
    with Client(agent.address) as client:
        response = client.request("OPTIONS")
    assert response.status == 200
    assert "siprec" in response.header("supported")


def test_a_peer_cannot_have_the_agent_place_a_call(agent):
    with Client(agent.address) as client:
        client.invite()
        target = f"Refer-To: <sip:other@127.0.0.1:{client.media[0].getsockname()[1]}>"
        assert client.request("REFER", headers=[target]).status in (403, 405)
        client.request("BYE")
    with Client(agent.address) as client:
        assert client.request("SUBSCRIBE", headers=["Event: presence", "Expires: 60"]).status in (403, 405)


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


def test_a_call_whose_bye_never_comes_is_ended_but_a_quiet_one_is_kept(table):
    with serving(table, probe_s=0.1) as agent, Client(agent.address, siprec=True) as client:
        client.invite()
        for status in (200, 405, 200):
            client.respond("OPTIONS", status)
        assert not any(leg.ends for leg in agent.legs)
        client.respond("OPTIONS", 481)
        agent.ended(client.recorded_id, 2)
