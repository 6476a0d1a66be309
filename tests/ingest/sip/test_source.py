"""What is particular to PJSIP and its workers. tests/ingest/signalling has what `[siprec]` does too."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest

from agent.addresses import Address
from agent.demo.ports import free_port
from agent.errors import InputError
from agent.ingest.sip import native
from agent.ingest.sip.source import SipSource
from agent.settings import SipSettings
from tests.rig import wait_for
from tests.rig.answering import SPEECH, hears_a_call, self_signed, serving
from tests.rig.recording_client import Client, multipart, packets


@pytest.fixture(scope="module")
def agent():
    with serving("sip") as recorder:
        yield recorder


def test_the_builds_limit_and_codecs_are_reported(agent):
    build = agent.source.describe()
    assert build["call_limit"] >= 4
    assert {"PCMU", "PCMA", "G722"} <= set(build["codecs"])


def test_a_call_over_the_limit_is_refused_and_another_worker_takes_it():
    with serving("sip", workers=2, max_calls=3) as agent, ExitStack() as calls:
        workers = [Address.parse(listen) for listen in agent.source.describe()["listen"]]
        clients = [calls.enter_context(Client(address, siprec=True)) for address in workers for _ in range(4)]
        assert [client.invite().status for client in clients] == [200, 200, 200, 486] * 2
        refusal = agent.reported(event="call_refused", call_id=clients[3].recorded_id)
        assert (refusal["reason"], refusal["status"], refusal["caller"]) == ("call_limit", 486, "alice")
        wait_for(lambda: len(agent.legs) == 12)


def test_a_burst_that_would_overflow_pjsips_sockets_is_refused_and_not_fatal():
    def call():
        with Client(agent.address, siprec=True) as client:
            status = client.invite().status
            assert status == 503 or client.request("BYE").status == 200
        return status

    with serving("sip") as agent:
        statuses = [call() for _ in range(40)]
        wait_for(lambda: call() == 200)
    assert len(agent.legs) == 2 * (statuses.count(200) + 1)
    assert {event["event"] for event in agent.events} <= {"call_refused"}


CENSUS = """
import gc, os, pathlib, signal, sys

def count(*_):
    calls = sum(sys.modules["pjsua2"].Call in type(each).__mro__ for each in gc.get_objects())
    pathlib.Path(__file__).with_name("calls").write_text(str(calls))

signal.signal(signal.SIGUSR1, count)
"""


def test_finished_calls_are_not_kept_while_others_go_on(tmp_path, monkeypatch):
    def call():
        with Client(agent.address) as client:
            return client.invite().status == 200 and client.request("BYE").status == 200

    (tmp_path / "sitecustomize.py").write_text(CENSUS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep if os.getenv("PYTHONPATH") else None)
    with serving("sip", max_calls=3) as agent, Client(agent.address) as lasting:
        assert lasting.invite().status == 200
        for _ in range(12):
            wait_for(call)
        agent.source._workers[0].process.send_signal(signal.SIGUSR1)
        assert (
            2
            <= int(wait_for(lambda: (tmp_path / "calls").exists() and (tmp_path / "calls").read_text()))
            <= 3
        )


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["crashed", "stuck"])
def test_a_failed_worker_is_replaced_and_its_legs_are_accounted_for(monkeypatch, fault):
    with serving("sip") as agent:
        with Client(agent.address, siprec=True) as client:
            client.invite()
            client.send(packets(SPEECH), packets(SPEECH))
            wait_for(lambda: sum(leg.seconds for leg in agent.legs) > 1.99)
            with monkeypatch.context() as patch:
                patch.setattr("agent.ingest.sip.source.SILENCE_S", 1)
                client.send(packets(SPEECH, 1050, 24000))
                wait_for(lambda: agent.legs[0].seconds > 1.99)
                os.kill(agent.source.describe()["pids"][0], fault)
                legs = agent.ended(client.recorded_id, 2)
        assert [(leg.abandoned[0]["reason"], leg.ends[0]["packets"]) for leg in legs] == [
            ("error", 100),
            ("error", 50),
        ]
        agent.reported(event="source_error")
        agent.reported(event="source_restarted")
        assert hears_a_call(agent)


def test_a_peer_that_waits_to_hear_something_is_sent_silence(agent):
    with Client(agent.address) as client:
        client.invite(direction="sendrecv")
        packet = client.media[0].recv(2000)
        assert (packet[1] & 127, packet[12:]) == (0, b"\xff" * 160)
        client.request("BYE")


def test_a_body_with_no_closing_delimiter_is_refused_with_advice(agent):
    with Client(agent.address, siprec=True) as client:
        body = multipart(("application/sdp", client.offer()), ("application/rs-metadata", client.metadata()))
        assert client.invite(body.removesuffix("--b--\r\n"), "multipart/mixed;boundary=b").status == 400
    assert "[siprec]" in agent.reported(event="source_error", call_id=client.recorded_id)["error"]


def test_an_invite_too_large_for_the_build_is_reported():
    with (
        serving("sip") as agent,
        Client(agent.address, connection=socket.create_connection(agent.address)) as client,
    ):
        client.connection.sendall(client._compose("INVITE", "1", "x" * 200_000, ["Content-Type: text/plain"]))
        assert "size limit" in agent.reported(event="source_error")["error"]


def test_tls_is_refused_where_openssl_is_obsolete(tmp_path):
    pytest.importorskip("pjsua2")
    if not native.openssl()[1].startswith("OpenSSL 1."):
        pytest.skip("this pjsua2 has a current OpenSSL")
    with pytest.raises(InputError, match=r"sip\.tls: .*OpenSSL 1\..*security fixes"):
        SipSource(SipSettings(f"127.0.0.1:{free_port()}", tls=self_signed(tmp_path)))


def test_a_version_whose_structures_are_unknown_stops_the_start():
    pytest.importorskip("pjsua2")
    script = (
        "import pjsua2; from agent.ingest.sip import endpoint, native; native.VERSIONS = ((1, 0),);"
        "endpoint.start(pjsua2.Endpoint(), None, None)"
    )
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "[sip] works with PJSIP 1.0, and this is 2." in ended.stderr
