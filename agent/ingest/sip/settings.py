"""The [sip] table."""

from dataclasses import dataclass, replace
from ipaddress import ip_address
from pathlib import Path

from agent.addresses import Address
from agent.ingest.listener import ListenerSettings


@dataclass(frozen=True)
class TlsSettings:
    """The [sip.tls] table."""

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
class SipSettings(ListenerSettings):
    listen: str = "127.0.0.1:5070"
    workers: int = 1
    """PJSIP processes. Each listens one port above the last."""
    max_calls: int = 250
    """For each worker. The PJSIP build may allow fewer."""
    rtp_ports: tuple[int, ...] = (6000, 8999)
    public_address: str | None = None
    """The address that peers are told, where it is not the one listened on."""
    probe_s: float = 30.0
    """After this long without media, the peer is asked whether the call still exists."""
    tls: TlsSettings | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        port = self.address.port
        if not 1 <= self.workers <= min(64, 65536 - port):
            raise ValueError(f"workers must be from 1 to {min(64, 65536 - port)}, not {self.workers}")
        if not 1 <= self.max_calls <= 2000:
            raise ValueError(f"max_calls must be from 1 to 2000, not {self.max_calls}")
        if not self.probe_s > 0:
            raise ValueError(f"probe_s must be above 0, not {self.probe_s}")
        ports = self.rtp_ports
        if len(ports) != 2 or not 1024 <= ports[0] <= ports[1] + 1 - 16 * self.workers or ports[1] > 65535:
            raise ValueError(
                "rtp_ports must be [first, last], from 1024 up, with at least 16 for each worker"
            )
        if self.tls and not (
            0 < self.tls.port <= 65536 - self.workers and abs(self.tls.port - port) >= self.workers
        ):
            raise ValueError(f"tls.port must be a port at least {self.workers} away from that of listen")
        try:
            ip_address(self.public_address or self.address.host)
        except ValueError:
            raise ValueError(f"public_address must be an IP address, not {self.public_address!r}") from None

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
