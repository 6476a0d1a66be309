"""Each platform's messages, and any others."""

import json
from contextlib import suppress
from itertools import chain

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from websockets.frames import Frame, Opcode

from agent.errors import InputError
from agent.ingest.websocket.announcement import ALIASES
from agent.ingest.websocket.call import MOST_TRACKS
from agent.ingest.websocket.session import WebSocketSession
from agent.media.codecs import g722, g729, opus
from agent.media.codecs.base import split
from agent.media.codecs.g711 import MU_LAW
from tests.ingest.websocket.peers import HANDSHAKE, LINEAR, SPEECH, ULAW, media, played, start
from tests.media.sounds import likeness
from tests.rig import speech
from tests.rig.recorder import Recorder

PEERS = {
    "Twilio": (
        "PCMU",
        8000,
        [{"event": "connected", "protocol": "Call"}, start(), *media(ULAW), {"event": "stop"}],
    ),
    "Telnyx": (
        "PCMU",
        8000,
        [
            {
                "event": "start",
                "start": {
                    "call_control_id": "call-7",
                    "media_format": {"encoding": "PCMU", "sample_rate": 8000},
                },
            },
            *media(ULAW),
        ],
    ),
    "Plivo": (
        "L16",
        16000,
        [start("audio/x-l16", 16000, callId="call-7", callSid=None), *media(LINEAR, 640)],
    ),
    "Exotel": ("L16", 8000, [start("base64", "8000"), *media(LINEAR, 320, None)]),
    "Bandwidth": (
        "PCMU",
        8000,
        [
            {
                "eventType": "start",
                "metadata": {"callId": "call-7", "tracks": [{"mediaFormat": {"encoding": "PCMU"}}]},
            },
            *(
                {"eventType": "media", "track": "inbound", "payload": each["media"]["payload"]}
                for each in media(ULAW)
            ),
        ],
    ),
    "Azure": (
        "L16",
        16000,
        [
            {
                "kind": "AudioMetadata",
                "call_id": "call-7",
                "audioMetadata": {"encoding": "PCM", "sampleRate": 16000},
            },
            *(
                {"kind": "AudioData", "audioData": {"data": each["media"]["payload"]}}
                for each in media(LINEAR, 640)
            ),
        ],
    ),
    "Vonage": (
        "L16",
        16000,
        [
            {"event": "websocket:connected", "content-type": "audio/l16;rate=16000", "uuid": "call-7"},
            *split(LINEAR, 640),
        ],
    ),
    "jambonz": (
        "L16",
        8000,
        [{"sampleRate": 8000, "mixType": "mono", "callSid": "x", "callId": "call-7"}, *split(LINEAR, 320)],
    ),
    "mod_audio_stream": (
        "L16",
        16000,
        [*split(LINEAR, 640)[:3], {"call_id": "call-7", "rate": 16000}, *split(LINEAR, 640)[3:]],
    ),
    "big-endian": ("L16", 8000, [start("s16be"), *media(SPEECH.byteswap().tobytes(), 320)]),
}


@pytest.mark.parametrize("step_s", [0.02, 0])
@pytest.mark.parametrize("peer", PEERS)
def test_each_platforms_messages_give_its_call_and_its_audio(peer, step_s):
    codec, rate, messages = PEERS[peer]
    (leg,) = played(messages, step_s=step_s)
    assert (leg.info.call_id, leg.info.codec, leg.audio[0].rate, leg.abandoned) == ("call-7", codec, rate, [])
    assert np.array_equal(leg.pcm, SPEECH)


