"""Serves /metrics, /health and /live."""

import json
import logging
import socket
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from prometheus_client import CollectorRegistry, generate_latest

from agent.daemon.health import Health
from agent.errors import InputError
from agent.settings import MetricsSettings

MAX_CLIENTS = 32

log = logging.getLogger(__name__)


class _Handler(BaseHTTPRequestHandler):
    server: "WebServer"
    timeout = 5

    def do_GET(self) -> None:
        match self.path.partition("?")[0]:
            case "/metrics":
                self._answer(200, "text/plain; version=0.0.4", generate_latest(self.server.registry))
            case "/health":
                report = self.server.health.report()
                self._answer(
                    200 if report["healthy"] else 503, "application/json", json.dumps(report).encode()
                )
            case "/live":
                stuck = self.server.health.stuck()
                self._answer(503 if stuck else 200, "application/json", json.dumps({"stuck": stuck}).encode())
            case _:
                self._answer(404, "text/plain", b"The pages are /metrics, /health and /live.\n")

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Scrapes are not worth a line each."""

    def _answer(self, status: int, kind: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)


class WebServer(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 128

    def __init__(self, settings: MetricsSettings, registry: CollectorRegistry, health: Health) -> None:
        self.registry = registry
        self.health = health
        self._settings = settings
        self._clients: list[socket.socket] = []
        self._lock = threading.Lock()
        self.address_family = socket.AF_INET6 if settings.address.ipv6 else socket.AF_INET
        try:
            super().__init__(settings.address, _Handler)
        except OSError as error:
            raise InputError(
                f"metrics.listen: cannot listen on {settings.listen}: {error.strerror}"
            ) from None
        threading.Thread(target=self.serve_forever, args=(0.2,), name="web", daemon=True).start()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """When every place is taken, the oldest client loses its own, so slow clients keep nobody out."""
        if not self._settings.allows(client_address[0]):
            return False
        with self._lock:
            if len(self._clients) >= MAX_CLIENTS:
                with suppress(OSError):
                    self._clients.pop(0).shutdown(socket.SHUT_RDWR)
            self._clients.append(request)
        return True

    def shutdown_request(self, request: Any) -> None:
        with self._lock, suppress(ValueError):
            self._clients.remove(request)
        super().shutdown_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], OSError):  # That means only that the client has gone.
            log.exception("a request to the metrics server failed")

    def close(self) -> None:
        self.shutdown()
        self.server_close()
