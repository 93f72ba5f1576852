"""Turns Salt's arguments into the model, and refuses those that make no sense."""

from __future__ import annotations

from ipaddress import IPv4Interface, IPv6Interface
from typing import Any

from localsalt.core.errors import UsageError
from localsalt.core.tuples import NamedTuple
from localsalt.modules.ip import values
from localsalt.modules.ip.model import EVERYWHERE, Address, Bond, Bridge, Link, Route, Vlan


class Interface(NamedTuple):
    """The arguments of `network.managed`, but for those that say what to do.

    Arguments:
        enabled: With False, the link is kept down.
        type: `eth`, `bridge`, `bond`, `slave` or `vlan`.
        onboot: If it is given, it must agree with `enabled`.
        hotplug: Allow the link to be absent.
        proto: `static`, `dhcp`, or `manual` or `none` for a link with no IPv4 address of its own.
        ipaddr: The IPv4 address, such as `192.0.2.10/24`.
        ipaddrs: A list of further IPv4 addresses.
        netmask: The netmask for those that have no prefix.
        gateway: The IPv4 gateway. It must be in a subnet of the link.
        metric: The rank of the link's default route; the lowest wins.
        enable_ipv6: False turns IPv6 off.
        ipv6proto: `auto`, `dhcp`, `static` or `manual`. The default is `static` if there is an IPv6
            address, and otherwise `auto`.
        ipv6addr, ipv6ipaddr: The IPv6 address, such as `2001:db8::10/64`.
        ipv6addrs, ipv6ipaddrs: A list of further IPv6 addresses.
        ipv6netmask: The length of the prefix for those that have none.
        ipv6gateway: The IPv6 gateway.
        dns: A list of name servers.
        search: A list of domains to search.
        peerdns: With False, the name servers that DHCP offers are not used.
        mtu: The largest packet, in bytes.
        hwaddr: The MAC address to give the link, in quotes.
        bridge: The bridge of which this link is a port.
        ports: For a bridge, its ports.
        stp: For a bridge, whether it runs the spanning tree protocol.
        delay: For a bridge, the forwarding delay in seconds.
        master: The bond of which this link is a slave.
        slaves: For a bond, its links.
        mode: For a bond, its mode, such as `active-backup` or `802.3ad`. A bond must have one.
        miimon: For a bond, the milliseconds between checks of its links. The default is 100.
        updelay: For a bond, the milliseconds before a link that has come back is used.
        downdelay: For a bond, the milliseconds before a link that has failed is dropped.
        lacp_rate: For a bond of mode `802.3ad`, `slow` or `fast`.
        xmit_hash_policy: For a bond, how it picks a link: `layer2`, `layer2+3`, `layer3+4`,
            `encap2+3` or `encap3+4`.
        vlan_id: For a VLAN, its number. A name such as `eth0.10` gives it too.
        vlan_raw_device: For a VLAN, its parent link. A name such as `eth0.10` gives it too.
        pre_up_cmds, up_cmds, post_up_cmds: With ifupdown only, commands to run before, as and after
            the link comes up.
        pre_down_cmds, down_cmds, post_down_cmds: With ifupdown only, commands to run before, as and
            after it goes down.
    """

    enabled: Any = True
    type: str = "eth"
    onboot: Any = None
    hotplug: Any = None
    proto: str | None = None
    ipaddr: str | None = None
    ipaddrs: Any = None
    netmask: str | None = None
    gateway: str | None = None
    metric: Any = None
    enable_ipv6: Any = None
    ipv6proto: str | None = None
    ipv6addr: str | None = None
    ipv6ipaddr: str | None = None
    ipv6addrs: Any = None
    ipv6ipaddrs: Any = None
    ipv6netmask: str | None = None
    ipv6gateway: str | None = None
    dns: Any = None
    search: Any = None
    peerdns: Any = None
    mtu: Any = None
    hwaddr: str | None = None
    bridge: str | None = None
    ports: Any = None
    stp: Any = None
    delay: Any = None
    master: str | None = None
    slaves: Any = None
    mode: str | None = None
    miimon: Any = None
    updelay: Any = None
    downdelay: Any = None
    lacp_rate: str | None = None
    xmit_hash_policy: str | None = None
    vlan_id: Any = None
    vlan_raw_device: str | None = None
    pre_up_cmds: Any = None
    up_cmds: Any = None
    post_up_cmds: Any = None
    pre_down_cmds: Any = None
    down_cmds: Any = None
    post_down_cmds: Any = None


