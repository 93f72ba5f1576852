"""Mounts and swap, now and after a reboot.

Arguments:
    name: The mount point.
    user: The user who runs mount and umount.
"""

from __future__ import annotations

import os
from functools import partial
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.errors import HostError
from localsalt.core.outcome import Converged, Deferred, Outcome, Pending
from localsalt.core.registry import on_watch, state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules.mount import running, table
from localsalt.modules.mount.running import Mount
from localsalt.modules.mount.table import FSTAB, Entry
from localsalt.states.mount import comparing
from localsalt.states.mount.comparing import Tolerance
from localsalt.states.mount.steps import Step, in_turn, table_step

_PERSISTED = {"new": "new", "change": "update"}


class Wanted(NamedTuple):
    """What is mounted, and how.

    Arguments:
        device: The device, a name such as `UUID=...`, or a share such as `server:/export`.
        fstype: The type of the file system.
        mkmnt: Make the mount point, if it is missing.
        opts: The options, as a list or as text with commas.
        dump: The fifth field of the entry, which is for dump.
        pass_num: The sixth field: the order in which fsck checks it at boot, or 0 for never.
        mount: With False, nothing is mounted.
    """

    device: str
    fstype: str
    mkmnt: bool = False
    opts: Any = "defaults"
    dump: int = 0
    pass_num: int = 0
    mount: bool = True
    user: str | None = None

    def entry(self, name: str) -> Entry:
        return table.new_entry(name, self.device, self.fstype, self.opts, self.dump, self.pass_num)


class Persistence(NamedTuple):
    """How a mount is listed in the table.

    Arguments:
        persist: List it in the table, so that it is mounted at boot.
        bind_mount_copy_active_opts: When a bind mount is changed, give it its source's options too.
    """

    persist: bool = True
    config: str = FSTAB
    match_on: Any = "auto"
    bind_mount_copy_active_opts: bool = True


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.HOLDS_BACK)
def mounted(
    ctx: Context, name: str, *, wanted: Wanted, keeping: Persistence, tolerance: Tolerance
) -> Outcome:
    """Have a device mounted, now and after a reboot.

    If the options differ, it is remounted. If another device is there, that is unmounted first.
    """
    entry = listed = wanted.entry(name)
    config, match_on = keeping.config, keeping.match_on
    unlisted = keeping.persist and table.with_entry(config, entry, match_on).verdict != "present"
    steps = []
    if not (wanted.mount and ctx.live):
        if wanted.mkmnt and not os.path.exists(entry.name):
            steps += [Step(f"make {name}", partial(running.make_mount_point, name, wanted.user))]
    elif (found := running.mounted_at(ctx, entry.name)) is None:
        steps += [_mounting(ctx, entry, wanted)]
    elif not comparing.is_same_device(ctx, entry, found, tolerance):
        steps += [_displacing(ctx, entry, found, wanted), _mounting(ctx, entry, wanted)]
    else:
        if keeping.bind_mount_copy_active_opts and comparing.is_bind(entry):
            listed = _with_options_of_source(ctx, entry)
        lost = _lost_options(config, listed) if unlisted else []
        if differing := comparing.differing_options(ctx, entry, found, lost, tolerance):
            steps += [_remounting(ctx, entry, listed.opts, differing, wanted)]
    steps += _listing(ctx, listed, config, match_on) if unlisted else []
    if not steps and wanted.mount and not ctx.live:
        return Deferred(f"{name} cannot be mounted in an image")
    return in_turn(steps, f"{name} is as it should be")


def _with_options_of_source(ctx: Context, entry: Entry) -> Entry:
    source = running.get_mount_from_path(ctx, entry.device)
    found = running.mounted_at(ctx, source)
    if found is None or not (found.device.startswith("/") or source == entry.device):
        return entry
    options = {*entry.options, *found.opts, *found.superopts}
    return entry._replace(opts=",".join(sorted(options - {"rw"} if "ro" in options else options)))


def _lost_options(config: str, new: Entry) -> list[str]:
    """What the table's entry for this mount point has, and the new one has not."""
    old = [each for each in table.entries(config) if new.agrees(each, ["name"])]
    return [option for each in old[-1:] for option in each.options if option not in new.options]


