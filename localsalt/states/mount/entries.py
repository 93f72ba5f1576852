"""Entries of the file system table, whatever is mounted.

Arguments:
    name: The device.
    fs_file: The mount point.
    mount_by: How the entry names the device: by `device`, `uuid`, `label`, `partuuid` or
        `partlabel`. By default it is written as `name` is.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.errors import HostError, UsageError
from localsalt.core.outcome import Failed, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules import disk
from localsalt.modules.mount import running, table
from localsalt.modules.mount.table import FSTAB
from localsalt.states.mount.steps import Step, in_turn, table_step

_NAMINGS = ("device", "uuid", "label", "partuuid", "partlabel")


class Fields(NamedTuple):
    """The fields of an entry, after its device.

    Arguments:
        fs_vfstype: The type of the file system.
        fs_mntops: The options, as a list or as text with commas.
        fs_freq: The fifth field, which is for dump.
        fs_passno: The sixth field: the order in which fsck checks it at boot, or 0 for never.
    """

    fs_file: str
    fs_vfstype: str
    fs_mntops: Any = "defaults"
    fs_freq: int = 0
    fs_passno: int = 0


@state(
    refuses={"fs_mount": "it is for AIX"},
    manages=nothing,
    undo=Undo.IMPOSSIBLE,
    in_image=InImage.RUNS,
)
def fstab_present(
    ctx: Context,
    name: str,
    *,
    fields: Fields,
    mount_by: str | None = None,
    config: str = FSTAB,
    mount: bool = True,
    match_on: Any = "auto",
    not_change: bool = False,
) -> Outcome:
    """List the device `name` at the mount point `fs_file`.

    Arguments:
        mount: Also mount an entry that is new.
        not_change: Leave an entry that `match_on` finds as it is.
    """
    device = _named_by(ctx, name, mount_by)
    if device is None:  # an earlier state may yet make the file system
        failed = Failed(f"no single device {name} has a {mount_by}")
        return Pending({}, lambda: failed, f"list {name} in {config}")
    entry = table.new_entry(fields.fs_file, device, *fields[1:])
    verdict, lines = table.with_entry(config, entry, match_on, not_change)
    steps = [] if verdict == "present" else [table_step(ctx, config, lines, verdict)]

    def mount_it() -> None:
        running.mount(ctx, entry.name, entry.device, False, entry.fstype, entry.opts)

    mountable = ctx.live and entry.fstype != "swap" and not running.is_mounted(ctx, entry.name)
    if verdict == "new" and mount and mountable:
        steps += [Step(f"mount {entry.name}", mount_it)]
    return in_turn(steps, f"{entry.name} is in {config}")


@state(manages=nothing, undo=Undo.FILES, in_image=InImage.RUNS)
def fstab_absent(
    ctx: Context, name: str, fs_file: str, mount_by: str | None = None, config: str = FSTAB
) -> Outcome:
    """Have no entry for the device `name`, named as `mount_by` says, at `fs_file`."""
    device = _named_by(ctx, name, mount_by)
    lines = table.without_entry(config, fs_file, device)
    if lines is not None and device is None:
        raise HostError(f"no single device {name} has a {mount_by}, so its entry is not known")
    steps = [] if lines is None else [table_step(ctx, config, lines, "removed")]
    return in_turn(steps, f"{config} has no entry for {name} at {fs_file}")


def _named_by(ctx: Context, device: str, naming: str | None) -> str | None:
    if not naming:
        return device
    if naming.lower() not in _NAMINGS:
        raise UsageError(f"mount_by must be one of {', '.join(_NAMINGS)}, not {naming!r}")
    tag, is_path = naming.upper(), device.startswith("/")
    if device.startswith("/" if tag == "DEVICE" else f"{tag}="):
        return device
    found = disk.blkid(ctx, device) if is_path else disk.blkid(ctx, token=device)
    if len(found) != 1:
        return None
    [(path, tags)] = found.items()
    return path if tag == "DEVICE" else f"{tag}={tags[tag]}" if tag in tags else None
