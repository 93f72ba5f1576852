"""What LVM has, under the keys that Salt gives."""

from __future__ import annotations

import os

from localsalt.core.context import Context
from localsalt.core.errors import CommandError
from localsalt.core.registry import function
from localsalt.modules import _lines
from localsalt.modules.lvm import client

# A key for each field of `--colon`, in order.
_PV_KEYS = """Physical Volume Device, Volume Group Name, Physical Volume Size (kB),
    Internal Physical Volume Number, Physical Volume Status, Physical Volume (not) Allocatable,
    Current Logical Volumes Here, Physical Extent Size (kB), Total Physical Extents,
    Free Physical Extents, Allocated Physical Extents"""
_VG_KEYS = """Volume Group Name, Volume Group Access, Volume Group Status,
    Internal Volume Group Number, Maximum Logical Volumes, Current Logical Volumes,
    Open Logical Volumes, Maximum Logical Volume Size, Maximum Physical Volumes,
    Current Physical Volumes, Actual Physical Volumes, Volume Group Size (kB),
    Physical Extent Size (kB), Total Physical Extents, Allocated Physical Extents,
    Free Physical Extents, UUID"""
_LV_KEYS = """Logical Volume Name, Volume Group Name, Logical Volume Access, Logical Volume Status,
    Internal Logical Volume Number, Open Logical Volumes, Logical Volume Size,
    Current Logical Extents Associated, Allocated Logical Extents, Allocation Policy,
    Read Ahead Sectors, Major Device Number, Minor Device Number"""


def _display(
    ctx: Context, command: str, keys: str, name: str, quiet: bool
) -> dict[str, client.Row]:
    try:
        said = client.ask(command, "--colon", *([_lines.word("name", name)] if name else []))
    except CommandError as error:
        if not name:
            raise
        if not quiet:
            ctx.warn(str(error))
        return {}
    names = [key.strip() for key in keys.split(",")]
    rows = (line.strip().split(":") for line in said.splitlines())
    return {row[0]: dict(zip(names, row, strict=False)) for row in rows if len(row) >= len(names)}


@function(needs_live=True)
def pvdisplay(
    ctx: Context, pvname: str = "", real: bool = False, quiet: bool = False
) -> dict[str, dict[str, str]]:
    """One physical volume or all, by device; with `real`, by what the device links to.

    One that does not exist gives nothing, and a warning unless it is `quiet`.
    """
    found = _display(ctx, "pvdisplay", _PV_KEYS, pvname, quiet)
    if not real:
        return found
    by_target = {os.path.realpath(device): row for device, row in found.items()}
    return {path: row | {"Real Physical Volume Device": path} for path, row in by_target.items()}


@function(needs_live=True)
def vgdisplay(ctx: Context, vgname: str = "", quiet: bool = False) -> dict[str, dict[str, str]]:
    """One volume group or all, by name."""
    return _display(ctx, "vgdisplay", _VG_KEYS, vgname, quiet)


@function(needs_live=True)
def lvdisplay(ctx: Context, lvname: str = "", quiet: bool = False) -> dict[str, dict[str, str]]:
    """One logical volume or all, by path. Sizes are in sectors."""
    return _display(ctx, "lvdisplay", _LV_KEYS, lvname, quiet)


@function
def fullversion(ctx: Context) -> dict[str, str]:
    """The versions of LVM, its library and its driver."""
    pairs = (line.partition(":") for line in client.ask("version").splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}


@function
def version(ctx: Context) -> str:
    """The version of LVM."""
    return fullversion(ctx)["LVM version"]
