"""Logical volumes."""

from __future__ import annotations

import math
import os
import re
from fractions import Fraction
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.errors import CommandError, HostError, UsageError
from localsalt.core.registry import function
from localsalt.modules import _switches, blockdev
from localsalt.modules.lvm import client, displays

_SIZE = re.compile(r"([+-]?)(\d+(?:\.\d+)?) ?([bs]|[kmgtpe](?:i?b)?|)", re.IGNORECASE)
_EXTENTS = re.compile(r"[+-]?\d+(%(VG|PVS|FREE|LV|ORIGIN))?", re.IGNORECASE)
_SECTOR = 512
_UNITS = {"b": 1, "s": _SECTOR} | {unit: 1024**n for n, unit in enumerate("kmgtpe", 1)}


class Size(NamedTuple):
    """A size or a number of extents, as the user wrote it."""

    size: str | None
    extents: str | None

    @property
    def is_relative(self) -> bool:
        """Trees write `+100%FREE` for a new volume, where it means `100%FREE`."""
        text = str(self.size or self.extents)
        return text.startswith(("+", "-")) and "%" not in text

    def flags(self, required: bool = True, option: str = "size") -> list[str]:
        if (self.size and self.extents) or (required and not any(self)):
            raise UsageError("give one of size and extents")
        if self.size:
            sign, count = self._parsed()
            return [f"--{option}={sign}{count}b"]
        if self.extents and not _EXTENTS.fullmatch(str(self.extents)):
            raise UsageError(f"extents is a number or a share such as 50%VG, not {self.extents!r}")
        return [f"--extents={self.extents}"] if self.extents else []

    def in_bytes(self, extent: int) -> int | None:
        """None for a share, or for no size at all."""
        if self.size:
            return self._parsed()[1]
        return int(self.extents) * extent if self.extents and self.extents.isdecimal() else None

    def _parsed(self) -> tuple[str, int]:
        found = _SIZE.fullmatch(str(self.size))
        if not found or not Fraction(found[2]):
            raise UsageError(f"{self.size!r} is not a size; write one such as 512M or 10G")
        count = Fraction(found[2]) * _UNITS[found[3][:1].lower() or "m"]
        return found[1], math.ceil(count / _SECTOR) * _SECTOR


class VolumeOptions(NamedTuple):
    """Options of lvcreate, under their own names.

    Arguments:
        activate: Whether the new volume is active.
        chunksize: The size of a chunk, in a snapshot or a thin pool.
        contiguous: Whether its extents must lie next to each other.
        discards: What a thin pool does with discards: `passdown`, `nopassdown` or `ignore`.
        stripes: Over how many physical volumes it is striped.
        stripesize: How much is written to one of them before the next.
        minor: Its minor device number, with `persistent`.
        persistent: Whether it always has that number.
        mirrors: How many further copies of the data it has.
        nosync: Skip the first synchronisation of a mirror or RAID.
        noudevsync: Do not wait for udev.
        monitor: Whether dmeventd watches it.
        ignoremonitoring: Do not talk to dmeventd.
        permission: `rw`, or `r` for a volume that is read-only.
        poolmetadatasize: The size of a thin pool's metadata.
        readahead: How many sectors are read ahead, or `auto` or `none`.
        regionsize: The size of the regions in which a mirror or RAID is synchronised.
        thin: Pass `--thin` to lvcreate.
        type: The kind of volume, such as `striped` or `raid1`.
        virtualsize: The size that a thin volume appears to have.
        zero: Whether its start is wiped.
    """

    activate: str | None = None
    chunksize: str | None = None
    contiguous: str | None = None
    discards: str | None = None
    stripes: str | None = None
    stripesize: str | None = None
    minor: str | None = None
    persistent: str | None = None
    mirrors: str | None = None
    nosync: bool = False
    noudevsync: bool = False
    monitor: str | None = None
    ignoremonitoring: bool = False
    permission: str | None = None
    poolmetadatasize: str | None = None
    readahead: str | None = None
    regionsize: str | None = None
    thin: bool = False
    type: str | None = None
    virtualsize: str | None = None
    zero: str | None = None


_USUAL = VolumeOptions()


def path_of(vgname: str, name: str) -> str:
    """`vgname` may be `GROUP/POOL`."""
    group, *_ = [client.checked_name(part) for part in str(vgname or "").split("/", 1)]
    return f"/dev/{group}/{client.checked_name(name)}"


