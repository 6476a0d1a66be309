"""Serves /metrics and /health."""

import json
import socket
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from prometheus_client import CollectorRegistry, generate_latest

from agent.daemon.health import Health
from agent.errors import InputError
from agent.ingest.listener import ListenerSettings

MAX_CLIENTS = 16


@dataclass(frozen=True)
class MetricsSettings(ListenerSettings):
    """The [metrics] table."""

    listen: str = "127.0.0.1:9464"


class _Request(BaseHTTPRequestHandler):
    server: "WebServer"
    timeout = 5

    def do_GET(self) -> None:
        match self.path.partition("?")[0]:
            case "/metrics":
                self._answer(200, "text/plain; version=0.0.4", generate_latest(self.server.registry))
            case "/health":
                stuck = self.server.health.stuck()
                body = json.dumps({"healthy": not stuck, "stuck": stuck}).encode()
                self._answer(503 if stuck else 200, "application/json", body)
            case _:
                self._answer(404, "text/plain", b"The pages are /metrics and /health.\n")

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

    def __init__(self, settings: MetricsSettings, registry: CollectorRegistry, health: Health) -> None:
        self.registry = registry
        self.health = health
        self._settings = settings
        self._places = threading.Semaphore(MAX_CLIENTS)
        self.address_family = socket.AF_INET6 if settings.address.ipv6 else socket.AF_INET
        try:
            super().__init__(settings.address, _Request)
        except OSError as error:
            raise InputError(
                f"metrics.listen: cannot listen on {settings.listen}: {error.strerror}"
            ) from None
        threading.Thread(target=self.serve_forever, name="web", daemon=True).start()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._settings.allows(client_address[0]) and self._places.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            super().finish_request(request, client_address)
        except OSError:
            pass  # The client has gone.
        finally:
            self._places.release()

    def close(self) -> None:
        self.shutdown()
        self.server_close()
