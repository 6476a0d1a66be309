import io
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.errors import InputError
from agent.ingest.capture import calls, dialogs
from agent.ingest.capture.reader import TOLERATED_FRAMES, read_capture
from scripts.load.wire import ethernet
from tests.ingest.capture.wire import (
    ALICE,
    BACK,
    BOB,
    INVITE,
    KEY,
    PAYLOADS,
    PCM,
    fragments,
    ip,
    packets_of,
    pcap,
    sdp,
    set_up,
    signal,
    sip,
    talk,
    tcp,
    track,
    udp,
)
from tests.rig.recorder import Recorder


def test_both_directions_get_their_call_parties_and_audio():
    caller, callee = track(set_up() + talk() + talk(**BACK))
    assert (caller.info.call_id, caller.info.codec) == ("call", "PCMU")
    assert caller.info.details == {
        "source": "capture",
        "caller": "100",
        "callee": "200",
        "direction": "caller",
        "peer": ALICE,
        "started": "2001-09-09T01:46:40.060+00:00",
        "rtp": "192.0.2.1:4000 > 192.0.2.2:6000",
    }
    assert callee.info.details["direction"] == "callee"
    assert caller.info.leg != callee.info.leg
    assert np.array_equal(caller.pcm, PCM)


def test_audio_without_signalling_is_found_from_its_first_packet():
    (leg,) = track(frame for frame in talk() for _ in range(2))
    assert (leg.info.call_id, leg.ends) == ("origin", [{"packets": 150, "lost": 0}])
    assert np.array_equal(leg.pcm, PCM)


def test_other_traffic_is_not_taken_for_a_call():
    rng = np.random.default_rng(0)
    noise = [ip(udp(b"\x80\x00" + rng.bytes(170), 4000, 6000)) for _ in range(2000)]
    assert not track(noise + talk(destination=(BOB, 53)) + talk(packets_of(PAYLOADS, 34)))


@pytest.mark.parametrize("hosts", [(ALICE, BOB), ("2001:db8::1", "2001:db8::2")])
def test_an_invite_in_fragments_is_followed(hosts):
    invite = fragments(udp(sip("INVITE", sdp(hosts[0], 4000))), *hosts)[::-1]
    (leg,) = track(invite + talk(source=(hosts[1], 6000), destination=(hosts[0], 4000)))
    assert (leg.info.call_id, leg.info.details["direction"]) == ("call", "callee")


@pytest.mark.parametrize(
    "cuts",
    [
        [(0, None)],
        [(0, 40), (40, 41), (41, None)],
        [(0, 40), (90, None), (40, 90)],
        [(0, 60), (0, 60), (30, 100), (60, None)],
    ],
    ids=["whole", "split", "out of order", "sent again"],
)
def test_sip_over_tcp_is_followed_on_any_port(cuts):
    stream = sip("OPTIONS") + b"\r\n\r\n" + INVITE
    segments = [ip(tcp(stream[start:end], 2**32 - 50 + start), protocol=6) for start, end in cuts]
    assert [leg.info.call_id for leg in track(segments + talk(**BACK))] == ["call"]


def test_sip_over_tcp_goes_on_after_a_segment_that_the_capture_missed():
    segments = [ip(tcp(sip("OPTIONS")[:60], 0), protocol=6), ip(tcp(INVITE, 500), protocol=6)]
    assert [leg.info.call_id for leg in track([*segments, 0.5, 0.5, *talk(**BACK)])] == ["call"]


def test_an_offer_in_the_answer_is_followed():
    frames = [signal("INVITE"), signal(200, sdp(BOB, 6000)), signal("ACK", sdp(ALICE, 4000))]
    assert [leg.info.details["direction"] for leg in track(frames + talk() + talk(**BACK))] == [
        "caller",
        "callee",
    ]


def test_a_reinvite_from_the_callee_changes_the_codec_but_not_the_leg():
    change = signal(
        "INVITE", sdp(BOB, 6000, "RTP/AVP 97", "rtpmap:97 L16/8000"), parties=("<sip:200@b>;tag=b", "a;tag=a")
    )
    linear = packets_of([bytes(320)] * 50, 97, sequence=1150, timestamp=29000)
    (leg,) = track([*set_up(), *talk(), change, *talk(linear)])
    assert (leg.audio[0].channel.codec, leg.audio[-1].channel.codec) == ("PCMU", "L16")
    assert leg.ends == [{"packets": 200, "lost": 0}]


