"""RTP, as irregular as peers send it. Every test runs against both `[siprec]` and `[sip]`."""

import base64
import random

import numpy as np
import pylibsrtp
import pytest

from agent.demo.phone import rtp
from agent.media.codecs import g722
from agent.media.codecs.base import split
from agent.media.codecs.g711 import A_LAW, MU_LAW
from agent.media.formats import STATIC_FORMATS
from agent.media.rtp import parse
from agent.media.rtpstream import RtpStream
from tests.rig import speech
from tests.rig.recorder import RecordedLeg
from tests.rig.recording_client import Client, packets

FIRST, SECOND = np.split(speech()[4000:36000], 2)  # 2 s, or 100 packets, each.
BOTH = np.concatenate([FIRST, SECOND])


def call(agent, stream, **offer):
    with Client(agent.address) as client:
        assert client.invite(**offer).status == 200
        client.send(stream)
        client.request("BYE")
    (leg,) = agent.ended(client.call_id)
    assert not leg.abandoned
    return leg


def test_regular_audio_arrives_sample_for_sample_at_its_own_rate(agent):
    leg = call(agent, packets(FIRST))
    assert np.array_equal(leg.pcm, FIRST)
    assert {(audio.rate, audio.channel.codec) for audio in leg.audio} == {(8000, "PCMU")}
    assert leg.audio[-1].channel.bitrate_bps == pytest.approx(64000)
    assert leg.ends == [{"packets": 100, "lost": 0}]
    parties = {"caller": "alice", "callee": "bob", "direction": "caller"}
    assert leg.info.details == {"source": "sip", "peer": "127.0.0.1", **parties}


@pytest.mark.parametrize("samples", [80, 240, 320])
def test_packets_of_any_length_are_heard_whole(agent, samples):
    payloads = split(MU_LAW.compress(FIRST[:9600]), samples)
    leg = call(agent, [rtp(payload, number, number * samples) for number, payload in enumerate(payloads)])
    assert np.array_equal(leg.pcm, FIRST[:9600])
    assert leg.ends == [{"packets": len(payloads), "lost": 0}]


def test_wideband_audio_stays_wideband(agent):
    pcm = np.repeat(FIRST, 2)
    payloads = g722.encode(pcm)
    stream = [rtp(payload, number, 160 * number, 1, 9) for number, payload in enumerate(payloads)]
    leg = call(agent, stream, formats="RTP/AVP 9")
    assert {(audio.rate, audio.channel.codec) for audio in leg.audio} == {(16000, "G722")}
    ours = g722.G722Decoder().decode(b"".join(payloads)).pcm
    assert np.array_equal(leg.pcm, ours)


@pytest.mark.parametrize(
    "change",
    [
        {"ssrc": 2, "sequence": 40000, "timestamp": 7},
        {"ssrc": 2, "sequence": 2500, "timestamp": 100_000},
        {"ssrc": 2, "sequence": 1050, "timestamp": 28000},
        {"ssrc": 1, "sequence": 0, "timestamp": 32000},
        {"ssrc": 1, "sequence": 3000, "timestamp": 32000},
    ],
    ids=str,
)
def test_a_new_ssrc_or_numbering_is_the_same_leg_with_no_loss(agent, change):
    leg = call(agent, packets(FIRST) + packets(SECOND, **change), attributes="a=ssrc:1 cname:alice\r\n")
    assert leg.ends == [{"packets": 200, "lost": 0}]
    assert np.array_equal(leg.pcm, BOTH)


def test_a_payload_type_that_was_not_asked_for_is_decoded_as_it_says(agent):
    leg = call(agent, packets(FIRST) + packets(SECOND, 1100, 32000, law=A_LAW, payload_type=8))
    assert (leg.audio[0].channel.codec, leg.audio[-1].channel.codec) == ("PCMU", "PCMA")
    assert np.array_equal(leg.pcm[len(FIRST) :], A_LAW.expand(A_LAW.compress(SECOND)))
    assert leg.ends == [{"packets": 200, "lost": 0}]


def test_dtmf_comfort_noise_and_suppressed_silence_are_neither_loss_nor_sound(agent):
    digit = [rtp(bytes([5, 10, 0, number]), 1100 + number, 32000, 1, 101) for number in range(10)]
    noise = [rtp(b"\x40", 1110, 33600, 1, 13), *[None] * 39]
    leg = call(agent, packets(FIRST) + digit + noise + packets(SECOND, 1111, 40000))
    assert leg.ends == [{"packets": 211, "lost": 0}]
    assert np.array_equal(leg.pcm[: len(FIRST)], FIRST)
    assert np.array_equal(leg.pcm[-len(SECOND) :], SECOND)
    assert np.count_nonzero(leg.pcm) <= np.count_nonzero([FIRST, SECOND])


def test_loss_is_counted_and_concealed_just_as_for_any_other_source(agent):
    lost = set(random.Random(1).sample(range(5, 195), 20))
    stream = [packet for number, packet in enumerate(packets(BOTH)) if number not in lost]
    leg, expected = call(agent, stream), RecordedLeg(None)
    receiver = RtpStream(expected, STATIC_FORMATS)
    for packet in stream:
        receiver.push(parse(packet))
    receiver.end()
    assert leg.ends == [{"packets": 180, "lost": 20}]
    assert np.array_equal(leg.pcm, expected.pcm)
    assert leg.audio[-1].channel.loss == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize("profile", ["RTP/SAVP", "RTP/AVP"], ids=["required", "optional"])
def test_sdes_srtp_is_decrypted(agent, profile):
    key = bytes(range(30))
    session = pylibsrtp.Session(pylibsrtp.Policy(key, pylibsrtp.Policy.SSRC_ANY_OUTBOUND))
    crypto = f"a=crypto:1 AES_CM_128_HMAC_SHA1_80 inline:{base64.b64encode(key).decode()}\r\n"
    leg = call(agent, list(map(session.protect, packets(FIRST))), formats=f"{profile} 0", attributes=crypto)
    assert np.array_equal(leg.pcm, FIRST)


def test_doubled_and_reordered_packets_are_heard_once_and_in_order(agent):
    stream = packets(SECOND, 1100, 32000)
    shuffled = [
        packet
        for early, late in zip(stream[::2], stream[1::2], strict=True)
        for packet in (late, early, late)
    ]
    leg = call(agent, packets(FIRST) + shuffled)
    assert np.array_equal(leg.pcm, BOTH)


def test_rtcp_and_keep_alives_are_not_heard(agent):
    report = bytes([0x80, 200, 0, 6, 0, 0, 0, 1]) + bytes(20)
    with Client(agent.address) as client:
        client.invite()
        client.media[0].sendto(report, (client.host, client.answer[0].port + 1))
        client.send([report, b"\0", bytes(20), *packets(FIRST)])
        client.request("BYE")
    (leg,) = agent.ended(client.call_id)
    assert (len(leg.pcm), leg.abandoned, leg.ends) == (len(FIRST), [], [{"packets": 100, "lost": 0}])


def test_a_bye_does_not_overtake_the_last_packets(agent):
    with Client(agent.address) as client:
        client.invite()
        for packet in packets(FIRST[:3200]):
            client.media[0].sendto(packet, (client.host, client.answer[0].port))
        client.request("BYE")
    assert np.array_equal(agent.ended(client.call_id)[0].pcm, FIRST[:3200])
