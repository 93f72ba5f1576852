"""Carries a change out, and takes it back if the links do not come up as they should."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping

from localsalt.core.context import Context
from localsalt.core.errors import HostError
from localsalt.host import commands, files, network_managers
from localsalt.host.network_managers import Manager
from localsalt.modules.ip import choosing, declared, kernel
from localsalt.modules.ip.change import Change
from localsalt.modules.ip.model import Bridge, Link, Links

_PRIVATE = ("/etc/netplan/", "/run/netplan/", "/etc/NetworkManager/system-connections/")


def write(change: Change) -> None:
    """Write the files, and leave the links as they are."""
    _write({**change.texts, **change.others, declared.PATH: change.declared.text()})


def _write(texts: Mapping[str, str | None]) -> None:
    for path, text in texts.items():
        if text is None:
            files.remove(path)
            continue
        files.make_folders(os.path.dirname(path), files.Attributes(mode=0o755))
        files.write(path, text, files.Attributes(mode=_mode(path)))


def _mode(path: str) -> int | None:
    if path.startswith(_PRIVATE) or path == declared.PATH:
        return 0o600
    return None if os.path.exists(path) else 0o644  # systemd-networkd does not run as root


def apply(ctx: Context, change: Change, with_routes: bool) -> None:
    """Write the files, and set the touched links up by them."""
    change.check_links_exist()
    texts = {**change.texts, **change.others}
    before = {path: files.read_text(path) for path in texts}
    try:
        _write(texts)
        switched = _switch(ctx, change, change.old, change.new)
        for name, link in change.new.items():
            if name in switched:
                kernel.wait_for(link, with_routes)
    except (HostError, OSError) as error:
        try:
            _write(before)
            _switch(ctx, change, change.new, change.old)
        except (HostError, OSError) as second:
            raise HostError(f"{error}; going back to the old files failed too: {second}") from None
        raise HostError(f"{error}; the old files are back in force") from None
    # Last, so that a run which is cut short leaves the next one something to do.
    _write({declared.PATH: change.declared.text()})


def _switch(ctx: Context, change: Change, old: Links, new: Links) -> set[str]:
    """Take the touched links from `old` to `new`, whose files are in place.

    Returns their names, and those of the links that had to be set up again with them.
    """
    switched = set()
    for manager in {change.manager(name) for name in change.touched}:
        names = {name for name in change.touched if change.manager(name) is manager}
        acting = acting_for(ctx, manager)
        changed = {name for name in names if old.get(name) != new.get(name)}
        deleted = _clear_away(acting, [old[name] for name in old if name in names], new)
        for name, link in new.items():
            if link.parent in deleted:  # a VLAN goes with its parent
                deleted.add(name)
            if name in deleted or link.master in deleted:
                changed.add(name)
                _mark_as_changed(name)
            if name in changed or (manager is Manager.IFUPDOWN and link.parent in names):
                names.add(name)
        network_managers.reload(acting)
        if Manager.NETWORKD in acting and any(_is_retagged(old.get(it), new[it]) for it in new):
            # It remembers a VLAN's id for as long as it runs.
            commands.check(["systemctl", "restart", "systemd-networkd"])
        # Last come those of which we have no file now: an earlier one may have them again.
        for name in [*(name for name in new if name in names), *sorted(names - new.keys())]:
            _set_up(acting, new.get(name, Link(name)), is_new=name in changed)
        switched |= names
    return switched


def _mark_as_changed(name: str) -> None:
    """systemd-networkd lets a port join a new master only once it has read its file again."""
    if (path := network_managers.networkd_file(name)) and os.path.exists(path):
        os.utime(path)


def _is_retagged(old: Link | None, new: Link) -> bool:
    return old is not None and old.kind == "vlan" and old.device != new.device


def acting_for(ctx: Context, manager: Manager) -> list[Manager]:
    """The manager, and for netplan the daemons that do its work."""
    if manager is not Manager.NETPLAN:
        return [manager]
    return [other for other in choosing.running(ctx) if other is not Manager.IFUPDOWN]


def _clear_away(acting: list[Manager], old: Iterable[Link], new: Links) -> set[str]:
    """Undo what no manager undoes by itself. Returns the devices that must be made again."""
    deleted = set()
    for link in old:
        wanted = new.get(link.name)
        if not kernel.exists(link.name):
            continue
        if Manager.IFUPDOWN in acting and link.ipv6 in ("off", "static"):
            kernel.set_ipv6_defaults(link.name)
        if link.master and (not wanted or wanted.master != link.master):
            commands.check(["ip", "link", "set", "dev", link.name, "nomaster"])
        # A bridge can be changed as it stands, and may have ports that are not ours.
        stays = wanted and (wanted.device == link.device or wanted.kind == link.kind == "bridge")
        if wanted and isinstance(wanted.device, Bridge) and link.kind == "bridge":
            commands.check(["ip", "link", "set", "dev", link.name, *wanted.device.words])
        if link.device and not stays:
            network_managers.take_down(acting, link.name)
            commands.run(["ip", "link", "delete", "dev", link.name])  # a manager may have done so
            deleted.add(link.name)
    return deleted


def _set_up(acting: list[Manager], link: Link, is_new: bool) -> None:
    if not link.enabled:
        network_managers.take_down(acting, link.name)
        return
    if acting == [Manager.NETWORK_MANAGER] and (link.device or link.master):
        _activate(link)
        return
    if link.device and Manager.IFUPDOWN not in acting:
        kernel.wait_until_made(link.name)
    if not link.device and not kernel.exists(link.name):
        return
    is_networkds = Manager.NETWORK_MANAGER not in acting or network_managers.networkd_file(
        link.name
    )
    if is_new and Manager.NETWORKD in acting and is_networkds:
        return  # the reload has set it going, and a second start on top of that can stall it
    raise_link(acting, link.name)


def _activate(link: Link) -> None:
    """By our profile's name, as NetworkManager lists none for a device that is yet to be made.

    It often starts the same profile by itself, which fails our call. So only the outcome counts.
    """
    commands.run(["nmcli", "device", "set", link.name, "managed", "yes"])
    argv = ["nmcli", "connection", "up", "id", f"localsalt-{link.name}"]
    commands.run(argv, timeout=network_managers.PATIENCE)


def raise_link(acting: list[Manager], name: str) -> None:
    """Set a link up by its files, even if it was told to stay down."""
    if acting == [Manager.NETWORK_MANAGER]:
        commands.run(["nmcli", "device", "set", name, "managed", "yes"])
    network_managers.reapply(acting, [name])
