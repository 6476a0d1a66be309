"""The same G.711 speech is judged alike, whichever way it comes."""

import json
import random
import socket
import subprocess
import uuid

import pytest
from websockets.sync.client import connect

from agent.demo.phone import call_by_audiosocket
from agent.ingest.sip.source import available
from agent.media.codecs.base import split
from agent.media.rtp import parse
from tests.ingest.capture import wire
from tests.rig import CLIPS, speech
from tests.rig.daemon import RINGTRUE, daemon
from tests.rig.recording_client import Client, packets

VOICES = ("genuine", "synthetic")
CALLS = [("genuine", 0.0), ("synthetic", 0.0), ("synthetic", 0.05)]
OUTCOME = (
    "event",
    "verdict",
    "p_spoof",
    "scores",
    "table",
    "at_s",
    "audio_s",
    "analysed_s",
    "packets",
    "lost",
)


def may_capture():
    try:
        socket.socket(socket.AF_PACKET, socket.SOCK_RAW).close()
    except PermissionError:
        return False
    return True


def stream(voice, loss):
    chance = random.Random(1)
    return [packet for packet in packets(speech(voice)) if chance.random() >= loss]


def outcome(events):
    told = [event for event in events if event["event"] in ("commit", "defer", "leg_end")]
    return [{key: event.get(key) for key in OUTCOME} for event in told]


@pytest.fixture(scope="module")
def scanned(tmp_path_factory):
    """The events of each voice's recording, and of the caller in each call's capture."""
    folder = tmp_path_factory.mktemp("captures")
    for call in CALLS:
        frames = wire.set_up(call_id=f"{call[0]}-{call[1]}") + wire.talk(map(parse, stream(*call)))
        (folder / f"{call[0]}-{call[1]}.pcap").write_bytes(wire.pcap(frames))
    output = subprocess.check_output(
        [RINGTRUE, "scan", "--json", folder, *(CLIPS / f"{v}.wav" for v in VOICES)]
    )
    events = [event for event in map(json.loads, output.splitlines()) if event.get("direction") != "callee"]
    return lambda name: outcome(event for event in events if event.get("call_id", "").endswith(name))


@pytest.fixture(scope="module")
def running():
    with daemon("siprec", "audiosocket", "websocket", *["sip"] * available()) as started:
        yield started


def place(address, sent, siprec=False):
    with Client(address, siprec) as client:
        client.invite()
        client.send(sent)
        client.request("BYE")
    return client.recorded_id


@pytest.mark.parametrize(("voice", "loss"), CALLS)
@pytest.mark.parametrize("table", ["siprec", "sip"])
def test_a_sip_source_gives_the_very_scores_of_a_capture(running, scanned, table, voice, loss):
    if table not in running.addresses:
        pytest.skip("needs pjsua2")
    call_id = place(running.addresses[table], stream(voice, loss), siprec=table == "siprec")
    heard = outcome(running.story(call_id=call_id, direction="caller"))
    assert heard == scanned(f"{voice}-{loss}")
    assert heard[-1]["p_spoof"] is not None and bool(heard[-1]["lost"]) == bool(loss)


@pytest.mark.skipif(not may_capture(), reason="needs CAP_NET_RAW")
def test_the_mirror_port_gives_them_too(scanned):
    """It has a daemon of its own, since it overhears every other test on loopback."""
    only = f"mirrored{uuid.uuid4().int % 10**9}"
    with daemon("siprec", extra=f'[mirror]\ninterface = "lo"\n[filter]\nnumbers = ["{only}"]') as running:
        with Client(running.addresses["siprec"], callee=only) as client:
            client.invite()
            client.send(stream(*CALLS[-1]))
            client.request("BYE")
        heard = outcome(running.story(source="mirror", call_id=client.call_id, direction="caller"))
    assert heard == scanned("{}-{}".format(*CALLS[-1]))


@pytest.mark.parametrize("voice", VOICES)
@pytest.mark.parametrize("source", ["siprec", "audiosocket", "websocket"])
def test_a_live_source_agrees_with_the_recording(running, scanned, source, voice):
    pcm, call_id, address = speech(voice), str(uuid.uuid4()), running.addresses[source]
    if source == "siprec":
        call_id = place(address, packets(pcm))
    elif source == "audiosocket":
        call_by_audiosocket(address, call_id, pcm, 40)
    else:
        with connect(
            f"ws://{address}/?call_id={call_id}&rate=8000", sock=socket.create_connection(address)
        ) as peer:
            for frame in split(pcm.tobytes(), 320):
                peer.send(frame)
    end, recorded = running.story(call_id=call_id)[-1], scanned(f"{voice}.wav")[-1]
    assert end["verdict"] == recorded["verdict"]
    assert end["p_spoof"] == pytest.approx(recorded["p_spoof"], abs=0.05)
