"""The source over real connections, with and without TLS."""

import json
import socket
import ssl
from base64 import b64encode

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from agent.demo.ports import free_port
from agent.errors import InputError
from agent.ingest.websocket import WebSocketSource
from agent.media.codecs.base import split
from agent.media.codecs.g711 import A_LAW, MU_LAW
from agent.settings import WebSocketSettings
from tests.ingest.websocket.peers import HANDSHAKE, SPEECH, ULAW, media, start
from tests.media.sounds import run
from tests.rig.recorder import running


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
    (leg,) = stream(served, "fs-2", ["hello", split(SPEECH.tobytes(), 999), "bye"], "?call_id=fs-2&rate=8000")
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


TOKEN = "0123456789abcdef"


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """The recorder, and a function that connects with a URL's ending."""
    certificate, key = (tmp_path_factory.mktemp("tls") / name for name in ("certificate", "key"))
    options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=a"
    options += " -addext subjectAltName=IP:127.0.0.1"
    run("openssl", "req", *options.split(), "-keyout", key, "-out", certificate)
    config = WebSocketSettings(f"127.0.0.1:{free_port()}", certificate=certificate, key=key, token=TOKEN)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(certificate)

    def dial(ending, authorization=None):
        headers = {"Authorization": authorization} if authorization else {}
        peer = socket.create_connection(config.address)
        return connect(
            f"wss://{config.address}/{ending}",
            sock=peer,
            ssl=context,
            additional_headers=headers,
            open_timeout=60,
        )

    with running(WebSocketSource(config)) as recorder:
        yield recorder, dial, config.address


@pytest.mark.parametrize(
    ("ending", "authorization", "parameters"),
    [
        (f"?token={TOKEN}", None, {}),
        (f"audio/{TOKEN}", None, {}),
        ("", f"Bearer {TOKEN}", {}),
        ("", f"Basic {b64encode(f'user:{TOKEN}'.encode()).decode()}", {}),
        ("", None, {"token": TOKEN}),
    ],
)
def test_over_tls_the_token_may_come_as_each_platform_can_send_it(secured, ending, authorization, parameters):
    recorder, dial, _ = secured
    call_id = f"{len(recorder.legs)}"
    with dial(ending, authorization) as peer:
        for message in [start(callSid=call_id, customParameters=parameters), *media(ULAW)]:
            peer.send(json.dumps(message))
    (leg,) = recorder.ended(call_id)
    assert np.array_equal(leg.pcm, SPEECH)
    assert TOKEN not in repr(leg.info)


@pytest.mark.parametrize(
    ("ending", "messages"),
    [
        ("?token=wrong", []),
        ("wrong", [start(), *media(ULAW)[:1]]),
        ("", [start(customParameters={"token": "é"})]),
    ],
)
def test_a_peer_without_the_token_is_refused_and_gets_no_leg(secured, ending, messages):
    recorder, dial, _ = secured
    legs, recorder.events = len(recorder.legs), []
    with pytest.raises((InvalidStatus, ConnectionClosed), match=r"401|token"), dial(ending) as peer:
        for message in messages:
            peer.send(json.dumps(message))
        peer.recv(60)
    assert recorder.reported(event="call_refused")["reason"] == "bad_token"
    assert len(recorder.legs) == legs


def test_a_peer_without_tls_is_reported(secured):
    recorder, _, address = secured
    with socket.create_connection(address, 60) as peer:
        peer.sendall(HANDSHAKE)
        assert "wss://" in recorder.reported(event="source_error")["error"]


def test_mistakes_in_the_settings_stop_the_start(tmp_path):
    with pytest.raises(ValueError, match="token must be 16"):
        WebSocketSettings(token=TOKEN[:-1])
    with pytest.raises(InputError, match=r"websocket\.certificate"):
        WebSocketSource(WebSocketSettings(certificate=tmp_path / "absent"))


def test_plain_http_is_answered_and_reported(served):
    recorder, address = served
    with socket.create_connection(address, 60) as peer:
        peer.sendall(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
        assert peer.recv(12) == b"HTTP/1.1 426"
    assert "not WebSocket" in recorder.reported(event="source_error")["error"]
