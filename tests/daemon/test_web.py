import socket
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest
from prometheus_client import CollectorRegistry

from agent.daemon.web import MAX_CLIENTS, WebServer
from agent.demo.ports import free_port
from agent.settings import MetricsSettings


def status(server, path):
    with closing(HTTPConnection(*server.server_address, timeout=60)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status


def serving(**settings):
    return closing(
        WebServer(MetricsSettings(f"127.0.0.1:{free_port()}", **settings), CollectorRegistry(), None)
    )


def test_it_goes_on_answering_after_more_requests_than_it_has_places():
    with serving() as server:
        assert {status(server, "/metrics?a=1") for _ in range(2 * MAX_CLIENTS)} == {200}
        assert status(server, "/") == 404


def test_a_peer_that_is_not_allowed_gets_nothing():
    with serving(allow=("192.0.2.1",)) as server, pytest.raises(ConnectionError):
        status(server, "/metrics")


def test_slow_clients_keep_nobody_out():
    with serving() as server, ExitStack() as slow:
        for _ in range(2 * MAX_CLIENTS):
            slow.enter_context(socket.create_connection(server.server_address, 60)).sendall(b"GET /hea")
        assert status(server, "/metrics") == 200