def test_a_dynamic_payload_type_means_what_the_receiver_said():
    offer = signal("INVITE", sdp(ALICE, 4000, "RTP/AVP 97", "rtpmap:97 PCMA/8000"))
    answer = signal(200, sdp(BOB, 6000, "RTP/AVP 97", "rtpmap:97 pcmu/8000"))
    packets = packets_of(PAYLOADS, 97)
    assert [leg.info.codec for leg in track([offer, answer, *talk(packets), *talk(packets, **BACK)])] == [
        "PCMU",
        "PCMA",
    ]


def test_who_called_is_not_guessed_from_the_middle_of_a_call():
    (leg,) = track(
        [signal("INVITE", sdp(BOB, 6000), parties=("<sip:200@b>;tag=b", "<sip:100@a>;tag=a")), *talk()]
    )
    assert leg.info.call_id == "call"
    assert leg.info.details.keys().isdisjoint({"caller", "callee", "direction"})


def test_video_is_not_a_leg():
    body = sdp(ALICE, 4000) + "m=video 4002 RTP/AVP 96\r\n"
    assert not track([signal("INVITE", body), *talk(packets_of(PAYLOADS, 96), (BOB, 6002), (ALICE, 4002))])


def test_a_leg_ends_soon_after_bye_with_its_last_packets():
    frames = talk()
    (leg,) = track([*set_up(), *frames[:140], signal("BYE"), *frames[140:], 3], close=False)
    assert leg.ends == [{"packets": 150, "lost": 0}]


def test_a_leg_outlasts_a_hold_but_not_a_bye_that_never_comes():
    assert not track([*set_up(), *talk(), 200], close=False)[0].ends
    assert track([*set_up(), *talk(), 301], close=False)[0].ends


def test_a_challenged_invite_is_still_the_same_call():
    (leg,) = track([set_up()[0], signal(407), *set_up(), *talk(), 10], close=False)
    assert (leg.info.call_id, leg.ends) == ("call", [])


@pytest.mark.parametrize(("between", "ssrc"), [([signal("BYE")], 7), ([], 8)])
def test_the_next_call_on_the_same_ports_is_a_new_leg(between, ssrc):
    legs = track(set_up() + talk() + between + set_up(call_id="next") + talk(packets_of(PAYLOADS, ssrc=ssrc)))
    assert [(leg.info.call_id, leg.ends[0]["packets"]) for leg in legs] == [("call", 150), ("next", 150)]


def test_a_pbx_that_stays_out_of_the_media_gives_one_call_and_no_false_alarm():
    outer, inner = set_up(), set_up(call_id="inner")
    legs = track([outer[0], *inner, outer[1], *talk(), *talk(**BACK), 20])
    assert [leg.info.call_id for leg in legs] == ["call", "call"]


def test_an_answered_call_without_media_is_deferred_once():
    (leg,) = track([*set_up(), 16, 16, signal("BYE"), 5], close=False)
    assert (leg.info.call_id, leg.abandoned, len(leg.ends)) == ("call", [{"reason": "no_media"}], 1)


def test_a_call_that_is_not_answered_has_no_leg():
    assert not track([set_up()[0], signal(486), 20])


def test_a_flood_of_invites_does_not_push_out_a_call(monkeypatch):
    monkeypatch.setattr(dialogs, "MOST_CALLS", 10)
    flood = [signal("INVITE", sdp("203.0.113.9", 2000), call_id=str(n)) for n in range(50)]
    legs = track(set_up() + talk() + flood + talk(**BACK))
    assert [leg.info.call_id for leg in legs] == ["call", "call"]


def test_past_the_limit_of_legs_the_quietest_is_given_up(monkeypatch):
    monkeypatch.setattr(calls, "MOST_LEGS", 2)
    legs = track(frame for port in (2000, 2002, 2004) for frame in talk(source=(ALICE, port)))
    assert [leg.abandoned for leg in legs] == [[{"reason": "overload"}], [], []]


def test_a_call_without_media_is_named_by_its_codec_and_not_by_its_dtmf():
    (leg,) = track(set_up("RTP/AVP 101 8", "rtpmap:101 telephone-event/8000"))
    assert (leg.info.codec, leg.abandoned) == ("PCMA", [{"reason": "no_media"}])


def test_an_overheard_recording_session_claims_no_direction_whatever_its_letter_case():
    invite = sip("INVITE", sdp(ALICE, 4000)).replace(b"CSeq", b"Require: SIPREC\r\nCSeq")
    (leg,) = track([ip(udp(invite)), *set_up()[1:], *talk()])
    assert "direction" not in leg.info.details


