"""Compares a link in the running kernel with the model."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable
from ipaddress import ip_interface
from typing import Any

from localsalt.core.errors import HostError
from localsalt.host import commands, files
from localsalt.modules.ip.model import Bond, Link, Route, Vlan

_FOR_CARRIER = 10  # seconds; then the cable is taken to be out
_FOR_ADDRESSES = 60


def exists(name: str) -> bool:
    return os.path.exists(f"/sys/class/net/{name}")


def is_wireless(name: str) -> bool:
    return os.path.exists(f"/sys/class/net/{name}/phy80211")


def set_ipv6_defaults(name: str) -> None:
    """Give a link the IPv6 switches that a new one would have."""
    for switch in ("disable_ipv6", "accept_ra"):
        default = files.read_text(f"/proc/sys/net/ipv6/conf/default/{switch}")
        if default and exists(name):
            with open(f"/proc/sys/net/ipv6/conf/{name}/{switch}", "w") as stream:
                stream.write(default)


def _ip(*words: str) -> list[dict[str, Any]]:
    return list(json.loads(commands.run(["ip", "-json", *words]).stdout or "[]"))


def fault(link: Link, with_routes: bool, with_lease: bool = False) -> str | None:
    """How the link falls short, if in a way that setting it up again could mend.

    Further addresses and routes are no fault: other programs, such as keepalived, add their own.
    """
    found = next(iter(_ip("-details", "address", "show", "dev", link.name)), None)
    if not link.enabled:
        return "is up" if found and "UP" in found["flags"] else None
    if not found:
        return None if link.may_be_absent else "is not there"
    made = found.get("linkinfo", {}).get("info_data", {})
    if isinstance(link.device, Vlan) and made.get("id") != link.device.id:
        return f"has the VLAN id {made.get('id')}"
    if isinstance(link.device, Bond) and made.get("mode") != link.device.mode:
        return f"has the mode {made.get('mode')}"
    if "UP" not in found["flags"]:
        return "is down"
    if "LOWER_UP" not in found["flags"]:
        return None  # the daemons wait for a cable
    if link.master and found.get("master") != link.master:
        return f"is not a port of {link.master}"
    if link.mtu and found["mtu"] != link.mtu:
        return f"has an MTU of {found['mtu']}"
    addresses = [ip_interface(f"{it['local']}/{it['prefixlen']}") for it in found["addr_info"]]
    for own in link.addresses:
        if own not in addresses:
            return f"lacks the address {own}"
    if link.dhcp4 and not any(
        it["family"] == "inet" and "dynamic" in it for it in found["addr_info"]
    ):
        return "has no DHCP lease" if with_lease else None
    for route in (*link.default_routes, *(link.routes if with_routes else ())):
        if not _has_route(link.name, route):
            return f"lacks the route to {route}"
    return None


def _has_route(name: str, route: Route) -> bool:
    found = _ip(f"-{route.to.version}", "route", "show", "exact", str(route.to), "dev", name)
    return any(it.get("gateway") == (str(route.via) if route.via else None) for it in found)


def wait_for(link: Link, with_routes: bool) -> None:
    """Wait until a link that was just set up is as it should be. Raises if it never is."""
    if link.enabled and exists(link.name) and link.is_addressed:
        _soon(lambda: _has_carrier(link.name), _FOR_CARRIER)
    deadline = time.monotonic() + _FOR_ADDRESSES
    was_right = False
    while True:
        found = fault(link, with_routes, with_lease=True)
        if was_right and not found:  # twice, as the first look may be at what is about to go
            return
        if found and time.monotonic() > deadline:
            raise HostError(f"{link.name} {found} after {_FOR_ADDRESSES} s")
        was_right = not found
        time.sleep(0.2)


def wait_until_made(name: str) -> None:
    _soon(lambda: exists(name), _FOR_CARRIER)


def _has_carrier(name: str) -> bool:
    return any("LOWER_UP" in found["flags"] for found in _ip("link", "show", "dev", name))


def _soon(condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.2)
