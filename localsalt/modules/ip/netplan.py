"""The file of netplan. All links share one, as a file cannot name a link that a later one makes."""

from __future__ import annotations

import os
from fnmatch import fnmatchcase
from typing import Any

import yaml

from localsalt.core.errors import HostError
from localsalt.host import files, network_managers
from localsalt.modules.ip.model import HEADER, Bond, Bridge, Link, Links, Route, Vlan

_OURS = "/etc/netplan/90-localsalt.yaml"
_IDENTITY = ("match", "set-name", "renderer")  # a link may owe its very name to these


def paths(name: str) -> list[str]:
    return [_OURS]


def render(link: Link, links: Links) -> dict[str, str]:
    network: dict[str, Any] = {"version": 2}
    for each in links.values():
        network.setdefault(f"{each.kind}s", {})[each.name] = _definition(each)
    return {_OURS: f"{HEADER}\n{yaml.safe_dump({'network': network}, sort_keys=False)}"}


def _definition(link: Link) -> dict[str, Any]:
    has_ipv6 = link.ipv6 != "off" and not link.master
    overrides = _given({"route-metric": link.metric, "use-dns": None if link.peer_dns else False})
    servers = {"addresses": [str(it) for it in link.dns], "search": list(link.search)}
    definition = {
        "dhcp4": link.dhcp4,
        "dhcp6": link.ipv6 == "dhcp",
        "dhcp-identifier": "mac" if link.dhcp4 else None,
        "dhcp4-overrides": overrides if link.dhcp4 else None,
        "dhcp6-overrides": dict(overrides) if link.ipv6 == "dhcp" else None,
        "accept-ra": None if has_ipv6 and link.ipv6 != "static" else False,
        "addresses": [str(own) for own in link.addresses],
        "routes": [_route(link, route) for route in (*link.default_routes, *link.routes)],
        "nameservers": _given(servers),
        "mtu": link.mtu,
        "macaddress": link.mac,
        "activation-mode": None if link.enabled else "off",
        "optional": None if link.is_addressed and not link.may_be_absent else True,
        "interfaces": list(link.ports),
        **_device(link.device),
    }
    return _given(definition) | ({} if has_ipv6 else {"link-local": []})


def _given(mapping: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if value not in (None, [], {})}


def _route(link: Link, route: Route) -> dict[str, Any]:
    if not route.via:
        return _given({"to": str(route.to), "scope": "link", "metric": route.metric})
    on_link = None if link.dhcp4 or link.has_neighbour(route.via) else True
    via = str(route.via)
    return _given({"to": str(route.to), "via": via, "metric": route.metric, "on-link": on_link})


def _device(device: Bond | Bridge | Vlan | None) -> dict[str, Any]:
    if isinstance(device, Vlan):
        return {"id": device.id, "link": device.parent}
    if isinstance(device, Bridge):
        return {"parameters": _given({"stp": device.stp, "forward-delay": device.delay})}
    if isinstance(device, Bond):
        parameters = {
            "mode": device.mode,
            "mii-monitor-interval": device.miimon,
            "up-delay": device.updelay,
            "down-delay": device.downdelay,
            "lacp-rate": device.lacp_rate,
            "transmit-hash-policy": device.xmit_hash_policy,
        }
        return {"parameters": _given(parameters)}
    return {}


def make_way(link: Link, edited: dict[str, str]) -> None:
    """Take the link's settings out of other files: netplan would add them to ours.

    YAML's comments are lost by that, so each such file is first copied to NAME.before-localsalt.
    """
    by_name = {os.path.basename(path): path for path in network_managers.netplan_files()}
    for path in by_name.values():
        if path == _OURS:
            continue
        target = path.replace("/lib/", "/etc/", 1)  # a package's file is hidden by its namesake
        text = edited.get(target) or files.read_text(path) or ""
        document = _load(path, text)
        if _take_out(link, document.get("network") or {}):
            copy = f"{target}.before-localsalt"
            if not os.path.exists(copy):
                edited.setdefault(copy, text)
            edited[target] = yaml.safe_dump(document, sort_keys=False)


def _load(path: str, text: str) -> dict[str, Any]:
    try:
        # Like netplan, take every value as text: YAML 1.1 reads some MAC addresses as numbers.
        document = yaml.load(text, yaml.BaseLoader) or {}
    except yaml.YAMLError:
        document = None  # the parser's message would quote a line, which may be a password
    if not isinstance(document, dict) or not isinstance(document.get("network") or {}, dict):
        raise HostError(f"{path} is not a netplan file that can be read; try `netplan get`")
    return document


def _take_out(link: Link, network: dict[str, Any]) -> bool:
    """Edit one file's `network`. Returns whether it needed that."""
    has_changed = False
    if link.device and link.name in (network.get(f"{link.kind}s") or {}):
        del network[f"{link.kind}s"][link.name]
        has_changed = True
    cards = network.get("ethernets") or {}
    for label, card in list(cards.items()):
        if link.device or not isinstance(card, dict):
            continue
        if _is_about(link.name, label, card):
            identity = {key: card[key] for key in _IDENTITY if key in card}
            if (label, card) != (link.name, identity):
                del cards[label]
                cards[link.name] = identity
                has_changed = True
        elif label < link.name and fnmatchcase(link.name, card.get("match", {}).get("name", "")):
            cards[f"zz-{label}"] = cards.pop(label)  # of two that match, the first by name wins
            has_changed = True
    return has_changed


def _is_about(name: str, label: str, card: dict[str, Any]) -> bool:
    match = card.get("match", {})
    if name in (label, card.get("set-name"), match.get("name")):
        return True
    address = files.read_text(f"/sys/class/net/{name}/address") or "none"
    return bool(match.get("macaddress", "").lower() == address.strip())
