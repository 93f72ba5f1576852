"""An interface as it should be, in terms that every manager's files can say."""

from __future__ import annotations

from collections.abc import Mapping
from ipaddress import (
    IPv4Address,
    IPv4Interface,
    IPv4Network,
    IPv6Address,
    IPv6Interface,
    IPv6Network,
    ip_network,
)

from localsalt.core.tuples import NamedTuple

Address = IPv4Address | IPv6Address
EVERYWHERE = {4: "0.0.0.0/0", 6: "::/0"}
HEADER = "# Managed by localsalt's network states. Edits are overwritten."


class Route(NamedTuple):
    to: IPv4Network | IPv6Network
    via: Address | None = None
    metric: int | None = None

    def __str__(self) -> str:
        """In the words of `ip route`."""
        via = f" via {self.via}" if self.via else ""
        return f"{self.to}{via}" + ("" if self.metric is None else f" metric {self.metric}")


class Bond(NamedTuple):
    """The names and values are the kernel's. Times are in milliseconds."""

    mode: str
    miimon: int
    updelay: int | None = None
    downdelay: int | None = None
    lacp_rate: str | None = None
    xmit_hash_policy: str | None = None

    @property
    def options(self) -> dict[str, object]:
        return {key: value for key, value in self._asdict().items() if value is not None}


class Bridge(NamedTuple):
    stp: bool
    delay: int | None  # seconds

    @property
    def words(self) -> list[str]:
        """As `ip link set` takes them."""
        delay = [] if self.delay is None else ["forward_delay", str(self.delay * 100)]
        return ["type", "bridge", "stp_state", f"{self.stp:d}", *delay]


class Vlan(NamedTuple):
    parent: str
    id: int


class Link(NamedTuple):
    name: str
    device: Bond | Bridge | Vlan | None = None  # None for one that we do not make
    enabled: bool = True
    may_be_absent: bool = False
    dhcp4: bool = False
    ipv6: str = "auto"  # or `dhcp`, `static` (no addresses from routers), or `off`
    addresses: tuple[IPv4Interface | IPv6Interface, ...] = ()
    gateways: tuple[Address, ...] = ()
    metric: int | None = None  # of the default routes
    routes: tuple[Route, ...] = ()
    dns: tuple[Address, ...] = ()
    search: tuple[str, ...] = ()
    peer_dns: bool = True
    mtu: int | None = None
    mac: str | None = None
    master: str | None = None
    ports: tuple[str, ...] = ()
    hooks: tuple[tuple[str, str], ...] = ()  # ifupdown's phase, and a command

    @property
    def kind(self) -> str:
        """`bond`, `bridge`, `vlan` or `ethernet`."""
        return type(self.device).__name__.lower() if self.device else "ethernet"

    @property
    def parent(self) -> str | None:
        return self.device.parent if isinstance(self.device, Vlan) else None

    @property
    def rests_on(self) -> tuple[str, ...]:
        """The links that carry its traffic."""
        return (self.parent,) if self.parent else self.ports

    @property
    def is_addressed(self) -> bool:
        return bool(self.addresses) or self.dhcp4 or self.ipv6 == "dhcp"

    @property
    def default_routes(self) -> list[Route]:
        return [Route(ip_network(EVERYWHERE[it.version]), it, self.metric) for it in self.gateways]

    def has_neighbour(self, address: Address) -> bool:
        """Whether an address is in one of its subnets."""
        return any(address in own.network for own in self.addresses)

    def may_reach(self, gateway: Address) -> bool:
        """Whether a gateway can be on this link, as far as is known before it is up."""
        if gateway.version == 4 and self.dhcp4:
            return True
        if gateway.version == 6 and self.ipv6 in ("auto", "dhcp"):
            return True
        if gateway.version == 6 and gateway.is_link_local:
            return self.ipv6 != "off"
        # Hosting firms give out lone addresses, whose gateway is outside any subnet.
        alone = (own.version for own in self.addresses if own.network.num_addresses == 1)
        return self.has_neighbour(gateway) or gateway.version in alone


Links = Mapping[str, Link]
Pairs = list[tuple[str, object]]
Section = tuple[str, Pairs]


def ini(*sections: Section) -> str:
    """A file of sections and keys, which may both repeat. A value of None is left out."""
    lines = [HEADER]
    for title, pairs in sections:
        if given := [f"{key}={_spelt(value)}" for key, value in pairs if value is not None]:
            lines += ["", f"[{title}]", *given]
    return "\n".join(lines) + "\n"


def _spelt(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