def test_a_call_with_video_and_no_media_is_named_by_its_audio_codec():
    video = "m=video 4002 RTP/AVP 96\r\na=rtpmap:96 VP8/90000\r\n"
    offer, answer = signal("INVITE", sdp(ALICE, 4000) + video), signal(200, sdp(BOB, 6000) + video)
    (leg,) = track([offer, answer, *talk(packets_of(PAYLOADS, 96), (ALICE, 4002), (BOB, 4002))])
    assert (leg.info.codec, leg.abandoned) == ("PCMU", [{"reason": "no_media"}])


@pytest.mark.parametrize("sending_port", [6000, 7000], ids=["symmetric", "asymmetric"])
def test_the_two_directions_are_a_pair_on_the_captures_clock(sending_port):
    caller, callee = track(set_up() + talk() + talk(None, (BOB, sending_port), (ALICE, 4000)))
    assert caller.info.pair == callee.info.pair is not None
    assert callee.alignments[0][1] - caller.alignments[0][1] == pytest.approx(3, abs=0.01)


def test_one_voice_on_both_sides_of_a_relay_is_no_pair():
    relay = "203.0.113.9"
    signalling = [*set_up(), signal("INVITE", sdp(relay, 8000)), signal(200, sdp(relay, 9000))]
    paths = [((ALICE, 4000), (relay, 9000)), ((relay, 8000), (BOB, 6000))]
    paths += [path[::-1] for path in paths]
    pairs = [leg.info.pair for leg in track([*signalling, *(talk(None, *path)[0] for path in paths)])]
    assert pairs[0] == pairs[2] != pairs[1] == pairs[3]


def test_plain_ethernet_gives_what_any_other_link_gives():
    """Its frames take a shortcut, which must not outlive a call, nor take in RTCP or a frame that is cut."""
    first = talk()
    rtcp = first[20][:29] + b"\xc8" + first[20][30:]
    frames = [
        *set_up(),
        *first[:20],
        rtcp,
        first[20][:-9],
        *first[21:],
        signal("BYE"),
        *set_up(call_id="next"),
        *talk(),
    ]
    raw, plain = track(frames), track([ethernet(frame) + b"fcs." for frame in frames], 1)
    assert [(leg.info.call_id, leg.ends[0]["packets"]) for leg in plain] == [("call", 149), ("next", 150)]
    assert all(np.array_equal(one.pcm, other.pcm) for one, other in zip(raw, plain, strict=True))


def test_one_message_that_breaks_the_parser_ends_no_other_call(monkeypatch):
    def frames():
        yield from set_up()
        monkeypatch.setattr(dialogs.sipmessage, "parse", lambda _: 1 / 0)
        yield from [signal("OPTIONS"), *talk()]

    (leg,) = track(frames())
    assert np.array_equal(leg.pcm, PCM)


def read(frames):
    recorder = Recorder()
    read_capture(io.BytesIO(pcap(frames)), recorder, "file")
    return recorder.legs


def test_unread_frames_are_an_error_unless_they_are_few_and_calls_were_found():
    unread = [ip(bytes(99), protocol=50)]
    assert read(talk() + unread * TOLERATED_FRAMES)
    with pytest.raises(InputError, match=r"25 frames could not be read.*IPsec \(ESP\): 25"):
        read(talk() + unread * (TOLERATED_FRAMES + 1))
    with pytest.raises(InputError, match="IPsec"):
        read(unread)


def test_calls_in_an_unknown_tunnel_are_not_taken_for_no_calls():
    with pytest.raises(InputError, match="unknown tunnel to UDP port 7932"):
        read([ip(udp(bytes(12) + ethernet(frame), 7932, 7932)) for frame in set_up() + talk()])


HOSTS = st.sampled_from([ALICE, BOB, "10.0.0.5", "198.51.100.9"])
ENDS = st.tuples(HOSTS, st.sampled_from([4000, 6000]))
MESSAGES = st.builds(
    lambda start, end, media, call_id, sender: ip(
        udp(sip(start, sdp(*end, *media), call_id=call_id)), sender
    ),
    st.sampled_from(["INVITE", "ACK", "UPDATE", "BYE", 183, 200, 488]),
    ENDS,
    st.sampled_from([(), ("RTP/AVP 0", KEY), ("RTP/SAVP 0", KEY)]),
    st.sampled_from("ab"),
    HOSTS,
)
SPURTS = st.builds(
    lambda source, destination: talk(packets_of(PAYLOADS[:5]), source, destination), ENDS, ENDS
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(MESSAGES.map(lambda message: [message]) | SPURTS | st.just([3]), min_size=8, max_size=30))
def test_any_order_of_signalling_and_audio_ends_every_leg_once_and_in_time(steps):
    with mock.patch.object(calls.log, "exception", side_effect=AssertionError):
        legs = track([*(item for step in steps for item in step), 4000, 4000], close=False)
    assert all(len(leg.ends) == 1 for leg in legs)
