"""Network interfaces, their routes, and the host's name.

A link's settings go to one file, whose place depends on the manager. With ifupdown it is
`/etc/network/interfaces.d/localsalt-NAME`, and what was there for the link is commented out. With
systemd-networkd it is `/etc/systemd/network/00-localsalt-NAME.network`, and the state fails if
another file for the link sorts before that. With NetworkManager it is the profile `localsalt-NAME`,
which has the top priority.

With netplan it is `/etc/netplan/90-localsalt.yaml`. The link's settings are taken out of netplan's
other files, each of which is kept as `FILE.before-localsalt`. If an edited file was cloud-init's,
cloud-init is told to leave the network alone. The arguments of the states are kept in
`/etc/salt/network.json`, from which all these files are made.

Where `/etc/resolv.conf` is a plain file and NetworkManager does not run the link, `dns` and
`search` are written there. dhclient is kept from overwriting them, but dhcpcd is not.

Arguments:
    name: The interface, such as `eth0`.
    require_reboot: Only write the files, and leave the links as they are until the next boot.
"""

from __future__ import annotations

import os
import socket
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.outcome import Changes, Converged, Deferred, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import Content, InImage, Makes, Managed, Text, Undo
from localsalt.host import files
from localsalt.modules.ip import (
    applying,
    arguments,
    choosing,
    declared,
    functions,
    kernel,
    settings,
    values,
)
from localsalt.modules.ip.arguments import REFUSED_FOR_LINKS, REFUSED_FOR_SYSTEM, Interface, System
from localsalt.modules.ip.change import Change
from localsalt.modules.ip.model import Link
from localsalt.modules.network import names
from localsalt.states._postponing import postponed


def _link_files(ctx: Context, name: str) -> list[Managed]:
    """The files that it has written for the link."""
    paths = [path for format_ in choosing.FORMATS.values() for path in format_.paths(str(name))]
    return [Content(path) for path in paths if os.path.isdir(os.path.dirname(path))]


def _hostname_file(ctx: Context, hostname: str | None) -> list[Managed]:
    """/etc/hostname, if it sets the name."""
    return [Content("/etc/hostname")] if hostname else []


def _check_link(ctx: Context, name: str, given: Interface) -> list[Text]:
    """Raise for a bad argument, in `check` as in a run. The text depends on the host's manager."""
    if name != "lo":
        arguments.link(name, given)
    elif given._replace(onboot=None, enable_ipv6=None) != Interface(proto="loopback"):
        raise UsageError("lo takes only `proto: loopback`")
    return []


def _check_routes(ctx: Context, name: str, routes: Any) -> list[Text]:
    values.link_name("name", name)
    arguments.routes(routes)
    return []


def _check_system(ctx: Context, given: System, enabled: Any, hostname: str | None) -> list[Text]:
    if not values.flag("enabled", enabled, True):
        raise UsageError("`enabled: false` would cut the host off; disable single links instead")
    if hostname:
        functions.checked_hostname(hostname)
    if given.gateway is not None:
        values.address("gateway", given.gateway)
    values.domains("search", given.search)
    return []


# Pruning must never take a link's files: the host would be cut off at its next boot.
_TRAITS: dict[str, Any] = {"undo": Undo.FILES, "in_image": InImage.AT_BOOT, "makes": Makes.NOTHING}


@state(manages=_link_files, content=_check_link, refuses=REFUSED_FOR_LINKS, **_TRAITS)
def managed(ctx: Context, name: str, *, given: Interface, noifupdown: Any = False) -> Outcome:
    """Have an interface set up, now and at boot, by whichever manager runs the host.

    The state of a VLAN's parent must run first. A new number for a VLAN restarts systemd-networkd.

    Arguments:
        noifupdown: Only write the files, and leave the link as it is.
    """
    _check_link(ctx, name, given)
    if name == "lo":
        return Converged("Every manager sets lo up by itself")
    own = arguments.link(name, given)
    now = not values.flag("noifupdown", noifupdown, False)

    def plan() -> Outcome:
        change = settings.for_interface(ctx, name, given)
        return _outcome(ctx, change, "interface", f"interface {name}", now)

    if not _can_look(ctx, own):
        return postponed(
            plan, f"set up interface {name}", {"interface": "Added network interface."}
        )
    return plan()


