"""Posts events, signed, to a URL."""

import asyncio
import hmac
import time
from typing import get_args

from agent.events.destination import TIMEOUT_S, Destination, Record, Refused
from agent.events.tls import client_context
from agent.events.types import Event
from agent.settings import WebhookSettings
from agent.settings.outputs import EventName


def signature(secret: str, timestamp: str, body: bytes) -> str:
    """The value of the Ringtrue-Signature header."""
    return hmac.digest(secret.encode(), timestamp.encode() + b"." + body, "sha256").hex()


class Webhook(Destination):
    """It follows no redirect and uses no proxy, so events go only where the configuration says."""

    name = "webhook"
    durable = True
    max_bytes = 100_000
    takes_voiceprints = True

    def __init__(self, settings: WebhookSettings) -> None:
        self._settings = settings
        self._events = get_args(EventName) if "all" in settings.events else settings.events
        self._tls = client_context(self.name, settings.ca)

    def wants(self, event: Event) -> bool:
        return event.name() in self._events

    def send(self, record: Record) -> None:
        try:  # A client's own timeouts apply to each read, so they would not stop an answer that drips.
            status = asyncio.run(asyncio.wait_for(self._post(record.line.encode()), TIMEOUT_S))
        except asyncio.TimeoutError:
            raise Refused(f"no answer within {TIMEOUT_S:g} s") from None
        if not 200 <= status < 300:
            raise Refused(f"HTTP status {status}")

    async def _post(self, body: bytes) -> int:
        import httpx  # Only a daemon that has a webhook pays for this.

        now = str(int(time.time()))
        headers = {
            "Content-Type": "application/json",
            "User-Agent": "Ringtrue",
            "Ringtrue-Timestamp": now,
            "Ringtrue-Signature": signature(self._settings.secret, now, body),
        }
        timeout = httpx.Timeout(None, connect=0.8 * TIMEOUT_S)
        try:
            async with (
                httpx.AsyncClient(verify=self._tls, trust_env=False, timeout=timeout) as client,
                client.stream("POST", self._settings.url, content=body, headers=headers) as response,
            ):
                return response.status_code
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise ConnectionError(f"cannot connect: {str(error) or 'timed out'}") from None
        except httpx.HTTPError as error:
            raise Refused(f"no valid HTTP answer ({type(error).__name__})") from None
