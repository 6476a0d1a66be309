"""The tables of the events, their destinations and the metrics."""

import re
import socket
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from agent.settings.sources import ListenerSettings

FACILITIES = {"user": 1, "daemon": 3, "auth": 4, "authpriv": 10} | {f"local{n}": 16 + n for n in range(8)}
PORTS = {"udp": 514, "tcp": 514, "tls": 6514}
MOST_URLS = 10
EventName = Literal[
    "all",
    "commit",
    "defer",
    "impersonation",
    "iss_flag",
    "leg_end",
    "drift",
    "ready",
    "reloaded",
    "health",
    "heartbeat",
]


@dataclass(frozen=True)
class EventSettings:
    """The [events] table."""

    node: str = field(default_factory=socket.gethostname)
    mask_numbers: bool = False
    spool: Path | None = None
    """A folder. `ringtrue run` chooses one where none is given."""
    spool_events: int = 20_000
    """For each destination."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[!-~]{1,100}", self.node):
            raise ValueError(f"node must be up to 100 ASCII characters with no spaces, not {self.node!r}")
        if not 10 <= self.spool_events <= 100_000:
            raise ValueError(f"spool_events must be from 10 to 100000, not {self.spool_events}")


@dataclass(frozen=True)
class SyslogSettings:
    """The [syslog] table."""

    url: str = "unix:///dev/log"
    facility: str = "daemon"
    format: Literal["json", "cef"] = "json"
    enabled: bool = True
    ca: Path | None = None
    certificate: Path | None = None
    key: Path | None = None
    framing: Literal["octet-counting", "newline"] = "octet-counting"
    header: Literal["auto", "rfc5424", "local"] = "auto"

    def __post_init__(self) -> None:
        if self.target[0] != "tls" and (self.ca or self.certificate or self.key):
            raise ValueError("url must begin with tls:// for ca, certificate or key to be used")
        if self.key and not self.certificate:
            raise ValueError("certificate is required with key")
        if self.facility.lower() not in FACILITIES:
            raise ValueError(f"facility must be one of {', '.join(FACILITIES)}, not {self.facility!r}")

    @property
    def target(self) -> tuple[str, str, int]:
        """The scheme, the host or path, and the port."""
        with suppress(ValueError):
            parts = urlsplit(self.url)
            if parts.scheme == "unix" and parts.path and not parts.netloc:
                return parts.scheme, parts.path, 0
            if parts.scheme in PORTS and parts.hostname and parts.port != 0:
                parts.hostname.encode("idna")
                return parts.scheme, parts.hostname, parts.port or PORTS[parts.scheme]
        raise ValueError(f"url must be udp://, tcp:// or tls://HOST:PORT, or unix:///PATH, not {self.url!r}")


@dataclass(frozen=True)
class StdoutSettings:
    """The [stdout] table."""

    enabled: bool = True


@dataclass(frozen=True)
class WebhookSettings:
    """The [webhook] table."""

    url: str = field(repr=False)
    secret: str = field(repr=False)
    events: tuple[EventName, ...] = ("commit", "impersonation")
    """`all` stands for the other names."""
    ca: Path | None = None

    def __post_init__(self) -> None:
        if not _usable(self.url):
            raise ValueError("url must be https://HOST/PATH or http://HOST/PATH, with no spaces or password")
        if self.ca and urlsplit(self.url).scheme != "https":
            raise ValueError("url must begin with https:// for ca to be used")
        if not self.events:
            raise ValueError("events must name at least one event")
        if len(self.secret) < 16:
            raise ValueError("secret must have at least 16 characters: make one with `openssl rand -hex 32`")


def _usable(url: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(url)
        plain = re.fullmatch(r"[!-~]+", url) and "@" not in parts.netloc and parts.port != 0
        return bool(plain and parts.scheme in ("http", "https") and (parts.hostname or "").encode("idna"))
    return False


@dataclass(frozen=True)
class NotifySettings:
    """The [notify] table."""

    urls: tuple[str, ...] = field(repr=False)

    def __post_init__(self) -> None:
        if not 1 <= len(self.urls) <= MOST_URLS:
            raise ValueError(f"urls must hold from 1 to {MOST_URLS} Apprise URLs")


@dataclass(frozen=True)
class MetricsSettings(ListenerSettings):
    """The [metrics] table."""

    listen: str = "127.0.0.1:9464"
    quiet_s: float = 4 * 86_400.0
    """A source that has had no new call for so long is a problem. The default outlasts a holiday weekend."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.quiet_s > 0:
            raise ValueError(f"quiet_s must be above 0, not {self.quiet_s}")
