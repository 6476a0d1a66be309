"""The tables of the sources."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from pathlib import Path

from agent.addresses import Address

MOST_CALLS = 2000
TOKEN = re.compile(r"[A-Za-z0-9._~-]{16,200}")


@dataclass(frozen=True)
class ListenerSettings:
    """The keys that every listening source has."""

    listen: str
    allow: tuple[str, ...] = ()
    """The addresses and networks that may connect. If there are none, this machine's loopback may."""

    def __post_init__(self) -> None:
        try:
            host = ip_address(self.address.host)
        except ValueError:
            raise ValueError(
                f'listen must be an IP address and a port, such as "127.0.0.1:5070", not {self.listen!r}'
            ) from None
        for network in self.allow:
            try:
                ip_network(network.strip(), strict=False)
            except ValueError:
                raise ValueError(f"allow must hold IP addresses or networks, not {network!r}") from None
        if not self.allow and not host.is_loopback:
            raise ValueError(
                f'allow must list the peers that may connect to {self.listen}, such as ["192.0.2.0/24"]'
            )

    @property
    def address(self) -> Address:
        return Address.parse(self.listen)

    def allows(self, host: str) -> bool:
        peer = ip_address(host)
        if isinstance(peer, IPv6Address):
            peer = peer.ipv4_mapped or peer
        if not self.allow:
            return peer.is_loopback
        return any(peer in network for network in self._networks)

    @cached_property
    def _networks(self) -> list[IPv4Network | IPv6Network]:
        return [ip_network(network.strip(), strict=False) for network in self.allow]


@dataclass(frozen=True)
class TlsSettings:
    """The [sip.tls] and [siprec.tls] tables."""

    certificate: Path
    key: Path
    port: int = 5081
    client_ca: Path | None = None
    """If given, peers must show a certificate that it signed."""

    def __post_init__(self) -> None:
        for key, path in vars(self).items():
            if isinstance(path, Path) and not path.is_file():
                raise ValueError(f"{key}: there is no file {path}")


@dataclass(frozen=True)
class AnsweringSettings(ListenerSettings):
    """The keys that [sip] and [siprec] share."""

    max_calls: int = 250
    rtp_ports: tuple[int, ...] = (6000, 8999)
    public_address: str | None = None
    """The address that peers are told, where it is not the one listened on."""
    probe_s: float = 30.0
    """After this long without media, the peer is asked whether the call still exists."""
    tls: TlsSettings | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= self.max_calls <= MOST_CALLS:
            raise ValueError(f"max_calls must be from 1 to {MOST_CALLS}, not {self.max_calls}")
        if not self.probe_s > 0:
            raise ValueError(f"probe_s must be above 0, not {self.probe_s}")
        ports = self.rtp_ports
        if len(ports) != 2 or not 1024 <= ports[0] <= ports[1] - 15 or ports[1] > 65535:
            raise ValueError("rtp_ports must be [first, last], from 1024 up, with at least 16 ports")
        if self.tls and (not 0 < self.tls.port < 65536 or self.tls.port == self.address.port):
            raise ValueError("tls.port must be a port other than that of listen")
        try:
            ip_address(self.public_address or self.address.host)
        except ValueError:
            raise ValueError(f"public_address must be an IP address, not {self.public_address!r}") from None


@dataclass(frozen=True)
class SiprecSettings(AnsweringSettings):
    listen: str = "127.0.0.1:5080"
    max_calls: int = 500


@dataclass(frozen=True)
class SipSettings(AnsweringSettings):
    """`max_calls` is for each worker, and the PJSIP build may allow fewer."""

    listen: str = "127.0.0.1:5070"
    workers: int = 1
    """PJSIP processes. Each listens one port above the last."""

    def __post_init__(self) -> None:
        super().__post_init__()
        port, (first, last) = self.address.port, self.rtp_ports
        if not 1 <= self.workers <= min(64, 65536 - port):
            raise ValueError(f"workers must be from 1 to {min(64, 65536 - port)}, not {self.workers}")
        if last + 1 - first < 16 * self.workers:
            raise ValueError("rtp_ports must have at least 16 ports for each worker")
        if self.tls and (self.tls.port > 65536 - self.workers or abs(self.tls.port - port) < self.workers):
            raise ValueError(f"tls.port must be a port at least {self.workers} away from that of listen")

    def for_worker(self, index: int) -> "SipSettings":
        """One worker's own ports."""
        first, last = self.rtp_ports
        share = (last - first + 1) // self.workers // 2 * 2
        return replace(
            self,
            workers=1,
            listen=str(Address(self.address.host, self.address.port + index)),
            rtp_ports=(first + index * share, first + (index + 1) * share - 1),
            tls=self.tls and replace(self.tls, port=self.tls.port + index),
        )


@dataclass(frozen=True)
class AudioSocketSettings(ListenerSettings):
    """The [audiosocket] table."""

    listen: str = "127.0.0.1:9092"


@dataclass(frozen=True)
class WebSocketSettings(ListenerSettings):
    """The [websocket] table."""

    listen: str = "127.0.0.1:9093"
    certificate: Path | None = None
    """With this, peers connect to `wss://`."""
    key: Path | None = None
    token: str | None = field(default=None, repr=False)
    """With this, a peer must present it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.key and not self.certificate:
            raise ValueError("key is of no use without a certificate")
        if self.token is not None and not TOKEN.fullmatch(self.token):
            raise ValueError(
                "token must be 16 to 200 letters, digits or `._~-`, as from `openssl rand -hex 16`"
            )


@dataclass(frozen=True)
class MirrorSettings:
    """The `[mirror]` table."""

    interface: str

    def __post_init__(self) -> None:
        if not 0 < len(self.interface.encode()) < 16 or "\0" in self.interface:
            raise ValueError(f"interface must name a network interface, such as eth1, not {self.interface!r}")


@dataclass(frozen=True)
class SoundSettings:
    """The [sound] table."""

    device: str | None = None
    """Part of a name that `python -m sounddevice` lists. The default input if absent."""
    channels: int = 1
    quiet_s: float = 10.0
    """A line has no signalling, so a leg begins with sound, and ends after this long without any."""

    def __post_init__(self) -> None:
        if not 1 <= self.channels <= 32:
            raise ValueError(f"channels must be from 1 to 32, not {self.channels}")
        if not self.quiet_s > 0:
            raise ValueError(f"quiet_s must be above 0, not {self.quiet_s}")
