"""Physical volumes."""

from __future__ import annotations

from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.errors import HostError
from localsalt.core.registry import function
from localsalt.host import commands
from localsalt.modules import blockdev
from localsalt.modules.lvm import client


class DeviceOptions(NamedTuple):
    """Options of pvcreate, under their own names.

    Arguments:
        metadatasize: The space to set aside for metadata.
        dataalignment: The size to whose multiple the start of the data is aligned.
        dataalignmentoffset: A further shift of the start of the data.
        pvmetadatacopies: How many areas of metadata the device has: 0, 1 or 2.
        metadatacopies: Another name for `pvmetadatacopies`.
        metadataignore: Whether LVM leaves those areas unused.
        norestorefile: Pass `--norestorefile` to pvcreate.
        labelsector: The sector that gets LVM's label.
        setphysicalvolumesize: The size to assume, in place of the device's own.
    """

    metadatasize: str | None = None
    dataalignment: str | None = None
    dataalignmentoffset: str | None = None
    pvmetadatacopies: str | None = None
    metadatacopies: str | None = None
    metadataignore: str | None = None
    norestorefile: bool = False
    labelsector: str | None = None
    setphysicalvolumesize: str | None = None


_USUAL = DeviceOptions()
REFUSED = {"restorefile": "recover a volume by hand, with pvcreate and vgcfgrestore"}


def check_blank(device: str, force: bool) -> str:
    """Raise unless a device that is no physical volume may become one. Returns what it holds."""
    found = blockdev.contents(device)
    if found == "LVM2_member":  # a `force` that was left in a state must not wipe it
        raise HostError(f"{device} is a physical volume that LVM's filter or devices file hides")
    if found and not client.is_forced(force):
        raise HostError(f"{device} holds {found}; set force to destroy it")
    return found


def check_unused(volume: client.Row) -> None:
    if volume["vg_name"]:
        raise HostError(f"{volume['pv_name']} is in the volume group {volume['vg_name']}")


@function(refuses=REFUSED, needs_live=True)
def pvcreate(
    ctx: Context,
    devices: Any,
    override: bool = True,
    force: bool = False,
    options: DeviceOptions = _USUAL,
) -> bool:
    """Make physical volumes, as the state lvm.pv_present does.

    A device that is one already is passed over, or without `override` is an error.
    """
    given = client.devices_in(devices)
    new = [device for device in given if not client.physical_volume(ctx, device)]
    if new != given and not override:
        raise HostError(f"{min({*given} - {*new})} is a physical volume already")
    flags = client.flags(options._asdict())
    # All are checked before any is touched. wipefs refuses a device that is in use.
    if occupied := [device for device in new if check_blank(device, force)]:
        commands.check(["wipefs", "--all", *occupied])
    if new:
        client.change(ctx, "pvcreate", *flags, *new)
    return True


def _existing(ctx: Context, devices: Any, override: bool) -> list[client.Row]:
    found = {device: client.physical_volume(ctx, device) for device in client.devices_in(devices)}
    for device, volume in found.items():
        if not volume and not override:
            raise HostError(f"{device} is no physical volume")
    return [volume for volume in found.values() if volume]


@function(needs_live=True)
def pvremove(ctx: Context, devices: Any, override: bool = True, force: bool = False) -> bool:
    """Remove physical volumes that are in no group. Not even `force` removes one that is.

    A device that is none is passed over, or without `override` is an error.
    """
    volumes = _existing(ctx, devices, override)
    for volume in volumes:
        check_unused(volume)
    if volumes:
        yes = ["--yes"] if client.is_forced(force) else []
        client.change(ctx, "pvremove", *yes, *(volume["pv_name"] for volume in volumes))
    return True


@function(needs_live=True)
def pvresize(ctx: Context, devices: Any, override: bool = True, force: bool = False) -> bool:
    """Have physical volumes fill their devices, once those have grown."""
    if volumes := _existing(ctx, devices, override):
        yes = ["--yes"] if client.is_forced(force) else []
        client.change(ctx, "pvresize", *yes, *(volume["pv_name"] for volume in volumes))
    return True
