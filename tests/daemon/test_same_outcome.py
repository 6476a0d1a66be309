"""The same G.711 speech is judged alike, whichever way it comes."""

import json
import socket
import subprocess
import uuid

import pytest
from websockets.sync.client import connect

from agent.demo.phone import call_by_audiosocket, call_by_sip
from agent.media.codecs.base import split
from tests.rig import CLIPS, speech
from tests.rig.daemon import RINGTRUE, daemon
from tests.rig.recording_client import SPEED, Client, packets

VOICES = ("genuine", "synthetic")


def may_capture():
    try:
        socket.socket(socket.AF_PACKET, socket.SOCK_RAW).close()
    except PermissionError:
        return False
    return True


@pytest.fixture(scope="module")
def from_file():
    output = subprocess.check_output(
        [RINGTRUE, "scan", "--json", *(CLIPS / f"{voice}.wav" for voice in VOICES)]
    )
    ends = [event for event in map(json.loads, output.splitlines()) if event["event"] == "leg_end"]
    return {voice: next(end for end in ends if end["call_id"].endswith(f"{voice}.wav")) for voice in VOICES}


@pytest.fixture(scope="module")
def running():
    pytest.importorskip("pjsua2")
    with daemon(
        "sip", "audiosocket", "websocket", extra='[mirror]\ninterface = "lo"' * may_capture()
    ) as started:
        yield started


@pytest.fixture(scope="module", params=VOICES)
def calls(request, running):
    """The voice, and the fields that find its leg from each source."""
    pcm, call_id = speech(request.param), str(uuid.uuid4())
    call_by_sip(running.addresses["sip"], call_id, pcm, SPEED)
    call_by_audiosocket(running.addresses["audiosocket"], call_id, pcm, 10 * SPEED)
    address = running.addresses["websocket"]
    with connect(f"ws://{address}/?call_id={call_id}", sock=socket.create_connection(address)) as peer:
        for frame in split(pcm.tobytes(), 320):
            peer.send(frame)
    with Client(running.addresses["sip"], siprec=True) as client:
        client.invite()
        client.send(packets(pcm))
        client.request("BYE")
    return request.param, {"siprec": client.recorded_id}, call_id


@pytest.mark.parametrize("source", ["sip", "siprec", "mirror", "audiosocket", "websocket"])
def test_a_live_source_agrees_with_the_file(running, from_file, calls, source):
    if source == "mirror" and not may_capture():
        pytest.skip("needs CAP_NET_RAW")
    voice, own_ids, call_id = calls
    speaker = {} if source in ("audiosocket", "websocket") else {"direction": "caller"}
    end = running.syslog.first(
        event="leg_end", source=source, call_id=own_ids.get(source, call_id), **speaker
    )
    assert end["verdict"] == from_file[voice]["verdict"]
    assert end["p_spoof"] == pytest.approx(from_file[voice]["p_spoof"], abs=0.05)
