"""Pruning of files, links and folders."""

from __future__ import annotations

import os

from localsalt.core.context import Key
from localsalt.core.errors import HostError
from localsalt.core.outcome import Changes
from localsalt.core.traits import Makes
from localsalt.gitops.pruning.kind import Going, Kind
from localsalt.gitops.pruning.services import is_for_systemd, unit_defined_by
from localsalt.host import files
from localsalt.host.made import PATH, Identity, Thing
from localsalt.host.mounts import read_mounts
from localsalt.host.seals import look_at
from localsalt.modules.pkg.provider import packages
from localsalt.modules.service.provider import services

_PATHS_PER_QUERY = 200
_NETWORK_PROFILES = (
    "/etc/network/interfaces",
    "/etc/systemd/network/",
    "/etc/NetworkManager/system-connections/",
    "/etc/netplan/",
    "/etc/sysconfig/network-scripts/",
)
# From the table: on an overlay, `os.path.ismount` takes ordinary files for mount points.
_MOUNT_POINTS = Key[set[str]]("mount points")


class _Paths(Kind):
    word = Makes.FILES
    function = "file.absent"

    def is_there(self, thing: Thing) -> bool:
        return os.path.lexists(thing.name)

    def reasons(self, things: list[Thing], going: Going) -> dict[Identity, str]:
        packaged = self._packaged([thing.name for thing in things])
        others = [thing for thing in things if thing.name not in packaged]
        kept = {(PATH, path): "it now belongs to a package" for path in packaged}
        return kept | super().reasons(others, going)

    def _packaged(self, paths: list[str]) -> set[str]:
        """A package that comes after a state's file takes that file for its own."""
        if not paths or self.ctx.grains.get("os_family") not in ("Debian", "RedHat"):
            return set()
        manager, starts = packages(self.ctx), range(0, len(paths), _PATHS_PER_QUERY)
        return {it for at in starts for it in manager.packaged(paths[at : at + _PATHS_PER_QUERY])}

    def why_kept(self, thing: Thing, going: Going) -> str | None:
        path = thing.name
        if os.path.realpath(os.path.dirname(path)) != os.path.dirname(path):
            return "a folder above it has become a link"
        if not self.record.is_as_left(thing, look_at(path)):
            return "it has been changed since a state wrote it"
        if path in self.ctx.once(_MOUNT_POINTS, lambda: {it.mountpoint for it in read_mounts()}):
            return "something is mounted on it"
        if chunk := self.claims.on(path):
            return self.claims.needed_by(chunk)
        return None


class Files(_Paths):
    """Files and links."""

    kinds = ("file", "link")

    def why_kept(self, thing: Thing, going: Going) -> str | None:
        if thing.name.startswith(_NETWORK_PROFILES):
            return "it sets up the network, and the host might be cut off without it"
        return super().why_kept(thing, going) or self._why_a_unit_needs(thing.name, going)

    def _why_a_unit_needs(self, path: str, going: Going) -> str | None:
        unit = unit_defined_by(path)
        if unit is None or ("service", unit) in going:
            return None
        manager = services(self.ctx)
        if "@." in unit:  # a template serves each of its instances
            stem = unit.partition("@")[0] + "@"
            claimed = [name for kind, name in self.claims.managers if kind == "service"]
            units = [it for it in [*claimed, *manager.running()] if it.startswith(stem)]
        else:
            units = [unit]
        for name in map(manager.unit_of, units):
            if managers := self.claims.managers.get(("service", name)):
                return self.claims.needed_by(managers[0])
            is_linked = any(map(os.path.lexists, manager.boot_links(name)))
            if ("service", name) not in going and (is_linked or manager.status(name).running):
                return f"it defines {name}, which stays enabled or running"
        return None

    def remove(self, things: list[Thing]) -> Changes:
        (thing,) = things
        if reason := _Paths.why_kept(self, thing, ()):  # many removals may have come between
            raise HostError(reason)
        files.unlink(thing.name)
        return {"removed": thing.name}

    def settle(self, removed: list[Thing]) -> None:
        has_systemd = self.ctx.grains.get("init") == "systemd"
        if has_systemd and any(is_for_systemd(thing.name) for thing in removed):
            services(self.ctx).reread()


class Folders(_Paths):
    """Folders, which go only if they are empty."""

    kinds = ("folder",)

    def why_kept(self, thing: Thing, going: Going) -> str | None:
        if reason := super().why_kept(thing, going):
            return reason
        inside = (os.path.join(thing.name, name) for name in os.listdir(thing.name))
        return None if all((PATH, path) in going for path in inside) else "it is not empty"

    def batches(self, things: list[Thing]) -> list[list[Thing]]:
        return super().batches(sorted(things, key=lambda thing: thing.name, reverse=True))

    def remove(self, things: list[Thing]) -> Changes:
        (thing,) = things
        files.remove_empty_folder(thing.name)
        return {"removed": thing.name}