@pytest.mark.parametrize(
    ("name", "rate", "encode"),
    [
        ("G722", 16000, g722.encode),
        ("G729", 8000, g729.encode),
        ("OPUS", 16000, lambda pcm: opus.encode(pcm, 24000)),
    ],
)
def test_coded_packets_are_decoded(name, rate, encode):
    pcm = SPEECH.repeat(rate // 8000)
    (leg,) = played([start(name, rate), *media(encode(pcm))])
    assert (leg.audio[0].channel.codec.upper(), leg.seconds) == (name, pytest.approx(2))
    assert likeness(leg.pcm, pcm) > 0.7


@pytest.mark.parametrize(
    ("direction", "speakers"), [("inbound", ["caller", "callee"]), ("outbound", ["callee", "caller"])]
)
def test_jambonzs_stereo_is_a_pair_of_legs(direction, speakers):
    metadata = {"sampleRate": 8000, "mixType": "stereo", "callId": "call-7", "direction": direction}
    left, right = played([metadata, *split(np.column_stack([SPEECH, SPEECH[::-1]]).tobytes(), 640)])
    assert [leg.info.details["direction"] for leg in (left, right)] == speakers
    assert left.info.pair == right.info.pair is not None
    assert np.array_equal(left.pcm, SPEECH) and np.array_equal(right.pcm, SPEECH[::-1])


@pytest.mark.parametrize("step_s", [0.0001, 0.01], ids=["replayed", "live"])
@pytest.mark.parametrize("stereo", [True, False], ids=["stereo", "tracks"])
def test_echo_is_left_out_at_any_speed(stereo, step_s):
    greeting = np.pad(speech("synthetic", seconds=6), (0, 1600))
    near, far = (MU_LAW.compress(pcm) for pcm in (np.roll(greeting, 1600) // 8, greeting))
    if stereo:
        both = np.column_stack([bytearray(near), bytearray(far)]).tobytes()
        messages = [{"encoding": "ulaw", "rate": 8000, "channels": 2}, *split(both, 160)]
    else:
        messages = [start(), *chain(*zip(media(near), media(far, track="outbound"), strict=True))]
    echo, talker = (leg.pcm / 1.0 for leg in played(messages, step_s=step_s, without_echo=True))
    assert talker @ talker == pytest.approx((greeting / 1.0) @ greeting, rel=0.02)
    assert echo @ echo < 0.02 * (talker @ talker) / 8**2


def test_asterisks_channel_variables_name_the_call_and_not_its_format():
    variables = {"call_id": "17.0", "direction": "caller", "callee": "alice", "RATE": "0.02"}
    announcement = {
        "event": "MEDIA_START",
        "channel_id": "spy",
        "format": "slin",
        "channel_variables": variables,
    }
    (leg,) = played([announcement, *split(LINEAR, 320)])
    assert (leg.info.call_id, leg.info.details["direction"], leg.info.details["callee"]) == (
        "17.0",
        "caller",
        "alice",
    )
    assert np.array_equal(leg.pcm, SPEECH)


def test_two_tracks_are_a_pair_of_legs_and_are_put_in_order():
    inbound, outbound = media(ULAW), media(ULAW[::-1], track="outbound")
    inbound[0:2], inbound[50:55] = inbound[1::-1], inbound[54:49:-1]
    announcement = start(tracks=["inbound", "outbound"], customParameters={"call_id": "own", "from": "100"})
    legs = played(
        [announcement, *(each for both in zip(inbound, outbound, strict=True) for each in both)], step_s=0.01
    )
    assert [
        (leg.info.call_id, leg.info.details["caller"], leg.info.details["direction"]) for leg in legs
    ] == [
        ("own", "100", "caller"),
        ("own", "100", "callee"),
    ]
    assert legs[0].info.pair == legs[1].info.pair is not None
    assert np.array_equal(legs[0].pcm, SPEECH) and np.array_equal(legs[1].pcm, SPEECH[::-1])


def test_a_track_follows_its_timestamps_over_a_gap():
    messages = media(ULAW * 3)
    (leg,) = played([start(), *messages[:100], 2, *messages[200:]])
    assert np.allclose(leg.alignments, [(0, 0), (2, 4)])


def test_the_number_of_tracks_is_limited():
    messages = [start(), *(media(ULAW, track=str(n))[0] for n in range(MOST_TRACKS + 1))]
    assert len(played(messages[:-1])) == MOST_TRACKS
    with pytest.raises(InputError, match="at most 8 tracks"):
        played(messages)


@pytest.mark.parametrize(
    ("size", "step_s", "taken"),
    [
        (320, 0.02, True),
        (16000, 1.0, True),
        *((size, 0.02, False) for size in (480, 640, 1280, 1920, 3840)),
        *((640, step_s, False) for step_s in (0, 0.001, 0.007, 0.015)),
    ],
)
@pytest.mark.parametrize("seconds", [2, 8])
def test_audio_of_no_stated_rate_must_come_at_the_pace_of_8_khz(size, step_s, taken, seconds):
    pcm = speech(seconds=seconds)
    (leg,) = played(split(pcm.tobytes(), size), step_s=step_s)
    assert ([each["reason"] for each in leg.abandoned], len(leg.pcm)) == (
        ([], len(pcm)) if taken else (["codec"], 0)
    )


@pytest.mark.parametrize("query", ["rate=8000", "rate=16000&channels=2", "format=ulaw"])
def test_a_stated_format_that_the_pace_belies_is_not_scored(query):
    legs = played(split(LINEAR * 2, 640), query)
    assert all(leg.abandoned and not leg.audio for leg in legs)


def test_metadata_that_comes_much_too_late_still_starts_the_right_leg():
    frames = split(LINEAR, 640)
    doubted, right = played([*frames * 2, {"call_id": "call-7", "rate": 16000}, *frames])
    assert doubted.abandoned and not doubted.audio
    assert (right.info.call_id, right.audio[0].rate, len(right.pcm)) == ("call-7", 16000, len(SPEECH))


def test_other_text_in_mid_call_changes_nothing():
    chatter = [{"event": "dtmf", "dtmf": {"digit": "1"}}, {"uuid": "other", "encoding": "utf-8"}, start()]
    (leg,) = played([start(), *media(ULAW)[:50], *chatter, *media(ULAW)[50:]])
    assert np.array_equal(leg.pcm, SPEECH)


@pytest.mark.parametrize("between", [[], [{"event": "stop"}], [{"event": "stop"}, *media(ULAW)[:1]]])
def test_one_connection_may_carry_one_call_after_another(between):
    legs = played([start(), *media(ULAW), *between, start(callSid="call-8"), *media(ULAW)])
    assert [(leg.info.call_id, len(leg.pcm)) for leg in legs] == [("call-7", 16000), ("call-8", 16000)]


@pytest.mark.parametrize("payload", ["!" * 200, "abcde", None, 7])
def test_a_broken_payload_in_mid_call_reaches_the_leg(payload):
    (leg,) = played(
        [start(), *media(ULAW), {"event": "media", "media": {"track": "inbound", "payload": payload}}]
    )
    assert "base64" in leg.abandoned[0]["detail"]


def test_a_peers_text_is_clipped():
    (leg,) = played([dict.fromkeys(("format", "call_id", "from"), "x" * 70_000), LINEAR])
    assert len(json.dumps([leg.abandoned, leg.info.call_id, leg.info.codec, leg.info.details])) < 700


def test_a_call_without_audio_is_opened_so_that_this_is_reported():
    recorder = Recorder()
    session = WebSocketSession(recorder, "127.0.0.1")
    session.receive(HANDSHAKE, 100)
    session.output(104)
    assert not recorder.legs
    session.output(106)
    assert [leg.info.call_id for leg in recorder.legs] == ["a"]


WORDS = [
    "2",
    "ulaw",
    "g722",
    "opus",
    "slin",
    "8k",
    "²",
    "media",
    "start",
    "stop",
    "inbound",
    "AAAA",
    "stereo",
]
KEYS = st.sampled_from(
    [*ALIASES, "event", "media", "start", "mediaFormat", "payload", "track", "chunk", "timestamp"]
)
VALUES = st.recursive(
    st.sampled_from(WORDS) | st.text() | st.integers() | st.none(),
    lambda values: st.dictionaries(KEYS, values) | st.lists(values),
    max_leaves=5,
)
FACTS = st.dictionaries(KEYS, VALUES).map(lambda facts: json.dumps(facts).encode())
FRAMES = (
    st.builds(Frame, st.just(Opcode.TEXT), FACTS)
    | st.builds(Frame, st.sampled_from([Opcode.TEXT, Opcode.BINARY, Opcode.CONT]), st.binary(), st.booleans())
    | st.sampled_from(
        [
            Frame(Opcode.TEXT, json.dumps(each).encode())
            for _, _, peer in PEERS.values()
            for each in peer[:3]
            if isinstance(each, dict)
        ]
    )
)


@settings(derandomize=True, deadline=None)
@given(st.lists(FRAMES.map(lambda frame: frame.serialize(mask=True)) | st.binary(min_size=1)))
def test_any_messages_leave_every_leg_ended_once(reads):
    recorder = Recorder()
    session = WebSocketSession(recorder, "127.0.0.1")
    with suppress(InputError):
        for now, data in enumerate([HANDSHAKE, *reads]):
            if not session.finished:
                session.receive(data, now)
                session.output(now)
    session.close()
    assert {len(leg.ends) for leg in recorder.legs} == {1}
