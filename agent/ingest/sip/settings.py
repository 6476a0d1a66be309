"""The [sip] table."""

from dataclasses import dataclass, replace

from agent.addresses import Address
from agent.ingest.signalling.settings import AnsweringSettings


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
