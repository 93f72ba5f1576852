"""Has the network managers take up their restored files, and run the links that they ran before."""

from __future__ import annotations

import contextlib
import re
import socket
import time
from collections.abc import Collection, Iterator

from localsalt.gitops.rollback.network.comparison import Comparison
from localsalt.gitops.rollback.network.snapshot import Snapshot
from localsalt.host import commands, files, network_managers
from localsalt.host.network_managers import Manager

_SWITCHES = {"Networking": ["networking"], "Wireless": ["radio", "wifi"], "WWAN": ["radio", "wwan"]}
_NETWORKD_PATIENCE = 20  # seconds
_ALL_ROUTERS, _SOLICITATION = "ff02::2", bytes([133, 0, 0, 0, 0, 0, 0, 0])


def in_order(saved: Snapshot, names: Collection[str]) -> list[str]:
    """Those of the links that were up, each after the links that it is built on."""
    links = [link for link in saved.links if link.name in names and link.is_up]
    rank = {"": 0, "veth": 0, "bond": 1, "bridge": 3}
    return [link.name for link in sorted(links, key=lambda link: rank.get(link.kind, 2))]


def reapply(managers: list[Manager], saved: Snapshot, link: str) -> bool:
    """Have a link set up afresh by the manager that ran it. Returns whether there is one."""
    if Manager.NETWORK_MANAGER in managers and link in saved.profiles:
        commands.run(["nmcli", "device", "set", link, "managed", "yes"], timeout=60)
        _nmcli("connection", "up", "uuid", saved.profiles[link])
    elif link in saved.by_ifupdown and Manager.IFUPDOWN in managers:
        network_managers.reapply([Manager.IFUPDOWN], [link])
    elif Manager.NETWORKD in managers and network_managers.networkd_file(link):
        network_managers.reapply([Manager.NETWORKD], [link])
    else:
        return False
    return True


def switched_off(comparison: Comparison) -> list[list[str]]:
    """The switches of NetworkManager that have been turned off, in the words of nmcli."""
    names = set(comparison.now.switched_off) - set(comparison.saved.switched_off)
    return [words for name, words in _SWITCHES.items() if name in names]


def reload(managers: list[Manager], comparison: Comparison, paths: Collection[str]) -> None:
    """Have the managers read their files, of which `paths` were put back."""
    if Manager.NETWORK_MANAGER in managers:
        for switch in switched_off(comparison):
            _nmcli(*switch, "on")
        if any(re.match("/etc/NetworkManager/(conf.d|NetworkManager.conf)", it) for it in paths):
            _nmcli("general", "reload", "conf")
    network_managers.reload(managers)
    for prefix, unit in (("/etc/systemd/resolved", "systemd-resolved"), ("/etc/dhcpcd", "dhcpcd")):
        if commands.which("systemctl") and any(path.startswith(prefix) for path in paths):
            commands.run(["systemctl", "try-restart", unit], timeout=network_managers.PATIENCE)


def hung_up(comparison: Comparison, paths: Collection[str]) -> Iterator[str]:
    """The profiles of modems, VPNs and Wi-Fi whose files were put back, or that were set down.

    A wrong access point or key does not show in the kernel's addresses.
    """
    saved = comparison.saved
    restored = "".join(saved.files[path].text for path in paths if path in saved.files)
    active = _nmcli("-g", "UUID", "connection", "show", "--active")
    for link, uuid in saved.profiles.items():
        is_dialled = link in comparison.dialled
        is_rewritten = uuid in restored and (is_dialled or saved.device_types.get(link) == "wlan")
        if is_rewritten or (is_dialled and uuid not in active):
            yield uuid


def dial(uuid: str) -> None:
    _nmcli("connection", "up", "uuid", uuid)


def wait_for_networkd(links: Collection[str]) -> None:
    """It works in the background, and would drop what we add before it has begun."""
    deadline = time.monotonic() + _NETWORKD_PATIENCE
    while any(map(_is_being_configured, links)) and time.monotonic() < deadline:
        time.sleep(0.1)


def _is_being_configured(link: str) -> bool:
    with contextlib.suppress(OSError):
        status = files.read_text(f"/run/systemd/netif/links/{socket.if_nametoindex(link)}")
        return bool(re.search("^ADMIN_STATE=(initialized|configuring)", status or "", re.M))
    return False


def ask_for_routers(link: str) -> None:
    """Have the link's IPv6 routers advertise now. Whichever client listens then sets it up."""
    with (
        contextlib.suppress(OSError),  # a link that has just come up asks by itself
        socket.socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_ICMPV6) as asking,
    ):
        asking.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, 255)
        asking.sendto(_SOLICITATION, (_ALL_ROUTERS, 0, 0, socket.if_nametoindex(link)))


def _nmcli(*words: str) -> str:
    return commands.check(["nmcli", *words], timeout=network_managers.PATIENCE)
