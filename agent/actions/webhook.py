"""Posts events, signed, to a URL."""

import hmac
import re
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from agent.events.destination import TIMEOUT_S, Destination, Record, Refused
from agent.events.tls import client_context


@dataclass(frozen=True)
class WebhookSettings:
    """The [webhook] table."""

    url: str = field(repr=False)
    secret: str = field(repr=False)
    events: tuple[Literal["commit", "defer", "iss_flag", "leg_end", "drift"], ...] = ("commit",)
    ca: Path | None = None

    def __post_init__(self) -> None:
        if not _usable(self.url):
            raise ValueError("url must be https://HOST/PATH or http://HOST/PATH, with no spaces or password")
        if self.ca and urlsplit(self.url).scheme != "https":
            raise ValueError("url must begin with https:// for ca to be used")
        if len(self.secret) < 16:
            raise ValueError("secret must have at least 16 characters: make one with `openssl rand -hex 32`")


def _usable(url: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(url)
        plain = re.fullmatch(r"[!-~]+", url) and "@" not in parts.netloc and parts.port != 0
        return bool(plain and parts.scheme in ("http", "https") and (parts.hostname or "").encode("idna"))
    return False


class Webhook(Destination):
    """It follows no redirect and uses no proxy, so events go only where the configuration says."""

    name = "webhook"
    durable = True
    patience_s = 3600.0

    def __init__(self, settings: WebhookSettings) -> None:
        self._settings = settings
        self._url = urlsplit(settings.url)
        self._tls = client_context(self.name, settings.ca) if self._url.scheme == "https" else None

    def wants(self, event: Mapping[str, Any]) -> bool:
        return event["event"] in self._settings.events

    def send(self, record: Record) -> None:
        now = str(int(time.time()))
        signature = hmac.digest(self._settings.secret.encode(), f"{now}.{record.line}".encode(), "sha256")
        headers = {
            "Content-Type": "application/json",
            "User-Agent": "Ringtrue",
            "Ringtrue-Timestamp": now,
            "Ringtrue-Signature": signature.hex(),
        }
        target = (self._url.path or "/") + (f"?{self._url.query}" if self._url.query else "")
        try:
            with closing(self._connection()) as connection:
                connection.request("POST", target, record.line.encode(), headers)
                status = connection.getresponse().status
        except HTTPException as error:
            raise ConnectionError(f"the answer is not HTTP: {type(error).__name__}") from None
        if status >= 500 or status in (408, 429):
            raise ConnectionError(f"HTTP status {status}")
        if status >= 300:
            raise Refused(f"HTTP status {status}")

    def _connection(self) -> HTTPConnection:
        if self._tls:
            return HTTPSConnection(self._url.netloc, timeout=TIMEOUT_S, context=self._tls)
        return HTTPConnection(self._url.netloc, timeout=TIMEOUT_S)
