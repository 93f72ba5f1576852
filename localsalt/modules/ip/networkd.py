"""The files of systemd-networkd."""

from __future__ import annotations

import os

from localsalt.core.errors import HostError
from localsalt.host import network_managers
from localsalt.modules.ip.model import Bond, Bridge, Link, Links, Pairs, Route, Section, Vlan, ini


def paths(name: str) -> list[str]:
    return [f"/etc/systemd/network/00-localsalt-{name}.{end}" for end in ("network", "netdev")]


def render(link: Link, links: Links) -> dict[str, str]:
    network, netdev = paths(link.name)
    texts = {network: _network(link, links)}
    if link.device:
        identity: Section = ("NetDev", [("Name", link.name), ("Kind", link.kind)])
        texts[netdev] = ini(identity, _device(link.device))
    return texts


def _network(link: Link, links: Links) -> str:
    card: Pairs = [
        ("MTUBytes", link.mtu),
        ("MACAddress", link.mac),
        ("ActivationPolicy", None if link.enabled else "down"),
        ("RequiredForOnline", None if link.is_addressed and not link.may_be_absent else False),
    ]
    dhcp = {(True, True): "yes", (True, False): "ipv4", (False, True): "ipv6"}
    has_ipv6 = link.ipv6 != "off" and not link.master
    network: Pairs = [
        ("DHCP", dhcp.get((link.dhcp4, link.ipv6 == "dhcp"))),
        ("LinkLocalAddressing", "ipv6" if has_ipv6 else False),
        ("IPv6AcceptRA", has_ipv6 and link.ipv6 != "static"),
        ("ConfigureWithoutCarrier", True if link.kind == "bridge" and not link.ports else None),
        *(("Address", own) for own in link.addresses),
        *(("DNS", server) for server in link.dns),
        ("Domains", " ".join(link.search) or None),
        *(("VLAN", other.name) for other in links.values() if other.parent == link.name),
    ]
    if link.master:
        network.append((links[link.master].kind.title(), link.master))
    use_dns = ("UseDNS", None if link.peer_dns else False)
    # dhclient and NetworkManager go by the MAC address too, so a reservation holds for all.
    lease: Pairs = [("ClientIdentifier", "mac"), ("RouteMetric", link.metric), use_dns]
    return ini(
        ("Match", [("Name", link.name)]),
        ("Link", card),
        ("Network", network),
        ("DHCPv4", lease if link.dhcp4 else []),
        ("DHCPv6", [use_dns]),
        ("IPv6AcceptRA", [use_dns]),
        *(_route(link, route) for route in (*link.default_routes, *link.routes)),
    )


def _route(link: Link, route: Route) -> Section:
    is_outside = route.via and not link.dhcp4 and not link.has_neighbour(route.via)
    return "Route", [
        ("Destination", route.to),
        ("Gateway", route.via),
        ("GatewayOnLink", True if is_outside else None),
        ("Metric", route.metric),
    ]


def _device(device: Bond | Bridge | Vlan) -> Section:
    if isinstance(device, Vlan):
        return "VLAN", [("Id", device.id)]
    if isinstance(device, Bridge):
        return "Bridge", [("STP", device.stp), ("ForwardDelaySec", device.delay)]
    times = {
        "MIIMonitorSec": device.miimon,
        "UpDelaySec": device.updelay,
        "DownDelaySec": device.downdelay,
    }
    return "Bond", [
        ("Mode", device.mode),
        ("LACPTransmitRate", device.lacp_rate),
        ("TransmitHashPolicy", device.xmit_hash_policy),
        *((key, f"{time}ms") for key, time in times.items() if time is not None),
    ]


def make_way(link: Link, edited: dict[str, str]) -> None:
    """No other file needs an edit: only the first that matches counts, and few sort before ours."""
    ours = os.path.basename(paths(link.name)[0])
    in_force = network_managers.networkd_file(link.name)
    if in_force and os.path.exists(in_force) and os.path.basename(in_force) < ours:
        raise HostError(f"{in_force} would win over {ours}: give it a name that sorts later")