def check_removal(path: str, force: bool) -> None:
    if not client.is_forced(force):
        raise HostError(f"removing {path} destroys its data; set force to do so")


def why_not_shrink(path: str, force: bool, resizefs: bool) -> str | None:
    """None if it may shrink.

    `force` alone cuts no file system short: trees set it for other reasons, and a rollback applies
    the older, smaller size.
    """
    if not client.is_forced(force):
        return "set force to shrink it"
    if _switches.switch("resizefs", resizefs):
        return None
    if not os.path.exists(path):
        return "it is not active, so what it holds is unknown"
    found = blockdev.contents(path)
    return f"it holds {found}, so shrinking it needs resizefs too" if found else None


@function(needs_live=True)
def lvcreate(
    ctx: Context,
    lvname: str,
    vgname: str,
    size: str | None = None,
    extents: str | None = None,
    snapshot: str | None = None,
    pv: Any = None,
    thinvolume: bool = False,
    thinpool: bool = False,
    force: bool = False,
    options: VolumeOptions = _USUAL,
) -> dict[str, Any]:
    """Make a logical volume, as the state lvm.lv_present does; but `snapshot` is the origin."""
    path = path_of(vgname, lvname)
    if thinvolume and (thinpool or extents):
        raise UsageError("a thinvolume takes neither thinpool nor extents")
    wanted = Size(size, extents and extents.removeprefix("+"))
    # Only a snapshot of a thin volume has no size.
    words = wanted.flags(not snapshot, "virtualsize" if thinvolume else "size")
    words += client.flags(options._replace(thin=options.thin or thinvolume)._asdict())
    words += ["--yes"] if client.is_forced(force) else []
    words.append(f"--thinpool={lvname}" if thinpool else f"--name={lvname}")
    words += ["--snapshot", path_of(vgname, snapshot)] if snapshot else [vgname]
    try:
        said = client.change(ctx, "lvcreate", *words, *(client.devices_in(pv) if pv else []))
    except CommandError as error:
        if "existing signature" not in str(error):
            raise
        raise HostError(f"{path} would lie over a removed volume's data; set force") from None
    return {**displays.lvdisplay(ctx, path), "Output from lvcreate": said}


@function(needs_live=True)
def lvremove(ctx: Context, lvname: str, vgname: str, force: bool = False) -> str:
    """Remove a logical volume, with its snapshots or thin volumes. It needs `force`."""
    path = path_of(vgname, lvname)
    check_removal(path, force)
    return client.change(ctx, "lvremove", "--yes", path)


def _resizing(size: Size, lvpath: str | None, resizefs: bool) -> list[str]:
    if not lvpath or lvpath.startswith("-"):
        raise UsageError("lvpath names the volume, as /dev/GROUP/NAME")
    return [
        *size.flags(),
        *(["--resizefs"] if _switches.switch("resizefs", resizefs) else []),
        lvpath,
    ]


@function(needs_live=True)
def lvextend(
    ctx: Context,
    size: str | None = None,
    lvpath: str | None = None,
    extents: str | None = None,
    force: bool = False,
    resizefs: bool = False,
) -> dict[str, str]:
    """Grow a logical volume to a size, or by one such as `+1G` or `extents=+100%FREE`."""
    words = _resizing(Size(size, extents), lvpath, resizefs)
    yes = ["--yes"] if client.is_forced(force) else []
    return {"Output from lvextend": client.change(ctx, "lvextend", *yes, *words)}


@function(needs_live=True)
def lvresize(
    ctx: Context,
    size: str | None = None,
    lvpath: str | None = None,
    extents: str | None = None,
    force: bool = False,
    resizefs: bool = False,
) -> dict[str, str]:
    """Resize a logical volume. Shrinking needs `force`, and `resizefs` if it holds anything."""
    words = _resizing(Size(size, extents), lvpath, resizefs)
    cause = why_not_shrink(os.path.join("/dev", words[-1]), force, resizefs)
    if cause is None:
        return {"Output from lvresize": client.change(ctx, "lvresize", "--yes", *words)}
    try:  # lvextend never shrinks, however the size is written
        return {"Output from lvresize": client.change(ctx, "lvextend", *words)}
    except CommandError as error:
        if re.search("not larger than|[Nn]egative", str(error)):
            raise HostError(f"{lvpath} would not grow; {cause}") from None
        raise
