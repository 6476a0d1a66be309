"""The console's own configuration file."""

import re
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import quote
from zoneinfo import ZoneInfo, available_timezones

from agent import stored
from agent.addresses import Address

DAY_S = 86400
LINK_SIMILARITY = 0.7
PARTIES = ("call_id", "caller", "callee", "node")
DATE_PARTS = {"year": "%Y", "month": "%m", "day": "%d", "date": "%Y-%m-%d"}
_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")


@dataclass(frozen=True)
class ConsoleSettings:
    listen: str = "127.0.0.1:8470"
    proxy: str | None = None
    """The address of a reverse proxy that serves the console over HTTPS."""
    database: Path = field(default_factory=lambda: stored.state("console.sqlite3"))
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """What gateways may sign with. Without any, the console makes one and keeps it in its database."""
    timezone: str | None = None
    recording_url: str | None = None
    keep_days: int = 365
    link_voices: bool = False
    voiceprint_days: int = 30
    link_similarity: float = LINK_SIMILARITY

    def __post_init__(self) -> None:
        try:
            Address.parse(self.listen)
        except ValueError:
            raise ValueError(f"listen must be like 127.0.0.1:8470, not {self.listen!r}") from None
        try:
            ip_address("::1" if self.proxy is None else self.proxy)
        except ValueError:
            raise ValueError(f"proxy must be an IP address, with no port, not {self.proxy!r}") from None
        if any(len(secret) < 16 for secret in self.secrets):
            raise ValueError("secrets must have 16 characters or more: make one with `openssl rand -hex 32`")
        if self.timezone is not None:
            zones = {name.lower(): name for name in available_timezones()}
            if not (name := zones.get(self.timezone.strip().lower())):
                raise ValueError(f"timezone must be a name such as Europe/London, not {self.timezone!r}")
            object.__setattr__(self, "timezone", name)
        for key in ("keep_days", "voiceprint_days"):
            if not 1 <= getattr(self, key) <= 36500:
                raise ValueError(f"{key} must be from 1 to 36500, not {getattr(self, key)}")
        if not 0 < self.link_similarity < 1:
            raise ValueError(f"link_similarity must be above 0 and below 1, not {self.link_similarity}")
        if self.recording_url is not None:
            _check_pattern(self.recording_url)

    @property
    def zone(self) -> tzinfo | None:
        """None is the machine's own, as `datetime` has it."""
        return ZoneInfo(self.timezone) if self.timezone else None

    def local(self, seconds: float) -> datetime:
        return datetime.fromtimestamp(seconds).astimezone(self.zone)

    def recording_of(self, started: float, **parties: str) -> str | None:
        """None without a pattern, or where the call lacks a part of it."""
        if not self.recording_url:
            return None
        values = parties | {name: self.local(started).strftime(form) for name, form in DATE_PARTS.items()}
        # A browser takes a caller named ".." for the folder above, however it is escaped.
        if any(not values[name].strip(".") for name in _PLACEHOLDER.findall(self.recording_url)):
            return None
        return _PLACEHOLDER.sub(lambda found: quote(values[found[1]], safe=""), self.recording_url)


def _check_pattern(pattern: str) -> None:
    if not re.fullmatch(r"(?i:https?)://(\{node\}|[^\s/?#{}])+[/?#]\S*", pattern):
        raise ValueError(
            "recording_url must be like https://HOST/PATH, with no placeholder in HOST but {node}"
        )
    for name in _PLACEHOLDER.findall(pattern):
        if name not in (known := (*PARTIES, *DATE_PARTS)):
            raise ValueError(f"recording_url has {{{name}}}, and may have {{{'}, {'.join(known)}}}")
