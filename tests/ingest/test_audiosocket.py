import socket
import uuid
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.demo.ports import free_port
from agent.errors import InputError
from agent.ingest.audiosocket import AUDIO, DTMF, HANGUP, UUID, AudioSocketSession, AudioSocketSource, message
from agent.ingest.connections import server
from agent.media.codecs.base import split
from agent.settings import AudioSocketSettings
from tests.rig import speech, wait_for
from tests.rig.recorder import Recorder, running

CALL = uuid.UUID("40325ec2-5efd-4bd3-805f-53576e581d13")
HELLO = b"\x01\x00\x10" + CALL.bytes
SPEECH = speech(seconds=1)
FRAMES = [message(AUDIO, frame) for frame in split(SPEECH.tobytes(), 320)]


def received(*reads):
    recorder = Recorder()
    session = AudioSocketSession(recorder, "127.0.0.1")
    for data in reads:
        if data and not session.finished:
            session.receive(data, 0)
    session.close()
    return recorder.legs


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(0, 16200), max_size=40))
def test_messages_may_be_split_or_joined_anywhere(cuts):
    stream = b"".join([HELLO, *FRAMES[:9], message(DTMF, b"5"), message(0x42, b"new"), *FRAMES[9:]])
    edges = [0, *sorted(cuts), len(stream)]
    (leg,) = received(*(stream[start:end] for start, end in pairwise(edges)))
    assert np.array_equal(leg.pcm, SPEECH)
    assert (leg.info.call_id, leg.ends) == (str(CALL), [{"packets": 50, "lost": 0}])


@settings(derandomize=True, deadline=None)
@given(st.lists(st.binary() | st.builds(message, st.integers(0, 0x19), st.binary()) | st.just(HELLO)))
def test_any_bytes_give_at_most_one_leg_or_a_named_error(reads):
    with suppress(InputError):
        assert [len(leg.ends) for leg in received(*reads)] in ([], [1])


@pytest.mark.parametrize(
    ("kind", "rate"),
    list(enumerate([8000, 12000, 16000, 24000, 32000, 44100, 48000, 96000, 192000], 0x10)),
)
def test_the_message_type_gives_the_rate(kind, rate):
    (leg,) = received(HELLO, message(kind, bytes(640)))
    assert leg.audio[0].rate == rate


def timed(messages, step_s=0.02):
    """The leg of messages that come this far apart, and are read ten times a second."""
    recorder = Recorder()
    session, together = AudioSocketSession(recorder, "127.0.0.1"), round(0.1 / step_s)
    session.receive(HELLO, 0)
    for at in range(0, len(messages), together):
        session.receive(b"".join(messages[at : at + together]), at * step_s)
        session.output(at * step_s)
    session.close()
    return recorder.legs[0]


def frames(size, kind=AUDIO, seconds=3):
    return [message(kind, frame) for frame in split(np.resize(speech(), 25 * size * seconds).tobytes(), size)]


@pytest.mark.parametrize(
    ("size", "kind", "step_s"),
    [
        (640, AUDIO, 0.02),
        (320, AUDIO, 0.01),
        (960, AUDIO, 0.02),
        (1764, AUDIO, 0.02),
        (1920, AUDIO, 0.02),
        (320, 0x12, 0.02),
    ],
)
def test_audio_that_comes_at_the_speed_of_another_rate_is_never_scored(size, kind, step_s):
    leg = timed(frames(size, kind), step_s)
    assert ([each["reason"] for each in leg.abandoned], leg.audio) == (["codec"], [])
    assert leg.skipped_s == pytest.approx(150 * size / (16000 if kind == AUDIO else 32000))


@pytest.mark.parametrize(
    ("size", "step_s"), [(320, 0.02), (640, 0.04), (320, 0.005), (320, 0.002), (320, 0.05)]
)
def test_audio_in_real_time_or_from_a_replay_is_heard_whole(size, step_s):
    leg = timed(frames(size), step_s)
    assert (leg.abandoned, len(leg.pcm)) == ([], 75 * size)


def test_a_rate_that_changes_unannounced_in_mid_call_reaches_the_leg_before_it_is_scored():
    leg = timed(frames(320) + frames(640))
    assert (leg.abandoned[0]["reason"], leg.seconds) == ("codec", pytest.approx(3))


def test_a_rate_that_changes_with_the_message_type_is_followed():
    leg = timed(frames(320) + frames(640, 0x12))
    assert (leg.abandoned, leg.seconds, leg.audio[-1].rate) == ([], pytest.approx(6), 16000)