class System(NamedTuple):
    """Those arguments of `network.system` that end up in the links' files.

    Arguments:
        gateway: The default gateway. It goes to the managed link in whose subnet it is, unless that
            has its own.
        gatewaydev: The managed link that gets `gateway`.
        search: A list of domains to search. It goes to every managed link that has an address.
    """

    gateway: str | None = None
    gatewaydev: str | None = None
    search: Any = None


def _refusals(reasons: dict[str, str]) -> dict[str, str]:
    return {key: reason for reason, keys in reasons.items() for key in keys.split()}


REFUSED_FOR_LINKS = _refusals(
    {
        "call ethtool from cmd.run": "autoneg speed duplex advertise channels rx tx sg tso ufo gso"
        " gro lro ethtool",
        "list the addresses in ipaddrs": "ipaddr_start ipaddr_end clonenum_start",
        "it follows from the address and netmask": "broadcast network",
        "use a bond": "team_master team_config team_port_config",
        "say hwaddr": "addr macaddr",
        "say ipv6proto": "ipv6_autoconf ipv6autoconf ipv6accept_ra",
        "say delay": "fd",
        "say xmit_hash_policy": "hashing-algorithm",
        "say vlan_raw_device": "vlan-raw-device phys_dev parent",
        "say `type: vlan`": "vlan",
        "the four managers have no common way to say it": """
            userctl nm_controlled defroute peerroutes peerntp zone uuid enable_ipv4 pointopoint
            scope ttl ipv6ttl ipv6privext hostname leasehours leasetime vendor client bootfile
            server endpoint dstaddr local provider unit options arp_interval arp_ip_target primary
            use_carrier max_bonds ad_select bypassfirewall ageing bridgeprio gcint hello hw maxage
            maxwait pathcost portprio waitport reorder_hdr filename wireless-essid wireless-mode
            wpa-ssid wpa-psk wpa-conf""",
    }
)
REFUSED_FOR_SYSTEM = _refusals(
    {
        "NIS is not set up": "nisdomain",
        "no route to 169.254.0.0/16 is ever added": "nozeroconf",
        "give the whole name as hostname": "domainname",
        "say search": "searchdomain",
    }
)
_ONLY_FOR = {
    "bridge": "ports stp delay",
    "bond": "slaves mode miimon updelay downdelay lacp_rate xmit_hash_policy",
    "vlan": "vlan_id vlan_raw_device",
}
# In the order of the kernel's numbers for them.
_BOND_MODES = "balance-rr active-backup balance-xor broadcast 802.3ad balance-tlb balance-alb"
_HASH_POLICIES = ("layer2", "layer2+3", "layer3+4", "encap2+3", "encap3+4")
_RATES = ("slow", "fast")
_PHASES = ("pre-up", "up", "post-up", "pre-down", "down", "post-down")