def _mounting(ctx: Context, entry: Entry, wanted: Wanted) -> Step:
    def run() -> None:
        running.mount(
            ctx, entry.name, entry.device, wanted.mkmnt, entry.fstype, entry.opts, wanted.user
        )
        if not running.is_mounted(ctx, entry.name):  # with `nofail`, mount(8) keeps quiet
            raise HostError(f"{entry.device} was not mounted at {entry.name}: does it exist?")
        comparing.remember(ctx, entry)

    return Step(f"mount {entry.device} at {entry.name}", run, {"mount": True})


def _displacing(ctx: Context, entry: Entry, found: Mount, wanted: Wanted) -> Step:
    def run() -> None:
        if comparing.is_local(entry) and not running.device_paths(ctx, entry.device):
            raise HostError(f"there is no {entry.device}, so {entry.name} stays as it is")
        running.umount(ctx, entry.name, user=wanted.user)

    why = f"Unmounted {found.device} to make way for {entry.device}"
    return Step(f"unmount {found.device}", run, {"umount": why})


def _remounting(
    ctx: Context, entry: Entry, opts: str, differing: list[str], wanted: Wanted
) -> Step:
    def run() -> None:
        if entry.fstype.startswith(("nfs", "cvfs", "fuse")):  # these take no new options in place
            try:
                running.umount(ctx, entry.name, user=wanted.user)
            except HostError:
                running.umount(ctx, entry.name, user=wanted.user, lazy=True)
        running.remount(ctx, entry.name, entry.device, False, entry.fstype, opts, wanted.user)
        comparing.remember(ctx, entry)

    listed = ",".join(differing)
    return Step(f"remount {entry.name} for {listed}", run, {"umount": f"Remounted for {listed}"})


def _listing(ctx: Context, entry: Entry, config: str, match_on: Any) -> list[Step]:
    verdict, lines = table.with_entry(config, entry, match_on)
    return [table_step(ctx, config, lines, _PERSISTED[verdict])] if verdict in _PERSISTED else []


@on_watch(mounted)
def _remount(ctx: Context, name: str, *, wanted: Wanted) -> Outcome:
    entry = wanted.entry(name)
    if not ctx.live:
        return Deferred(f"{name} cannot be remounted in an image")
    if not wanted.mount:
        return Converged(f"{name} is not to be mounted")

    def apply() -> None:
        running.remount(ctx, entry.name, entry.device, False, entry.fstype, entry.opts, wanted.user)

    return Pending({}, apply, f"remount {name}")


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def unmounted(
    ctx: Context,
    name: str,
    device: str | None = None,
    config: str = FSTAB,
    persist: bool = False,
    user: str | None = None,
) -> Outcome:
    """Have nothing mounted at a mount point.

    Arguments:
        device: Leave a mount or an entry of any other device alone.
        persist: Also remove its entry from the table.
    """
    name = table.mount_point(name)
    found = running.mounted_at(ctx, name) if ctx.live else None
    steps = []
    if found and (not device or _is_from(ctx, name, device, found)):
        steps += [
            Step(f"unmount {name}", lambda: running.umount(ctx, name, user=user), {"umount": True})
        ]
    if persist and (lines := table.without_entry(config, name, device)) is not None:
        steps += [table_step(ctx, config, lines, "purged")]
    return in_turn(steps, f"{device or 'Nothing'} is {'not ' if device else ''}mounted at {name}")


def _is_from(ctx: Context, name: str, device: str, found: Mount) -> bool:
    entry = Entry(device, name, found.fstype, "bind" if os.path.isdir(device) else "defaults")
    return device == found.device or comparing.is_same_device(ctx, entry, found, Tolerance())


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.HOLDS_BACK)
def swap(ctx: Context, name: str, persist: bool = True, config: str = FSTAB) -> Outcome:
    """Swap on a device or file that mkswap has prepared.

    Arguments:
        name: The path of the device or file.
        persist: List it in the table, so that it is used at boot.
    """
    entry = table.new_entry("none", name, "swap", "defaults", 0, 0)
    steps = []
    if ctx.live and not running.swap_in_use(ctx, name):
        steps += [Step(f"swap on {name}", lambda: running.swapon(ctx, name)["stats"])]
    if persist:
        steps += _listing(ctx, entry, config, "device")
    if not steps and not ctx.live:
        return Deferred(f"{name} cannot be used as swap in an image")
    return in_turn(steps, f"{name} is in use as swap")
