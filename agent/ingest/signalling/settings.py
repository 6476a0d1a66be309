"""The keys that `[sip]` and `[siprec]` share."""

from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path

from agent.ingest.listener import ListenerSettings

MOST_CALLS = 2000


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
