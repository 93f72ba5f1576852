"""The host's network at one moment. Taking it runs no program."""

from __future__ import annotations

import os
import re
import time
from typing import Any, NamedTuple

from localsalt.gitops.rollback.network import config_files
from localsalt.gitops.rollback.network.config_files import File
from localsalt.gitops.rollback.network.kernel import Address, Link, Route, Rule, read_network
from localsalt.host import files
from localsalt.host.reboots import boot_id
from localsalt.host.records import known

_SWITCHES = "/var/lib/NetworkManager/NetworkManager.state"


class Snapshot(NamedTuple):
    """What the kernel has, the managers' files, and what the managers say that they run."""

    links: list[Link]
    addresses: list[Address]
    routes: list[Route]
    rules: list[Rule]
    files: dict[str, File]
    resolver: dict[str, File]
    boot: str
    uptime: float
    device_types: dict[str, str]  # by link, such as `wwan` or `wlan`
    with_dhcp: list[str]  # the links for which a DHCP client runs
    by_ifupdown: list[str]  # the links that it has brought up
    profiles: dict[str, str]  # by link, the UUID of NetworkManager's active profile
    switched_off: list[str]  # in NetworkManager: `Networking`, `Wireless` or `WWAN`


def take() -> Snapshot:
    network, found = read_network(), config_files.read_files()
    notes = "".join(file.text for file in found.values() if file.is_a_note)
    device_types, with_dhcp, profiles = {}, [], {}
    for link in network.links:
        if kind := _values(f"/sys/class/net/{link.name}/uevent", "^DEVTYPE=(.+)"):
            device_types[link.name] = kind[0]
        if _has_dhcp_client(link):
            with_dhcp.append(link.name)
        uuid = _values(f"/run/NetworkManager/devices/{link.number}", "^connection-uuid=(.+)")
        if uuid and uuid[0] not in notes:
            profiles[link.name] = uuid[0]
    return Snapshot(
        *network,
        files=found,
        resolver=config_files.read_resolver(),
        boot=boot_id(),
        uptime=time.clock_gettime(time.CLOCK_BOOTTIME),
        device_types=device_types,
        with_dhcp=with_dhcp,
        by_ifupdown=_values("/run/network/ifstate", "^(.+)="),
        profiles=profiles,
        switched_off=_values(_SWITCHES, r"^(\w+)Enabled=false"),
    )


def _has_dhcp_client(link: Link) -> bool:
    for client in ("dhclient", "udhcpc"):
        pids = _values(f"/run/{client}.{link.name}.pid", r"^(\d+)")
        if pids and os.path.exists(f"/proc/{pids[0]}"):
            return True
    if os.path.exists(f"/run/systemd/netif/leases/{link.number}"):
        return True
    return bool(_values(f"/run/NetworkManager/devices/{link.number}", r"^(?:dhcp4\.)?ip_address="))


def _values(path: str, pattern: str) -> list[str]:
    return re.findall(pattern, files.read_text(path) or "", re.MULTILINE)


_LISTS: dict[str, Any] = {"links": Link, "addresses": Address, "routes": Route, "rules": Rule}
_FILES = ("files", "resolver")


def capture() -> dict[str, Any]:
    """A snapshot of now, as the undo journal keeps it."""
    data = take()._asdict()
    for key in _LISTS:
        data[key] = [item._asdict() for item in data[key]]
    for key in _FILES:
        data[key] = {path: file._asdict() for path, file in data[key].items()}
    return data


def from_data(data: dict[str, Any]) -> Snapshot:
    """The reverse of `capture`."""
    lists = {key: [known(kind, item) for item in data[key]] for key, kind in _LISTS.items()}
    found = {key: {path: known(File, it) for path, it in data[key].items()} for key in _FILES}
    return known(Snapshot, data | lists | found)
