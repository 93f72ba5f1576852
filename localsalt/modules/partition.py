"""Partition tables, on disks or in image files. Nothing here destroys data without `force`."""

from __future__ import annotations

import os
import re
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import HostError, UsageError
from localsalt.core.registry import function
from localsalt.host import commands
from localsalt.modules import _switches, blockdev

# parted splits its arguments at spaces, so each must be one word or it would be a command.
_WORD = r"[A-Za-z0-9][\w+()-]*"
_UNIT = r"s|B|[kKMGT]i?B|[kKMGT]|%|cyl|chs|compact"
_PLACE = rf"-?\d+(\.\d+)?({_UNIT})?"
_TABLES = "aix|amiga|bsd|dvh|gpt|loop|mac|msdos|pc98|sun"
_DISK_KEYS = (
    *("disk", "size", "interface", "logical sector", "physical sector"),
    *("partition table", "model", "disk flags"),
)
_PARTITION_KEYS = ("number", "start", "end", "size", "file system", "name", "flags")


def _checked(what: str, value: Any, pattern: str = _WORD) -> str:
    if value is None or not re.fullmatch(pattern, str(value)):
        raise UsageError(f"{value!r} is not a valid {what}")
    return str(value)


def _number(value: Any) -> str:
    return _checked("number of a partition", value, r"[1-9]\d*")


def _on_or_off(state: Any) -> str:
    if (is_on := _switches.meaning(state)) is None:
        raise UsageError(f"a flag is on or off, not {state!r}")
    return "on" if is_on else "off"


def _device(ctx: Context, device: str) -> str:
    if not os.path.isabs(device) or not (exists(ctx, device) or os.path.isfile(device)):
        raise UsageError(f"{device} is not the whole path of a disk or an image file")
    return device


def _parted(ctx: Context, device: str, *words: str) -> list[str]:
    argv = ["parted", "--machine", "--script", "--", _device(ctx, device), *words]
    return commands.check(argv).splitlines()


def _change(ctx: Context, device: str, *words: str) -> list[str]:
    try:
        return _parted(ctx, device, *words)
    finally:
        ctx.forget_facts()


def _refuse_to_overwrite(ctx: Context, device: str, force: Any) -> bool:
    """Raise if it holds anything, unless that is forced. Returns whether it is."""
    layout = blockdev.Layout(force=bool(_switches.switch("force", force)))
    blockdev.refuse_to_overwrite(device, blockdev.contents(_device(ctx, device)), layout)
    return layout.force


@function(needs_live=True)
def exists(ctx: Context, device: str = "") -> bool:
    """Whether there is such a block device."""
    from pathlib import Path

    return Path(device).is_block_device()


@function(needs_live=True)
def get_block_device(ctx: Context) -> list[str]:
    """The kernel's names for the disks, without RAM disks, loop devices and CD drives."""
    return commands.check(["lsblk", "-ndl", "--output=KNAME", "--exclude=1,7,11"]).split()


@function(needs_live=True)
def probe(ctx: Context, *devices: str) -> list[str]:
    """Have the kernel read the partition tables again, of these disks or of all."""
    checked = [_device(ctx, str(device)) for device in devices]
    return commands.check(["partprobe", *checked]).splitlines()


@function(needs_live=True)
def list_(ctx: Context, device: str, unit: str | None = None) -> dict[str, dict[str, Any]]:
    """A disk's `info`, and its `partitions` by number, in a `unit` such as `MiB` or `s`."""
    words = ["unit", _checked("unit", unit, _UNIT)] if unit else []
    if not blockdev.contents(_device(ctx, device)):
        return {"info": {"disk": device, "partition table": "unknown"}, "partitions": {}}
    _, disk, *partitions = map(_fields, _parted(ctx, device, *words, "print"))
    keys = [key for key in _PARTITION_KEYS if (key, unit) != ("size", "chs")]
    return {
        "info": dict(zip(_DISK_KEYS, disk, strict=False)),
        "partitions": {row[0]: dict(zip(keys, row, strict=False)) for row in partitions},
    }


def _fields(line: str) -> list[str]:
    """Colons part them, and a backslash escapes one."""
    fields = re.findall(r"((?:\\.|[^:\\])*):", line.removesuffix(";") + ":")
    return [re.sub(r"\\(.)", r"\1", field) for field in fields]


@function(needs_live=True)
def mklabel(ctx: Context, device: str, label_type: str, force: bool = False) -> list[str]:
    """Write an empty table, such as `gpt` or `msdos`. A disk that holds anything needs `force`."""
    label_type = _checked("label_type", label_type, _TABLES)
    _refuse_to_overwrite(ctx, device, force)
    return _change(ctx, device, "mklabel", label_type)


