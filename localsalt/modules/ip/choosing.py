"""Chooses the manager in whose files a link goes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Protocol

from localsalt.core.context import Context
from localsalt.core.errors import HostError
from localsalt.host import network_managers
from localsalt.host.network_managers import Manager
from localsalt.modules.ip import ifupdown, netplan, network_manager, networkd
from localsalt.modules.ip.model import Link, Links


class Format(Protocol):
    """The module that knows one manager's files."""

    def paths(self, name: str) -> list[str]:
        """The files of ours that a link may have. It always has the first."""

    def render(self, link: Link, links: Links) -> dict[str, str]:
        """The text of those that it needs. `links` are all of this manager's."""

    def make_way(self, link: Link, edited: dict[str, str]) -> None:
        """Add to `edited` the new text of others' files that would win over ours, or add to it."""


FORMATS: dict[Manager, Format] = {
    Manager.IFUPDOWN: ifupdown,
    Manager.NETPLAN: netplan,
    Manager.NETWORKD: networkd,
    Manager.NETWORK_MANAGER: network_manager,
}


def running(ctx: Context) -> list[Manager]:
    return ctx.fact("network managers", lambda: network_managers.running(ctx.live))


def manager_for(ctx: Context, names: Iterable[str], earlier: Mapping[str, str]) -> Manager:
    """The one manager of links that belong together, given those that were chosen `earlier`."""
    names, present = list(names), running(ctx)
    for name in names:
        # A daemon that is only stopped for now must not lose its links to another.
        kept = Manager(earlier[name]) if name in earlier else None
        if kept and (kept in present or kept in network_managers.running(live=False)):
            return kept
    if Manager.IFUPDOWN in present and any(map(network_managers.ifupdown_knows, names)):
        return Manager.IFUPDOWN
    if Manager.NETWORKD in present and ctx.live and any(map(_has_own_networkd_file, names)):
        return Manager.NETWORKD
    for manager in (Manager.NETPLAN, Manager.NETWORK_MANAGER, Manager.NETWORKD, Manager.IFUPDOWN):
        if manager in present:
            return manager
    raise HostError("none of ifupdown, systemd-networkd, NetworkManager and netplan runs this host")


def _has_own_networkd_file(name: str) -> bool:
    path = network_managers.networkd_file(name)
    return path is not None and "10-netplan-" not in path
