"""LVM's physical volumes, volume groups and logical volumes."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.outcome import Converged, Failed, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.host import commands
from localsalt.modules.lvm import client, groups, logical, physical
from localsalt.modules.lvm.groups import GroupOptions
from localsalt.modules.lvm.logical import Size, VolumeOptions
from localsalt.modules.lvm.physical import DeviceOptions
from localsalt.states._postponing import doing, postponed

_volume_state = state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.NEEDS_LIVE)


def _once_installed(plan: Callable[[], Outcome], action: str) -> Outcome:
    return plan() if commands.which("lvm") else postponed(plan, action)


def _has_own_state(ctx: Context, name: str) -> bool:
    """Whether this run has an `lvm` state for it, whose work a dry run cannot see.

    The function that makes a change checks again, so this only spares a dry run a false alarm.
    """
    return name in ctx.run.planned.get("lvm", ())


@state(refuses=physical.REFUSED, manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.NEEDS_LIVE)
def pv_present(ctx: Context, name: str, force: bool = False, *, options: DeviceOptions) -> Outcome:
    """Have a device as a physical volume.

    The arguments after `force` are options of pvcreate, and count only when the volume is made.

    Arguments:
        name: The path of the device.
        force: Destroy a file system, partition table or other signature. Otherwise one fails the
            state.
    """
    action = f"make {name} a physical volume"

    def plan() -> Outcome:
        if client.physical_volume(ctx, name):
            return Converged(f"{name} is a physical volume")
        if os.path.exists(name):
            physical.check_blank(name, force)
        return doing(
            {"created": name}, lambda: physical.pvcreate(ctx, [name], True, force, options), action
        )

    return _once_installed(plan, action)


@_volume_state
def pv_absent(ctx: Context, name: str) -> Outcome:
    """Have a device not be a physical volume. One that is in a volume group fails the state.

    Arguments:
        name: The path of the device.
    """
    action = f"remove the physical volume {name}"

    def plan() -> Outcome:
        if not (found := client.physical_volume(ctx, name)):
            return Converged(f"{name} is no physical volume")
        if not _has_own_state(ctx, found["vg_name"]):
            physical.check_unused(found)
        return doing({"removed": name}, lambda: physical.pvremove(ctx, [name]), action)

    return _once_installed(plan, action)


@_volume_state
def vg_present(
    ctx: Context, name: str, devices: Any = None, force: bool = False, *, options: GroupOptions
) -> Outcome:
    """Have a volume group with `devices` in it. None is ever taken out, or out of another group.

    The arguments after `force` are options of vgcreate, and count only when the group is made.

    Arguments:
        name: The group's name.
        devices: A list of devices. Those that are not physical volumes yet are made so.
        force: Destroy what is on a device that is not a physical volume yet.
    """
    client.checked_name(name)
    wanted = client.devices_in(devices) if devices else []

    def plan() -> Outcome:
        lacking = groups.lacking(ctx, name, wanted)
        for device in filter(os.path.exists, lacking):
            if not _has_own_state(ctx, device) and not client.physical_volume(ctx, device):
                physical.check_blank(device, force)
        if not client.group(ctx, name):
            if not wanted:
                return Failed(f"there is no volume group {name}, and no devices to make it from")
            return doing(
                {"created": name},
                lambda: groups.vgcreate(ctx, name, wanted, force, options),
                f"make the volume group {name}",
            )
        if not lacking:
            return Converged(f"the volume group {name} has its devices")
        return doing(
            dict.fromkeys(lacking, f"added to {name}"),
            lambda: groups.vgextend(ctx, name, lacking, force),
            f"extend the volume group {name}",
        )

    return _once_installed(plan, f"make the volume group {name}")


@_volume_state
def vg_absent(ctx: Context, name: str, force: bool = False) -> Outcome:
    """Have no such volume group.

    Arguments:
        name: The group's name.
        force: Remove it even if it has logical volumes, whose data is lost.
    """
    action = f"remove the volume group {name}"

    def plan() -> Outcome:
        if not client.group(ctx, name):
            return Converged(f"there is no volume group {name}")
        if not all(_has_own_state(ctx, volume) for volume in client.volumes_of(ctx, name)):
            groups.check_empty(ctx, name, force)
        return doing({"removed": name}, lambda: groups.vgremove(ctx, name, force), action)

    return _once_installed(plan, action)


@_volume_state
def lv_present(
    ctx: Context,
    name: str,
    vgname: str,
    size: str | None = None,
    extents: str | None = None,
    snapshot: str | None = None,
    pv: Any = None,
    thinvolume: bool = False,
    thinpool: bool = False,
    force: bool = False,
    resizefs: bool = False,
    *,
    options: VolumeOptions,
) -> Outcome:
    """Have a logical volume in the group `vgname`, of at least the size that is asked for.

    The arguments after `resizefs` are options of lvcreate, and count only when the volume is made.

    Arguments:
        name: The volume's name.
        vgname: The volume group. For a thin volume it is `GROUP/POOL`.
        size: The size, such as `10G`; a bare number is in MiB. It is rounded up to whole extents.
        extents: The size as a number of extents. A share such as `100%FREE` counts only when the
            volume is made.
        snapshot: Have a snapshot of this name, of the volume `name`, instead.
        pv: The physical volumes on which a new volume is made.
        thinvolume: Make it in a thin pool.
        thinpool: Make it a thin pool.
        force: Allow it to shrink, and allow a new one to wipe a signature that a removed one has
            left behind.
        resizefs: Resize its file system along with it. It cannot shrink without this, if it holds
            one.
    """
    origin, name = (name, snapshot) if snapshot else (None, name)
    path = logical.path_of(vgname, name)
    wanted = Size(size, extents)
    if wanted.is_relative:
        raise UsageError(f"{size or extents} is a change of size, and a state needs the size")
    wanted.flags(required=False)

    def create() -> None:
        thin = (thinvolume, thinpool)
        logical.lvcreate(ctx, name, vgname, size, extents, origin, pv, *thin, force, options)

    def plan() -> Outcome:
        if found := client.logical_volume(ctx, path):
            return _resize(ctx, found, wanted, force, resizefs)
        wanted.flags(required=not origin)
        return doing({"created": path}, create, f"make {path}")

    return _once_installed(plan, f"make {path}")


def _resize(ctx: Context, volume: client.Row, size: Size, force: bool, resizefs: bool) -> Outcome:
    path = logical.path_of(volume["vg_name"], volume["lv_name"])
    old, new = int(volume["lv_size"]), size.in_bytes(int(volume["vg_extent_size"]))
    # LVM rounds a size up, to the same number of extents on each stripe.
    step = int(volume["vg_extent_size"]) * max(int(volume["data_stripes"] or 1), 1)
    if new is None or 0 <= old - new < step:
        return Converged(f"{path} has its size")
    new += -new % step
    if new < old and (cause := logical.why_not_shrink(path, force, resizefs)):
        return Failed(f"{path} would shrink from {_mib(old)} to {_mib(new)}; {cause}")

    def apply() -> None:
        logical.lvresize(ctx, f"{new}b", path, force=force and new < old, resizefs=resizefs)

    return Pending({"resized": {"old": _mib(old), "new": _mib(new)}}, apply, f"resize {path}")


def _mib(size: int) -> str:
    return f"{size / (1 << 20):.12g}M"


@_volume_state
def lv_absent(ctx: Context, name: str, vgname: str, force: bool = False) -> Outcome:
    """Have no such logical volume.

    Arguments:
        name: The volume's name.
        vgname: The volume group.
        force: Allow the removal, which destroys its data. Otherwise a volume that exists fails the
            state.
    """
    path = logical.path_of(vgname, name)

    def plan() -> Outcome:
        if not client.logical_volume(ctx, path):
            return Converged(f"there is no {path}")
        logical.check_removal(path, force)
        return doing(
            {"removed": path}, lambda: logical.lvremove(ctx, name, vgname, force), f"remove {path}"
        )

    return _once_installed(plan, f"remove {path}")