def link(name: str, given: Interface) -> Link:
    """The link that the arguments describe, without what other states add to it."""
    values.link_name("name", name)
    kind = values.choice("type", given.type, ("eth", "slave", "bridge", "bond", "vlan"))
    for owner, keys in _ONLY_FOR.items():
        for key in keys.split():
            if kind != owner and getattr(given, key) is not None:
                raise UsageError(f"{key} is only for `type: {owner}`")
    enabled = values.flag("enabled", given.enabled, True)
    if values.flag("onboot", given.onboot, enabled) != enabled:
        raise UsageError("onboot must agree with enabled")
    ipv4 = _addresses("ipaddr", [given.ipaddr, given.ipaddrs], given.netmask, 4)
    listed = [given.ipv6addr, given.ipv6ipaddr, given.ipv6addrs, given.ipv6ipaddrs]
    ipv6 = _addresses("ipv6addr", listed, given.ipv6netmask, 6)
    ports = values.words(given.slaves if kind == "bond" else given.ports)
    made = Link(
        name,
        device=_device(name, given),
        enabled=enabled,
        may_be_absent=values.flag("hotplug", given.hotplug, False),
        dhcp4=_uses_dhcp(given, bool(ipv4)),
        ipv6=_ipv6_method(given, bool(ipv6)),
        addresses=(*ipv4, *ipv6),
        metric=values.number("metric", given.metric),
        dns=tuple(values.address("dns", server) for server in values.words(given.dns)),
        search=values.domains("search", given.search),
        peer_dns=values.flag("peerdns", given.peerdns, True),
        mtu=values.number("mtu", given.mtu, 1280 if ipv6 else 68, 65535),
        mac=_mac(given.hwaddr),
        master=_master(name, given),
        ports=tuple(values.link_name("a port", port) for port in ports if port != "none"),
        hooks=_hooks(given),
    )
    if made.master and (made.addresses or made.dns):
        raise UsageError(f"a port has no addresses or name servers: give them to {made.master}")
    return made._replace(gateways=_gateways(made, given))


def _addresses(
    key: str, given: list[Any], netmask: str | None, version: int
) -> list[IPv4Interface | IPv6Interface]:
    listed = [word for value in given for word in values.words(value)]
    if netmask is not None and not listed:
        raise UsageError(f"a netmask needs an {key}")
    found = [values.with_prefix(key, word, netmask, version) for word in listed]
    for own in found:
        subnet = own.network
        ends = (subnet.network_address, subnet.broadcast_address)
        is_an_end = version == 4 and subnet.num_addresses > 2 and own.ip in ends
        if is_an_end or own.ip.is_multicast or own.ip.is_unspecified or not subnet.prefixlen:
            raise UsageError(f"{key} {own} is not an address that a host can have")
    return list(dict.fromkeys(found))


def _uses_dhcp(given: Interface, has_addresses: bool) -> bool:
    if given.proto is None:
        return False
    proto = values.choice("proto", given.proto, ("static", "dhcp", "manual", "none"))
    if proto == "static" and not has_addresses:
        raise UsageError("`proto: static` needs an ipaddr; for a link with none, say manual")
    return proto == "dhcp"


def _ipv6_method(given: Interface, has_addresses: bool) -> str:
    if not values.flag("enable_ipv6", given.enable_ipv6, True):
        if has_addresses or given.ipv6proto:
            raise UsageError("enable_ipv6 is false, but other arguments set IPv6 up")
        return "off"
    if given.ipv6proto is None:
        return "static" if has_addresses else "auto"
    method = values.choice("ipv6proto", given.ipv6proto, ("auto", "dhcp", "static", "manual"))
    if method == "static" and not has_addresses:
        raise UsageError("`ipv6proto: static` needs an ipv6addr")
    return "static" if method == "manual" else method


def _gateways(made: Link, given: Interface) -> tuple[Address, ...]:
    found = []
    for key, version in (("gateway", 4), ("ipv6gateway", 6)):
        if getattr(given, key) is None:
            continue
        gateway = values.address(key, getattr(given, key), version)
        if not any(own.version == version for own in made.addresses):
            raise UsageError(f"{key} needs a static IPv{version} address")
        check_gateway(made, gateway)
        found.append(gateway)
    return tuple(found)


def check_gateway(link: Link, gateway: Address) -> None:
    if any(gateway == own.ip for own in link.addresses):
        raise UsageError(f"the gateway {gateway} is the address of {link.name} itself")
    if not link.may_reach(gateway):
        raise UsageError(f"the gateway {gateway} is in no subnet of {link.name}")


def _mac(given: str | None) -> str | None:
    if given is None:
        return None
    pattern = "[0-9a-fA-F][02468aceACE](:[0-9a-fA-F]{2}){5}"
    return values.matching("hwaddr", given, pattern, "a card's MAC address, in quotes").lower()


