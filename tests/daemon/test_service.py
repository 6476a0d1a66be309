"""The daemon as it is run, with the real models, real SIP phones and a real rsyslog."""

import json
import os
import signal
import socket
import subprocess
import uuid
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import soundfile

import tests.rig
from agent.demo.phone import call_by_audiosocket
from agent.demo.ports import free_port
from agent.ingest import audiosocket
from agent.media.codecs.g711 import MU_LAW
from tests.rig import program, speech, wait_for
from tests.rig.daemon import RINGTRUE, daemon
from tests.rig.recording_client import Client, packets

BARESIP = """
sip_listen 127.0.0.1:{port}
net_interface 127.0.0.1
dns_server 127.0.0.1:{port}
audio_source aufile,{folder}/speech.wav
audio_player aubridge,nowhere
audio_alert aubridge,nowhere
module_path /usr/lib/baresip/modules
module g711.so
module aufile.so
module aubridge.so
module_app account.so
module_app menu.so
"""


@pytest.fixture(scope="module")
def running():
    pytest.importorskip("pjsua2")
    with daemon("sip", "audiosocket") as started:
        yield started


def assert_judged(story, codec):
    *answers, end = story
    assert {answer["event"] for answer in answers} <= {"commit", "defer"}
    assert 0 <= answers[0]["p_spoof"] <= 1 and answers[0]["speech_s"] >= 1.5
    assert (end["codec"], end["lost"], end["schema"]) == (codec, 0, 1)
    assert end["audio_s"] == pytest.approx(end["packets"] * 0.02, abs=0.1)


def test_sipp_calls_over_udp_and_tcp(running, tmp_path):
    (tmp_path / "speech.ulaw").write_bytes(MU_LAW.compress(speech(seconds=6)))
    command = [
        program("sipp"),
        str(running.addresses["sip"]),
        "-sf",
        Path(tests.rig.__file__).with_name("uac.xml"),
    ]
    command += [
        "-m",
        "1",
        "-i",
        "127.0.0.1",
        "-mi",
        "127.0.0.1",
        "-ci",
        "127.0.0.1",
        "-nostdin",
        "-timeout",
        "60",
    ]
    calls = []
    for transport in ("u1", "t1"):
        port = free_port(6)
        own = ["-t", transport, "-cid_str", f"sipp-{transport}", "-p", str(port + 5), "-mp", str(port)]
        calls.append(subprocess.Popen([*command, *own], cwd=tmp_path, stdout=subprocess.DEVNULL))
    assert [call.wait() for call in calls] == [0, 0]
    for transport in ("u1", "t1"):
        assert_judged(running.story(call_id=f"sipp-{transport}", caller="sipp", callee="100"), "PCMU")


def test_baresip_gets_its_answer_while_the_call_is_up(running, tmp_path):
    soundfile.write(tmp_path / "speech.wav", np.tile(speech("synthetic"), 12), 8000)
    (tmp_path / "config").write_text(BARESIP.format(folder=tmp_path, port=free_port(2)))
    (tmp_path / "accounts").write_text("<sip:baresip@127.0.0.1>;regint=0;audio_codecs=PCMA\n")
    dial = f"/dial sip:100@{running.addresses['sip']}"
    with subprocess.Popen(
        [program("baresip"), "-4", "-f", tmp_path, "-e", dial], stdin=subprocess.DEVNULL
    ) as phone:
        try:
            assert running.syslog.first(caller="baresip")["event"] in ("commit", "defer")
            assert not running.syslog.events(caller="baresip", event="leg_end")
        finally:
            phone.terminate()
    assert_judged(running.story(caller="baresip"), "PCMA")


def test_mu_law_sent_as_linear_gets_no_commit(running):
    call_id = str(uuid.uuid4())
    pcm = np.frombuffer(MU_LAW.compress(np.tile(speech(), 2)), np.int16)
    call_by_audiosocket(running.addresses["audiosocket"], call_id, pcm, speed=20)
    defer, end = running.story(call_id=call_id)
    assert (defer["reason"], defer["p_spoof"], end["verdict"]) == ("codec", None, "deferred")


def test_a_call_with_no_media_says_so(running):
    with Client(running.addresses["sip"]) as client:
        client.invite()
        client.request("BYE")
    defer, end = running.story(call_id=client.call_id)
    assert (defer["reason"], end["audio_s"]) == ("no_media", 0)


def test_sigterm_ends_every_leg_once_and_leaves_no_process():
    pytest.importorskip("pjsua2")
    with (
        daemon("sip", "audiosocket", extra='[filter]\nignore_speakers = ["bob"]') as running,
        ExitStack() as calls,
    ):
        client = calls.enter_context(Client(running.addresses["sip"], siprec=True))
        client.invite()
        client.send(packets(speech(seconds=1)), packets(speech(seconds=1)))
        for _ in range(3):
            connection = calls.enter_context(socket.create_connection(running.addresses["audiosocket"], 60))
            connection.sendall(audiosocket.message(audiosocket.UUID, uuid.uuid4().bytes))
            connection.recv(1)
        (worker,) = running.syslog.first(event="ready")["sources"]["sip"]["pids"]
        for pid in (worker, running.process.pid):  # As systemd does.
            os.kill(pid, signal.SIGTERM)
        assert running.process.wait(60) == 0
        assert not Path(f"/proc/{worker}").exists()
        printed = [json.loads(line) for line in running.stdout.read_text().splitlines()]
        wait_for(lambda: len(running.syslog.events()) == len(printed))
    printed = [event for event in printed if event["event"] not in ("iss_flag", "health")]
    assert sorted(event["event"] for event in printed) == ["defer"] * 4 + ["leg_end"] * 4 + ["ready"]
    assert [event["direction"] for event in printed if event.get("source") == "siprec"] == ["caller"] * 2


@pytest.mark.parametrize(("text", "cause"), [("[sip]\nlisen = 1", "sip.lisen"), ("", "no source is on")])
def test_a_mistake_stops_the_start_with_one_line(tmp_path, text, cause):
    (tmp_path / "a.toml").write_text(text)
    result = subprocess.run(
        [RINGTRUE, "run", "--config", tmp_path / "a.toml"], capture_output=True, text=True
    )
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert cause in result.stderr
