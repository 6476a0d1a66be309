import json
import socket
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from websockets.frames import Frame, Opcode
from websockets.sync.client import connect

from agent.demo.ports import free_port
from agent.errors import InputError
from agent.ingest.websocket import WebSocketSettings, WebSocketSource
from agent.ingest.websocket.announcement import ALIASES
from agent.ingest.websocket.call import StreamedCall
from agent.ingest.websocket.session import WebSocketSession
from agent.media.codecs.base import split
from agent.media.codecs.g711 import A_LAW, MU_LAW
from tests.rig import speech
from tests.rig.recorder import Recorder, running

SPEECH = speech(seconds=2)
HANDSHAKE = (
    b"GET /?call_id=a HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\r\n"
)


@pytest.fixture(scope="module")
def served():
    config = WebSocketSettings(f"127.0.0.1:{free_port()}")
    with running(WebSocketSource(config)) as recorder:
        yield recorder, config.address


def stream(served, call_id, messages, query="", legs=1, **options):
    recorder, address = served
    with connect(
        f"ws://{address}/{query}", sock=socket.create_connection(address), open_timeout=60, **options
    ) as peer:
        for message in messages:
            peer.send(message)
        assert peer.subprotocol == options.get("subprotocols", [None])[0]
    return recorder.ended(call_id, legs)


def test_freeswitch_metadata_names_the_call(served):
    metadata = {"uuid": "fs-1", "caller": "+1555", "callee": 200, "direction": "caller", "sampleRate": "16k"}
    (leg,) = stream(served, "fs-1", [json.dumps(metadata), *split(SPEECH.tobytes(), 640)])
    parties = {"caller": "+1555", "callee": "200", "direction": "caller"}
    assert leg.info.details == {"source": "websocket", "peer": "127.0.0.1", **parties}
    assert (leg.audio[0].rate, leg.ends) == (16000, [{"packets": 50, "lost": 0}])
    assert np.array_equal(leg.pcm, SPEECH)


def test_any_text_and_fragmented_messages_are_taken(served):
    (leg,) = stream(served, "fs-2", ["hello", split(SPEECH.tobytes(), 999), "bye"], "?call_id=fs-2")
    assert leg.audio[0].rate == 8000
    assert np.array_equal(leg.pcm, SPEECH)


def test_stereo_is_two_legs(served):
    data = np.column_stack([SPEECH, SPEECH[::-1]]).tobytes()
    caller, callee = stream(served, "fs-3", split(data, 1001), "?uuid=fs-3&channels=2&rate=8000", legs=2)
    assert (caller.info.details["direction"], callee.info.details["direction"]) == ("caller", "callee")
    assert np.array_equal(caller.pcm, SPEECH) and np.array_equal(callee.pcm, SPEECH[::-1])


@pytest.mark.parametrize("as_json", [False, True])
@pytest.mark.parametrize(
    ("name", "data", "pcm", "codec", "rate"),
    [
        ("ulaw", MU_LAW.compress(SPEECH), SPEECH, "PCMU", 8000),
        ("alaw", A_LAW.compress(SPEECH), A_LAW.expand(A_LAW.compress(SPEECH)), "PCMA", 8000),
        ("slin16", SPEECH.tobytes(), SPEECH, "L16", 16000),
        ("slin44", SPEECH.tobytes(), SPEECH, "L16", 44100),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_asterisk_announces_its_format(served, as_json, name, data, pcm, codec, rate):
    call_id = f"{name}.{as_json}"
    fields = {
        "connection_id": "ringtrue",
        "channel": "WebSocket/ringtrue",
        "channel_id": call_id,
        "format": name,
    }
    start = "MEDIA_START " + " ".join(f"{key}:{value}" for key, value in fields.items())
    start = json.dumps({"event": "MEDIA_START", **fields, "channel_variables": {}}) if as_json else start
    (leg,) = stream(served, call_id, [start, *split(data, 160)], subprotocols=["media"])
    assert (leg.audio[0].channel.codec, leg.audio[0].rate) == (codec, rate)
    assert np.array_equal(leg.pcm, pcm)


@pytest.mark.parametrize(
    ("query", "cause"), [("format=siren7", "'siren7'"), ("rate=7", "'7'"), ("channels=3", "3 channels")]
)
def test_an_unknown_format_is_never_guessed_at(served, query, cause):
    (leg,) = stream(served, cause, [SPEECH.tobytes()], f"?{query}&call_id={cause.replace(' ', '+')}")
    assert cause in leg.abandoned[0]["detail"]
    assert not leg.audio


@pytest.mark.parametrize(("frame_bytes", "taken"), [(320, True), (640, False), (1280, False), (1920, False)])
def test_audio_of_no_stated_rate_must_come_at_the_pace_of_8_khz(frame_bytes, taken):
    recorder = Recorder()
    call = StreamedCall(recorder, "127.0.0.1", {})
    for number, frame in enumerate(split(speech().tobytes(), frame_bytes)):
        call.feed([frame], number * 0.02)
    call.end()
    (leg,) = recorder.legs
    assert (bool(leg.abandoned), len(leg.pcm)) == ((False, len(speech())) if taken else (True, 0))


def test_plain_http_is_answered_and_reported(served):
    recorder, address = served
    with socket.create_connection(address, 60) as peer:
        peer.sendall(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
        assert peer.recv(12) == b"HTTP/1.1 426"
    assert "not WebSocket" in recorder.reported(event="source_error")["error"]


VALUES = st.sampled_from(["2", "ulaw", "g722", "slin", "8k", "²"]) | st.text() | st.integers() | st.none()
FACTS = st.dictionaries(st.sampled_from(list(ALIASES)), VALUES).map(lambda facts: json.dumps(facts).encode())
FRAMES = st.builds(Frame, st.just(Opcode.TEXT), FACTS) | st.builds(
    Frame, st.sampled_from([Opcode.TEXT, Opcode.BINARY, Opcode.CONT]), st.binary(), st.booleans()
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
    assert [len(leg.ends) for leg in recorder.legs] in ([1], [1, 1])


def test_coded_audio_is_counted_but_not_decoded_while_its_leg_rests():
    recorder, data = Recorder(), MU_LAW.compress(SPEECH)
    call = StreamedCall(recorder, "peer", {"format": "ulaw"})
    (leg,) = recorder.legs
    for leg.resting in (True, False):
        call.feed([data], 0)
    assert leg.skipped_s == 2
    assert np.array_equal(leg.pcm, SPEECH)
