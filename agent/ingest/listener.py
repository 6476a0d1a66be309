"""Where a source listens, and whom it lets in."""

from dataclasses import dataclass
from functools import cached_property
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from agent.addresses import Address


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
