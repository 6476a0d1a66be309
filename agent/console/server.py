"""Serves the console, and deletes what is past its time, until a signal stops it."""

import logging
import signal
import sqlite3
import sys
import threading
from ipaddress import ip_address
from typing import Any

from waitress import create_server

from agent.addresses import Address
from agent.console import retention
from agent.console.app import create_app
from agent.console.context import Console
from agent.console.intake import MOST_EVENT_BYTES
from agent.errors import InputError

THREADS = 8
EXPIRE_EVERY_S = 600
EXPIRE_PAUSE_S = 0.2

log = logging.getLogger(__name__)


def serve(console: Console) -> None:
    settings, address = console.settings, Address.parse(console.settings.listen)
    proxied: dict[str, Any] = {}
    if settings.proxy:
        proxied = {"trusted_proxy": settings.proxy, "trusted_proxy_headers": {"x-forwarded-for"}}
    elif not ip_address(address.host).is_loopback:
        log.warning("passwords cross the network unencrypted: put an HTTPS proxy in front, and set `proxy`")
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # It warns whenever a request has to wait.
    try:
        server = create_server(
            create_app(console),
            listen=str(address),
            threads=THREADS,
            max_request_body_size=MOST_EVENT_BYTES + 1,
            ident="Ringtrue",
            **proxied,
        )
    except OSError as error:
        raise InputError(f"cannot listen on {address}: {error.strerror}") from None
    stop = threading.Event()
    expiry = threading.Thread(target=_keep_expiring, args=(console, stop), name="expiry")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    expiry.start()
    try:
        print(f"The console is at http://{address}/", flush=True)
        server.run()
    finally:
        stop.set()
        expiry.join()
        server.close()


def _keep_expiring(console: Console, stop: threading.Event) -> None:
    wait_s = 0.0
    while not stop.wait(wait_s):
        try:
            more = retention.expire(console.database, console.settings)
        except sqlite3.Error as error:
            log.error("old calls could not be deleted this time: %s", error)
            more = False
        wait_s = EXPIRE_PAUSE_S if more else EXPIRE_EVERY_S