@function(aliases=["mkpartfs"], needs_live=True)
def mkpart(
    ctx: Context,
    device: str,
    part_type: str,
    fs_type: str | None = None,
    start: str | None = None,
    end: str | None = None,
) -> list[str]:
    """Add a `primary`, `logical` or `extended` partition in free space, as from `1MiB` to `100%`.

    `fs_type` only marks it, and makes no file system.
    """
    words = [_checked("part_type", part_type, "primary|logical|extended")]
    words += [_checked("fs_type", fs_type)] if fs_type else []
    words += [_checked("start", start, _PLACE), _checked("end", end, _PLACE)]
    found = blockdev.contents(_device(ctx, device))
    if not found.endswith("partition table"):
        raise HostError(f"{device} holds {found or 'nothing'}, and no partition table")
    return _change(ctx, device, "mkpart", *words)


@function(needs_live=True)
def rm(ctx: Context, device: str, minor: str, force: bool = False) -> list[str]:
    """Remove the partition with the number `minor`. It needs `force`."""
    number = _number(minor)
    if not _switches.switch("force", force):
        raise HostError(f"removing partition {number} of {device} loses its data; set force")
    return _change(ctx, device, "rm", number)


@function(needs_live=True)
def mkfs(ctx: Context, device: str, fs_type: str, force: bool = False) -> list[str]:
    """Make a file system, or `linux-swap`. A device that holds anything needs `force`."""
    fs_type = _checked("fs_type", fs_type).lower()
    force = _refuse_to_overwrite(ctx, device, force)
    if fs_type == "linux-swap":
        commands.check(["mkswap", device])
    elif fs_type in ("fat16", "fat32"):
        blockdev.format_(ctx, device, blockdev.Layout("vfat", force, fat=int(fs_type[-2:])))
    else:
        blockdev.format_(ctx, device, blockdev.Layout(fs_type, force))
    return []


@function(needs_live=True)
def name(ctx: Context, device: str, partition: str, name: str) -> list[str]:
    """Name a partition of a GPT disk, in letters, digits, spaces, `_` and `-`."""
    quoted = "'{}'".format(_checked("name", name, r"[\w -]+"))
    return _change(ctx, device, "name", _number(partition), quoted)


@function(needs_live=True)
def set_(ctx: Context, device: str, minor: str, flag: str, state: Any) -> list[str]:
    """Turn a partition's flag, such as `lvm` or `esp`, on or off."""
    return _change(ctx, device, "set", _number(minor), _checked("flag", flag), _on_or_off(state))


@function(needs_live=True)
def toggle(ctx: Context, device: str, partition: str, flag: str) -> list[str]:
    """Turn a partition's flag over."""
    return _change(ctx, device, "toggle", _number(partition), _checked("flag", flag))


@function(needs_live=True)
def disk_set(ctx: Context, device: str, flag: str, state: Any) -> list[str]:
    """Turn a disk's flag, such as `pmbr_boot`, on or off."""
    return _change(ctx, device, "disk_set", _checked("flag", flag), _on_or_off(state))


@function(needs_live=True)
def disk_toggle(ctx: Context, device: str, flag: str) -> list[str]:
    """Turn a disk's flag over."""
    return _change(ctx, device, "disk_toggle", _checked("flag", flag))


@function(needs_live=True)
def align_check(ctx: Context, device: str, part_type: str, partition: str) -> list[str]:
    """Whether a partition has the `minimal` or `optimal` alignment, as `['1 aligned']`."""
    kind, number = _checked("alignment", part_type, "minimal|optimal"), _number(partition)
    if number not in list_(ctx, device)["partitions"]:
        raise HostError(f"{device} has no partition {number}")
    argv = ["parted", "--script", "--", device, "align-check", kind, number]
    return [f"{number} {'not aligned' if commands.run(argv).retcode else 'aligned'}"]


@function(needs_live=True)
def get_id(ctx: Context, device: str, minor: str) -> list[str]:
    """A partition's type, such as `['83']`, or a GUID on a GPT disk. It needs sfdisk."""
    return commands.check(["sfdisk", "--part-type", _device(ctx, device), _number(minor)]).split()


@function(needs_live=True)
def set_id(ctx: Context, device: str, minor: str, system_id: str) -> list[str]:
    """Set a partition's type. It needs sfdisk."""
    words = [_device(ctx, device), _number(minor), _checked("system_id", system_id)]
    return commands.check(["sfdisk", "--quiet", "--part-type", *words]).splitlines()


@function
def system_types(ctx: Context) -> dict[str, str]:
    """The names of the types of partition on an `msdos` disk, by id. It needs sfdisk."""
    listed = commands.check(["sfdisk", "--list-types"])
    return dict(re.findall(r"^ ?([0-9a-f]{1,2}) +(.+)$", listed, re.MULTILINE))
