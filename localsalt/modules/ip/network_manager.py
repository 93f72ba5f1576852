"""The profiles of NetworkManager."""

from __future__ import annotations

import uuid

from localsalt.modules.ip.model import Bond, Bridge, Link, Links, Pairs, Section, Vlan, ini


def paths(name: str) -> list[str]:
    return [
        f"/etc/NetworkManager/system-connections/localsalt-{name}.nmconnection",
        f"/etc/NetworkManager/conf.d/90-localsalt-{name}.conf",
    ]


def render(link: Link, links: Links) -> dict[str, str]:
    profile, config = paths(link.name)
    connection: Pairs = [
        ("id", f"localsalt-{link.name}"),
        ("uuid", uuid.uuid5(uuid.NAMESPACE_OID, f"localsalt-{link.name}")),
        ("type", link.kind),
        ("interface-name", link.name),
        ("autoconnect", link.enabled),
        ("autoconnect-priority", 999),
        ("autoconnect-retries", 0),  # for ever: after a power cut, the DHCP server may be late
        ("autoconnect-slaves", 1 if link.ports else None),
        ("master", link.master),
        ("slave-type", links[link.master].kind if link.master else None),
    ]
    sections: list[Section] = [
        ("connection", connection),
        ("ethernet", [("mtu", link.mtu), ("cloned-mac-address", link.mac)]),
        (link.kind, _device(link.device)),
    ]
    if not link.master:
        sections += [("ipv4", _family(link, 4)), ("ipv6", _family(link, 6))]
    texts = {profile: ini(*sections)}
    if not link.enabled:  # or else another profile would bring it up at the next boot
        unmanaged: Pairs = [("match-device", f"interface-name:={link.name}"), ("managed", False)]
        texts[config] = ini((f"device-localsalt-{link.name}", unmanaged))
    return texts


def _device(device: Bond | Bridge | Vlan | None) -> Pairs:
    if isinstance(device, Vlan):
        return [("id", device.id), ("parent", device.parent)]
    if isinstance(device, Bridge):
        return [("stp", device.stp), ("forward-delay", device.delay)]
    return list(device.options.items()) if device else []


def _family(link: Link, version: int) -> Pairs:
    addresses = [own for own in link.addresses if own.version == version]
    method = _method(link, version, bool(addresses))
    pairs: Pairs = [("method", method)]
    if method in ("disabled", "link-local", "ignore"):
        return pairs
    pairs += [(f"address{number}", own) for number, own in enumerate(addresses, 1)]
    pairs += [("gateway", via) for via in link.gateways if via.version == version]
    routes = [route for route in link.routes if route.to.version == version]
    for number, route in enumerate(routes, 1):
        via = route.via or ("0.0.0.0" if version == 4 else "::")
        metric = "" if route.metric is None else f",{route.metric}"
        pairs.append((f"route{number}", f"{route.to},{via}{metric}"))
    servers = [str(server) for server in link.dns if server.version == version]
    return [
        *pairs,
        ("route-metric", link.metric),
        ("dns", ";".join(servers) or None),
        ("dns-search", ";".join(link.search) or None),
        ("ignore-auto-dns", None if link.peer_dns else True),
    ]


def _method(link: Link, version: int, has_addresses: bool) -> str:
    if version == 4:
        return "auto" if link.dhcp4 else "manual" if has_addresses else "disabled"
    if link.ipv6 == "static":
        return "manual" if has_addresses else "link-local"
    if link.ipv6 == "auto" and not link.is_addressed:
        return "ignore"  # the kernel listens to routers; `auto` would fail where there is none
    return "disabled" if link.ipv6 == "off" else "auto"


def make_way(link: Link, edited: dict[str, str]) -> None:
    """No other profile needs an edit: a link has one at a time, and ours has the top priority."""
