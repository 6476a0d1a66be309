"""The workers: their limits, their failures and their ends."""

import os
import signal
import socket
import ssl
import subprocess
from contextlib import ExitStack

import numpy as np
import pytest

from agent.addresses import Address
from agent.demo.ports import free_port
from agent.errors import InputError
from agent.ingest.sip import native
from agent.ingest.sip.settings import SipSettings, TlsSettings
from agent.ingest.sip.source import SipSource
from tests.rig import program, speech, wait_for
from tests.rig.recording_client import Client, packets

SPEECH = speech(seconds=1)


def hears_a_call(agent, **client):
    with Client(agent.address, **client) as caller:
        assert caller.invite().status == 200
        caller.send(packets(SPEECH))
        caller.request("BYE")
    return np.array_equal(agent.ended(caller.call_id)[0].pcm, SPEECH)


def test_the_builds_limit_and_codecs_are_reported(agent):
    build = agent.source.describe()
    assert build["call_limit"] >= 4
    assert {"PCMU", "PCMA", "G722"} <= set(build["codecs"])


def test_a_call_over_the_limit_is_refused_and_another_worker_takes_it(serving):
    with serving(workers=2, max_calls=3) as agent, ExitStack() as calls:
        workers = [Address.parse(listen) for listen in agent.source.describe()["listen"]]
        clients = [calls.enter_context(Client(address, siprec=True)) for address in workers for _ in range(4)]
        assert [client.invite().status for client in clients] == [200, 200, 200, 486] * 2
        refusal = agent.reported(event="call_refused", call_id=clients[3].recorded_id)
        assert (refusal["reason"], refusal["status"], refusal["caller"]) == ("call_limit", 486, "alice")
        wait_for(lambda: len(agent.legs) == 12)


def test_calls_that_reuse_a_place_at_once_are_not_disturbed(serving):
    with serving(max_calls=1) as agent:
        for _ in range(10):
            with Client(agent.address) as client:
                assert (client.invite().status, client.request("BYE").status) == (200, 200)
        assert hears_a_call(agent)
    assert len(agent.legs) == 11


def test_a_burst_that_would_overflow_pjsips_sockets_is_refused_and_not_fatal(serving):
    def call():
        with Client(agent.address, siprec=True) as client:
            status = client.invite().status
            assert status == 503 or client.request("BYE").status == 200
        return status

    with serving() as agent:
        statuses = [call() for _ in range(100)]
        wait_for(lambda: call() == 200)
    assert len(agent.legs) == 2 * (statuses.count(200) + 1)
    assert {event["event"] for event in agent.events} <= {"call_refused"}


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["crashed", "stuck"])
def test_a_failed_worker_is_replaced_and_its_legs_are_accounted_for(serving, monkeypatch, fault):
    with serving() as agent:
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


def test_stopping_hangs_up_and_ends_every_leg(serving):
    with ExitStack() as calls:
        with serving() as agent:
            client = calls.enter_context(Client(agent.address, siprec=True))
            client.invite()
            client.send(packets(SPEECH), packets(SPEECH))
        client.respond("BYE", 200)
    assert [(len(leg.pcm), leg.abandoned) for leg in agent.legs] == [(8000, [])] * 2


def test_ipv6_is_served_or_the_build_is_said_to_lack_it(serving):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("needs IPv6 on loopback")
    try:
        with serving("[::1]") as agent:
            assert hears_a_call(agent)
    except InputError as error:
        assert "built without IPv6" in str(error)


def test_a_port_in_use_stops_the_start(agent):
    with pytest.raises(InputError, match=r"sip\.listen: cannot listen on .*in use"):
        SipSource(SipSettings(str(agent.address)))


def test_tls_is_served_unless_openssl_is_obsolete(serving, tmp_path):
    tls = tmp_path / "certificate.pem", tmp_path / "key.pem"
    make = [
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=agent",
        "-out",
        tls[0],
        "-keyout",
        tls[1],
    ]
    subprocess.run([program("openssl"), *make], check=True, capture_output=True)
    settings = TlsSettings(*tls, port=free_port(), client_ca=tls[0])
    if native.openssl()[1].startswith("OpenSSL 1."):
        with (
            pytest.raises(InputError, match=r"sip\.tls: .*OpenSSL 1\..*security fixes"),
            serving(tls=settings),
        ):
            pass
        return
    context = ssl.create_default_context(cafile=tls[0])

    def connection():
        return context.wrap_socket(
            socket.create_connection(("127.0.0.1", settings.port)), server_hostname="agent"
        )

    with serving(tls=settings) as agent:
        with pytest.raises((OSError, InputError)):
            hears_a_call(agent, connection=connection())
        context.load_cert_chain(*tls)
        assert hears_a_call(agent, connection=connection())
