"""Salt's `ip` functions. Those that build only write files; `up` and `apply_...` act on them."""

from __future__ import annotations

import socket
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import HostError, UsageError
from localsalt.core.registry import function
from localsalt.host import commands, files, network_managers
from localsalt.host.network_managers import Manager
from localsalt.modules.ip import applying, arguments, choosing, declared, kernel, settings, values
from localsalt.modules.ip.arguments import REFUSED_FOR_LINKS, REFUSED_FOR_SYSTEM, Interface, System
from localsalt.modules.ip.change import Change
from localsalt.modules.network import names


@function
def get_interface(ctx: Context, iface: str) -> list[str]:
    """The lines of the files that localsalt has written for an interface."""
    manager = declared.read().managers.get(iface)
    paths = choosing.FORMATS[Manager(manager)].paths(iface) if manager else []
    return "".join(files.read_text(path) or "" for path in paths).splitlines(keepends=True)


@function(refuses=REFUSED_FOR_LINKS)
def build_interface(
    ctx: Context, iface: str, iface_type: str, given: Interface, *, test: bool = False
) -> list[str]:
    """Write an interface's files, and return their lines. With `test`, nothing is written.

    It takes the arguments of `network.managed`.
    """
    change = settings.for_interface(ctx, iface, given._replace(type=iface_type))
    _write(change, test)
    if iface not in change.new:  # a port, whose master is yet to come
        return []
    return "".join(change.rendered(iface).values()).splitlines(keepends=True)


def _write(change: Change, test: bool) -> None:
    if change.is_needed and not test:
        applying.write(change)


@function
def get_routes(ctx: Context, iface: str) -> list[str]:
    """The routes that `network.routes` has given an interface, one a line."""
    return [f"{route}\n" for route in arguments.routes(declared.read().routes.get(iface, []))]


@function
def build_routes(ctx: Context, iface: str, routes: Any, test: bool = False) -> list[str]:
    """Put routes in an interface's files, as `network.routes` does, and return them."""
    change = settings.for_routes(ctx, iface, routes)
    _write(change, test)
    return [f"{route}\n" for route in change.new[iface].routes]


@function
def get_network_settings(ctx: Context) -> list[str]:
    """The host's name, and what else `network.system` has set, as `KEY=value` lines."""
    return _lines(stored_hostname(), declared.read().system)


def stored_hostname() -> str:
    return (files.read_text("/etc/hostname") or "").strip()


def checked_hostname(hostname: str) -> str:
    return values.matching("hostname", hostname, r"\w([\w.-]{0,62}\w)?", "a host name")


def _lines(hostname: str, system: dict[str, Any]) -> list[str]:
    pairs = {"networking": "yes", "hostname": hostname, **system}.items()
    return [f"{key.upper()}={' '.join(values.words(value))}\n" for key, value in pairs]


@function(refuses=REFUSED_FOR_SYSTEM)
def build_network_settings(
    ctx: Context,
    *,
    given: System,
    hostname: str | None = None,
    retain_settings: bool = False,
    test: bool = False,
) -> list[str]:
    """Write what `network.system` would, and return it as `ip.get_network_settings` does."""
    name = checked_hostname(hostname) if hostname else stored_hostname()
    change = settings.for_system(ctx, given, retain_settings)
    _write(change, test)
    if name != stored_hostname() and not test:
        files.write("/etc/hostname", f"{name}\n")
    return _lines(name, change.declared.system)


@function(needs_live=True)
def apply_network_settings(
    ctx: Context,
    hostname: str | None = None,
    apply_hostname: bool = False,
    require_reboot: bool = False,
) -> bool:
    """Set every managed interface up afresh by its files, unless `require_reboot` is given.

    With `apply_hostname`, the running host is renamed to `hostname`.
    """
    if apply_hostname:
        if not hostname:
            raise UsageError("apply_hostname needs a hostname")
        if hostname != socket.gethostname():
            names.mod_hostname(ctx, hostname)
    if not require_reboot:
        change = Change(ctx, declared.read())
        change.touched.update(change.new)
        applying.apply(ctx, change, with_routes=True)
    return True


@function(needs_live=True)
def up(ctx: Context, iface: str, iface_type: str | None = None) -> bool:
    """Have an interface's manager set it up afresh. `iface_type` makes no difference."""
    acting = _acting(ctx, iface)
    network_managers.reload(acting)
    applying.raise_link(acting, iface)
    if not kernel.exists(iface):
        raise HostError(f"there is no link {iface}")
    commands.check(["ip", "link", "set", "dev", iface, "up"])  # it may be in no manager's files
    return True


@function(needs_live=True)
def down(ctx: Context, iface: str, iface_type: str | None = None) -> bool:
    """Take an interface down, until the next boot or the next run of its state."""
    if not kernel.exists(values.link_name("iface", iface)):
        raise HostError(f"there is no link {iface}")
    network_managers.take_down(_acting(ctx, iface), iface)
    return True


def _acting(ctx: Context, iface: str) -> list[Manager]:
    name = values.link_name("iface", iface)
    return applying.acting_for(ctx, choosing.manager_for(ctx, [name], declared.read().managers))