def test_a_stall_and_the_burst_after_it_are_no_other_rate():
    recorder, messages = Recorder(), frames(320)
    session = AudioSocketSession(recorder, "127.0.0.1")
    session.receive(HELLO + messages[0], 0)
    for n, each in enumerate(messages[1:]):
        session.receive(each, max(0.8, n // 5 / 10))
    assert (recorder.legs[0].abandoned, recorder.legs[0].seconds) == ([], pytest.approx(3, abs=0.1))


def test_nothing_counts_after_a_hang_up():
    (leg,) = received(HELLO + FRAMES[0] + message(HANGUP) + FRAMES[1])
    assert len(leg.pcm) == 160


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"GET / HTTP/1.1\r\n", "must begin with a UUID"),
        (message(UUID, b"short"), "16 bytes, not 5"),
        (HELLO + b"\xff\x00\x01\x04", "error 0x04"),
    ],
)
def test_a_broken_stream_is_named(data, cause):
    with pytest.raises(InputError, match=cause):
        received(data)


@pytest.fixture
def served():
    config = AudioSocketSettings(f"127.0.0.1:{free_port()}", allow=("127.0.0.1",))
    with running(AudioSocketSource(config)) as recorder:
        yield recorder, config.address


def test_a_peer_that_waits_to_hear_something_is_sent_silence(served):
    recorder, address = served
    with socket.create_connection(address, 60) as peer:
        peer.sendall(HELLO)
        assert peer.recv(323) == b"\x10\x01\x40" + bytes(320)
        peer.sendall(b"".join(FRAMES))
    (leg,) = recorder.ended(str(CALL))
    assert np.array_equal(leg.pcm, SPEECH)
    assert leg.info.details == {"source": "audiosocket", "peer": "127.0.0.1"}


def test_a_peer_that_is_not_allowed_is_refused_and_reported(served):
    recorder, address = served
    with socket.create_connection(address, 60, source_address=("127.0.0.2", 0)) as peer:
        assert peer.recv(1) == b""
    assert (
        recorder.reported(event="call_refused").items()
        >= {"peer": "127.0.0.2", "reason": "not_allowed"}.items()
    )


def test_one_peers_nonsense_leaves_another_call_alone(served):
    recorder, address = served
    with socket.create_connection(address, 60) as good, socket.create_connection(address, 60) as bad:
        good.sendall(HELLO)
        bad.sendall(b"INVITE sip:")
        assert "must begin" in recorder.reported(event="source_error")["error"]
        good.sendall(b"".join(FRAMES))
        wait_for(lambda: recorder.legs and len(recorder.legs[0].pcm) == len(SPEECH))


def test_at_the_limit_a_silent_connection_gives_way_and_a_call_does_not(served, monkeypatch):
    recorder, address = served
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 1)
    monkeypatch.setattr(server, "FIRST_AUDIO_S", 0)
    with socket.create_connection(address, 60) as silent:
        silent.sendall(message(UUID, bytes(16)))
        wait_for(lambda: recorder.legs)
        with socket.create_connection(address, 60) as call:
            call.sendall(HELLO + FRAMES[0])
            recorder.ended(str(uuid.UUID(int=0)))
            wait_for(lambda: len(recorder.legs) == 2)
            with socket.create_connection(address, 60):
                recorder.reported(event="call_refused", reason="call_limit")
            assert not recorder.legs[1].ends


def test_a_connection_that_announces_no_call_is_closed(served, monkeypatch):
    monkeypatch.setattr(server, "GREETING_S", 0)
    with socket.create_connection(served[1], 60) as idle:
        assert idle.recv(1) == b""


def test_one_legs_exception_does_not_stop_the_source(served, monkeypatch):
    recorder, address = served
    with monkeypatch.context() as broken:
        broken.setattr("agent.ingest.connections.pcm.PcmCheck.checked", lambda *_: 1 / 0)
        with socket.create_connection(address, 60) as peer:
            peer.sendall(message(UUID, bytes(16)) + FRAMES[0])
        recorder.ended(str(uuid.UUID(int=0)))
    with socket.create_connection(address, 60) as peer:
        peer.sendall(HELLO + b"".join(FRAMES))
    assert np.array_equal(recorder.ended(str(CALL))[0].pcm, SPEECH)


def test_a_port_in_use_stops_the_start(served):
    with pytest.raises(InputError, match=r"audiosocket\.listen: cannot listen on .*in use"):
        AudioSocketSource(AudioSocketSettings(str(served[1])))
