"""Volume groups."""

from __future__ import annotations

from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.errors import HostError
from localsalt.core.registry import function
from localsalt.modules.lvm import client, displays, physical


class GroupOptions(NamedTuple):
    """Options of vgcreate, under their own names.

    Arguments:
        addtag: A tag for the group.
        alloc: The policy by which extents are allocated, such as `contiguous`.
        autobackup: Whether its metadata is backed up after a change.
        clustered: Pass `--clustered` to vgcreate, with this value.
        maxlogicalvolumes: The most logical volumes that it may hold.
        maxphysicalvolumes: The most physical volumes that it may have.
        metadatatype: The format of its metadata, such as `lvm2`.
        vgmetadatacopies: How many copies of its metadata are kept: a number, `all` or `unmanaged`.
        metadatacopies: Another name for `vgmetadatacopies`.
        physicalextentsize: The size of an extent, such as `4M`.
        zero: Whether the first sectors of each device are wiped.
    """

    addtag: str | None = None
    alloc: str | None = None
    autobackup: str | None = None
    clustered: str | None = None
    maxlogicalvolumes: str | None = None
    maxphysicalvolumes: str | None = None
    metadatatype: str | None = None
    vgmetadatacopies: str | None = None
    metadatacopies: str | None = None
    physicalextentsize: str | None = None
    zero: str | None = None


_USUAL = GroupOptions()


def lacking(ctx: Context, name: str, devices: list[str]) -> list[str]:
    """Those of `devices` that are not in the group. Raises if one is in another."""
    found = []
    for device in devices:
        volume = client.physical_volume(ctx, device)
        if volume and volume["vg_name"] == name:
            continue
        if volume:
            physical.check_unused(volume)
        found.append(device)
    return found


def check_empty(ctx: Context, name: str, force: bool) -> None:
    if (volumes := client.volumes_of(ctx, name)) and not client.is_forced(force):
        held = ", ".join(volumes)
        raise HostError(f"the volume group {name} holds {held}; set force to destroy it")


@function(needs_live=True)
def vgcreate(
    ctx: Context, vgname: str, devices: Any, force: bool = False, options: GroupOptions = _USUAL
) -> dict[str, Any]:
    """Make a volume group, as the state lvm.vg_present does."""
    if client.group(ctx, client.checked_name(vgname)):
        raise HostError(f"the volume group {vgname} exists already")
    flags = client.flags(options._asdict())
    new = lacking(ctx, vgname, client.devices_in(devices))
    physical.pvcreate(ctx, new, force=force)
    said = client.change(ctx, "vgcreate", *flags, vgname, *new)
    return {**displays.vgdisplay(ctx, vgname), "Output from vgcreate": said}


@function(needs_live=True)
def vgextend(ctx: Context, vgname: str, devices: Any, force: bool = False) -> dict[str, str]:
    """Add devices to a volume group. `force` destroys what is on them."""
    if not client.group(ctx, vgname):
        raise HostError(f"there is no volume group {vgname}")
    said = ""
    if new := lacking(ctx, vgname, client.devices_in(devices)):
        physical.pvcreate(ctx, new, force=force)
        said = client.change(ctx, "vgextend", vgname, *new)
    return {"Output from vgextend": said}


@function(needs_live=True)
def vgremove(ctx: Context, vgname: str, force: bool = False) -> str:
    """Remove a volume group. One that has logical volumes needs `force`, and loses them."""
    check_empty(ctx, client.checked_name(vgname), force)
    return client.change(ctx, "vgremove", *(["--yes"] if client.is_forced(force) else []), vgname)
