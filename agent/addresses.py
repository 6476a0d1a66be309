"""Network addresses, as settings and events write them."""

from ipaddress import ip_address
from typing import NamedTuple


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        """From `127.0.0.1:5070` or `[::1]:5070`."""
        host, _, port = text.strip().rpartition(":")
        host = "127.0.0.1" if host.lower() == "localhost" else str(ip_address(host.strip("[]")))
        if not 0 < int(port) < 65536:
            raise ValueError(f"{port} is not a port")
        return cls(host, int(port))

    @property
    def ipv6(self) -> bool:
        return ":" in self.host

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if self.ipv6 else f"{self.host}:{self.port}"
