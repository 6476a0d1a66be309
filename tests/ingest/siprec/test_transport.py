"""Connections and ports, over real sockets."""

import socket
import ssl
from contextlib import ExitStack

import pytest

from agent.addresses import Address
from agent.demo.phone import CallerDialog
from agent.demo.ports import free_port
from agent.errors import InputError
from agent.ingest.signalling.sipmessage import LONGEST_BYTES
from agent.ingest.siprec import transport
from agent.ingest.siprec.datagrams import BATCH, Reader
from agent.ingest.siprec.source import SiprecSource
from agent.settings import SiprecSettings, TlsSettings
from tests.rig.answering import hears_a_call, self_signed, serving, tls_connection
from tests.rig.recording_client import Client


def connect(agent):
    return socket.create_connection(agent.address, 60)


def test_idle_connections_are_dropped_but_one_that_carries_a_call_is_kept(monkeypatch):
    with serving("siprec") as agent, Client(agent.address, connection=connect(agent)) as caller:
        caller.invite()
        with connect(agent) as silent, Client(agent.address, connection=connect(agent)) as done:
            done.request("OPTIONS")
            done.connection.sendall(b"\r\n\r\n")
            assert done.connection.recv(9) == b"\r\n"
            for limit in ("GREETING_S", "IDLE_S"):
                monkeypatch.setattr(transport, limit, 0.1)
            assert silent.recv(9) == done.connection.recv(9) == b""
        assert caller.request("BYE").status == 200


def test_idle_connections_cannot_crowd_out_calls(monkeypatch):
    monkeypatch.setattr(transport, "SPARE_CONNECTIONS", 3)
    with serving("siprec", max_calls=2) as agent, ExitStack() as held:
        caller = held.enter_context(Client(agent.address, connection=connect(agent)))
        caller.invite()
        idle = [held.enter_context(connect(agent)) for _ in range(20)]
        assert hears_a_call(agent, connection=connect(agent))
        assert (idle[0].recv(9), caller.request("BYE").status) == (b"", 200)


def test_a_connection_from_a_peer_that_is_not_allowed_is_closed_at_once():
    with serving("siprec", allow=("127.0.0.2",)) as agent, connect(agent) as connection:
        assert connection.recv(9) == b""
        assert agent.reported(event="call_refused")["reason"] == "not_allowed"


def test_a_message_at_the_size_limit_is_served_and_one_past_it_is_reported():
    with serving("siprec") as agent, Client(agent.address, connection=connect(agent)) as client:
        room = LONGEST_BYTES - len(client._compose("OPTIONS", "1", "x" * 100_000)) + 100_000
        client.connection.sendall(client._compose("OPTIONS", "1", "x" * room))
        assert client.receive().status == 200
        client.connection.sendall(client._compose("OPTIONS", "2", "x" * (room + 1))[:1000])
        assert "size limit" in agent.reported(event="source_error")["error"]


@pytest.mark.parametrize("secure", [False, True], ids=["tcp", "tls"])
def test_a_quiet_call_whose_connection_has_closed_is_asked_after_on_a_new_one(tmp_path, secure):
    tls = self_signed(tmp_path, verify_peers=True)
    with serving("siprec", probe_s=0.2, tls=tls) as agent, socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        with Client(agent.address, connection=tls_connection(tls) if secure else connect(agent)) as client:
            client._here = Address(*listener.getsockname())
            client.invite()
        connection = listener.accept()[0]
        if secure:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(tls.certificate, tls.key)
            connection = context.wrap_socket(connection, server_side=True)
        with Client(agent.address, connection=connection) as asked:
            for _ in range(2):
                assert asked.respond("OPTIONS", 200).call_id == client.call_id
            assert not agent.legs[0].ends
            listener.close()
        agent.ended(client.call_id)


def test_a_failed_handshake_is_reported(tmp_path):
    with serving("siprec", tls=(tls := self_signed(tmp_path))) as agent:
        with socket.create_connection(("127.0.0.1", tls.port)) as plain, pytest.raises((OSError, InputError)):
            CallerDialog(plain, "call").request("OPTIONS")
        assert "TLS failed" in agent.reported(event="source_error")["error"]


def test_a_key_that_does_not_match_stops_the_start(tmp_path):
    tls = self_signed(tmp_path)
    with pytest.raises(InputError, match=r"siprec\.tls\.certificate and key must"):
        SiprecSource(SiprecSettings(tls=TlsSettings(tls.certificate, tls.certificate)))


@pytest.mark.parametrize("host", ["0.0.0.0", "[::]"])
def test_listening_on_every_address_tells_each_peer_the_one_that_it_reached(host):
    if ":" in host and not socket.has_dualstack_ipv6():
        pytest.skip("needs IPv6")
    with serving("siprec", host, allow=("127.0.0.1",)) as agent:
        agent.address = Address("127.0.0.1", agent.address.port)
        with Client(agent.address) as client:
            assert f"@{agent.address};" in client.invite().header("contact")
            assert str(client.answer[0].address) == "127.0.0.1"
        assert hears_a_call(agent)


def test_ports_that_others_hold_are_passed_over_and_those_of_ended_calls_come_back():
    first = free_port(17) + 1 & ~1
    with (
        serving("siprec", rtp_ports=(first, first + 15)) as agent,
        socket.socket(type=socket.SOCK_DGRAM) as other,
    ):
        other.bind(("127.0.0.1", first + 3))
        used = []
        for _ in range(14):
            with Client(agent.address) as client:
                client.invite()
                used.append(client.answer[0].port - first)
                client.request("BYE")
    assert used == [14, 12, 10, 8, 6, 4, 0] * 2


def test_more_datagrams_than_a_batch_are_read_whole_and_in_order():
    sent = [bytes([size]) * size for size in range(BATCH + 1)]
    with transport.bound("127.0.0.1", 0, socket.SOCK_DGRAM) as port:
        for data in sent:
            port.sendto(data, port.getsockname())
        assert Reader(socket.AF_INET).read(port.fileno()) == [(bytes([127, 0, 0, 1]), data) for data in sent]