def _master(name: str, given: Interface) -> str | None:
    bridge = None if given.bridge == name else given.bridge  # on Red Hat, a bridge names itself
    if given.type == "slave" and not given.master:
        raise UsageError("`type: slave` needs a master")
    if bridge and given.master:
        raise UsageError("a link can have a bridge or a master, but not both")
    master = bridge or given.master
    return values.link_name("bridge" if bridge else "master", master) if master else None


def _device(name: str, given: Interface) -> Bond | Bridge | Vlan | None:
    if given.type == "bridge":
        stp = values.flag("stp", given.stp, False)
        return Bridge(stp, values.number("delay", given.delay, 2 if stp else 0, 30))
    if given.type == "bond":
        return _bond(given)
    if given.type == "vlan":
        return _vlan(name, given)
    return None


def _bond(given: Interface) -> Bond:
    modes = _BOND_MODES.split()
    numbered = {str(number): mode for number, mode in enumerate(modes)}
    mode = values.choice("mode", numbered.get(str(given.mode), given.mode), modes)
    rate, policy = given.lacp_rate, given.xmit_hash_policy
    if rate is not None:
        if mode != "802.3ad":
            raise UsageError("lacp_rate is only for `mode: 802.3ad`")
        rate = values.choice("lacp_rate", {"0": "slow", "1": "fast"}.get(rate, rate), _RATES)
    miimon = values.number("miimon", given.miimon)
    return Bond(
        mode,
        100 if miimon is None else miimon,
        values.number("updelay", given.updelay),
        values.number("downdelay", given.downdelay),
        rate,
        policy and values.choice("xmit_hash_policy", policy, _HASH_POLICIES),
    )


def _vlan(name: str, given: Interface) -> Vlan:
    parent, dot, tag = name.rpartition(".")
    if dot:
        # ifupdown makes such a link by its name, whatever its stanza says.
        if given.vlan_raw_device not in (None, parent) or str(given.vlan_id or tag) != tag:
            raise UsageError(f"vlan_id and vlan_raw_device must agree with the name {name}")
    elif given.vlan_raw_device is None or given.vlan_id is None:
        raise UsageError("a VLAN needs a name such as eth0.10, or vlan_raw_device and vlan_id")
    number = values.number("vlan_id", tag if dot else given.vlan_id, 1, 4094)
    assert number is not None
    return Vlan(values.link_name("vlan_raw_device", given.vlan_raw_device or parent), number)


def _hooks(given: Interface) -> tuple[tuple[str, str], ...]:
    found = []
    for phase in _PHASES:
        key = f"{phase.replace('-', '_')}_cmds"
        listed = getattr(given, key) or []
        for command in listed if isinstance(listed, list) else [listed]:
            found.append((phase, values.matching(key, command, r"[^\r\n]*[^\r\n\\]", "one line")))
    return tuple(found)


def routes(given: Any) -> tuple[Route, ...]:
    if not isinstance(given, list) or not all(isinstance(entry, dict) for entry in given):
        raise UsageError("routes must be a list of mappings, each with an ipaddr")
    return tuple(dict.fromkeys(_route(entry) for entry in given))


def _route(entry: dict[str, Any]) -> Route:
    for key in entry:
        values.choice("a route's key", key, ("name", "ipaddr", "netmask", "gateway", "metric"))
    via = values.address("gateway", entry["gateway"]) if entry.get("gateway") else None
    to, netmask = entry.get("ipaddr"), entry.get("netmask")
    if to == "default":
        to = EVERYWHERE[via.version if via else 4]
    if netmask is None:
        netmask = 128 if ":" in str(to) else 32
    target = values.with_prefix("a route's ipaddr", to, netmask, via.version if via else None)
    if target.ip != target.network.network_address:
        raise UsageError(f"{target} is not a network; did you mean {target.network}?")
    return Route(target.network, via, values.number("metric", entry.get("metric")))