def _can_look(ctx: Context, own: Link) -> bool:
    """False while an earlier state has yet to bring a manager or the parent, or to free a port."""
    links = declared.read().links()
    if own.parent and own.parent not in links:
        return False
    is_held = own.name in links and links[own.name].master and not own.master
    if is_held and own.is_addressed:
        return False
    return own.name in links or bool(choosing.running(ctx))


@state(manages=_link_files, content=_check_routes, **_TRAITS)
def routes(ctx: Context, name: str, routes: Any, require_reboot: Any = False) -> Outcome:
    """Give an interface these static routes, in place of those that it was given before.

    The interface's `network.managed` must run first.

    Arguments:
        routes: A list of mappings. Each has an `ipaddr`, which may be `default`, and may have a
            `netmask`, `gateway`, `metric` and `name`.
    """
    _check_routes(ctx, name, routes)
    wanted = arguments.routes(routes)
    now = not values.flag("require_reboot", require_reboot, False)

    def plan() -> Outcome:
        change = settings.for_routes(ctx, name, routes)
        return _outcome(ctx, change, "network_routes", f"the routes of {name}", now)

    link = declared.read().links().get(name)
    if not link and not wanted:
        return Converged(f"{name} has been given no routes")
    if not link or not all(link.may_reach(route.via) for route in wanted if route.via):
        # In a dry run, the link's own state has yet to give it its new subnet.
        predicted = {"network_routes": "\n".join(map(str, wanted))}
        return postponed(plan, f"set up the routes of {name}", predicted)
    return plan()


def _outcome(ctx: Context, change: Change, key: str, what: str, now: bool) -> Outcome:
    now = now and ctx.live
    with_routes = key == "network_routes"
    changes: Changes = {}
    for name in change.own if now else ():
        if name not in change.touched and (fault := kernel.fault(change.new[name], with_routes)):
            change.touched.add(name)
            changes["status"] = f"{name} {fault}"
    if change.is_needed:
        changes[key] = change.diff() or f"Noted in {declared.PATH}"
    if change.others:
        changes["edited"] = sorted(change.others)
    if not changes:
        if not ctx.live:
            return Deferred(f"The files for {what} are written, and take effect at boot")
        return Converged(f"Nothing to change in {what}")
    if not now:
        return Pending(changes, lambda: applying.write(change), f"write the files for {what}")
    return Pending(changes, lambda: applying.apply(ctx, change, with_routes), f"set up {what}")


@state(manages=_hostname_file, content=_check_system, refuses=REFUSED_FOR_SYSTEM, **_TRAITS)
def system(
    ctx: Context,
    name: str,
    *,
    given: System,
    enabled: Any = True,
    hostname: str | None = None,
    apply_hostname: Any = False,
    retain_settings: Any = False,
    require_reboot: Any = False,
) -> Outcome:
    """Set the host's name, default gateway and search domains.

    Arguments:
        name: Only a label.
        enabled: It can only be True, since False would cut the host off.
        hostname: The host's name, from the next boot.
        apply_hostname: Give the host that name at once.
        retain_settings: Keep an earlier `gateway` or `search` that this state leaves out. Otherwise
            it is taken away.
    """
    _check_system(ctx, given, enabled, hostname)
    at_once = values.flag("apply_hostname", apply_hostname, False)
    if at_once and not hostname:
        raise UsageError("apply_hostname needs a hostname")
    renamed = _renaming(ctx, hostname, at_once) if hostname else {}
    change = settings.for_system(ctx, given, values.flag("retain_settings", retain_settings, False))
    now = not values.flag("require_reboot", require_reboot, False)
    links = _outcome(ctx, change, "network_settings", "the network settings", now)
    if not isinstance(links, Pending) and (lack := settings.unused(change, given)):
        ctx.warn(lack)
    if not hostname or not renamed:
        return links

    def apply() -> None:
        if isinstance(links, Pending):
            links.apply()
        if at_once:
            names.mod_hostname(ctx, hostname)
        else:
            files.write("/etc/hostname", f"{hostname}\n")

    changes = links.changes if isinstance(links, Pending) else {}
    return Pending({**changes, "hostname": renamed}, apply, f"name the host {hostname}")


def _renaming(ctx: Context, hostname: str, at_once: bool) -> Changes:
    old = functions.stored_hostname()
    if old == hostname and at_once and ctx.live:
        old = socket.gethostname()
    return {} if old == hostname else {"old": old, "new": hostname}
