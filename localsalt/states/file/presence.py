"""States about whether a path exists.

Arguments:
    name: The path.
"""

from __future__ import annotations

import os
import stat
from typing import Any

from localsalt.core.context import Context
from localsalt.core.outcome import Converged, Failed, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Makes, Undo, nothing
from localsalt.host import files
from localsalt.modules.file import changing
from localsalt.modules.file.arguments import Owner, absolute
from localsalt.states.file.common import ensure_parent, named_node, named_path


@state(manages=named_path, undo=Undo.FILES, in_image=InImage.RUNS, makes=Makes.NOTHING)
def absent(ctx: Context, name: str) -> Outcome:
    """Remove a file, a link, or a folder with all that it holds.

    Example:
        /etc/cron.d/old-backup:
          file.absent
    """
    path = absolute(name)
    if not os.path.lexists(path):
        return Converged(f"File {path} is not present")
    if files.resolve(path, follow_symlinks=False) == "/":
        return Failed("the root folder will not be removed")
    return Pending({"removed": path}, lambda: files.remove(path), f"remove {path}")


@state(manages=nothing, undo=Undo.FILES, in_image=InImage.RUNS)
def exists(ctx: Context, name: str) -> Outcome:
    """Fail unless the path exists."""
    if os.path.exists(os.path.expanduser(name)):
        return Converged(f"Path {name} exists")
    return Failed(f"{name} does not exist")


@state(manages=nothing, undo=Undo.FILES, in_image=InImage.RUNS)
def missing(ctx: Context, name: str) -> Outcome:
    """Fail if the path exists."""
    if os.path.exists(os.path.expanduser(name)):
        return Failed(f"{name} exists")
    return Converged(f"Path {name} is missing")


@state(manages=named_path, undo=Undo.FILES, in_image=InImage.RUNS)
def touch(
    ctx: Context, name: str, atime: Any = None, mtime: Any = None, makedirs: bool = False
) -> Outcome:
    """Make a file if need be, and set its times.

    With neither time given, every run sets both to the present.

    Arguments:
        atime: The time of the last access, in seconds since 1970.
        mtime: The time of the last change, in seconds since 1970.
    """
    path, status = absolute(name), files.status(absolute(name))
    wanted = [changing.parse_time(atime), changing.parse_time(mtime)]
    if status and wanted != [None, None]:
        present = (status.st_atime, status.st_mtime)
        if all(at in (None, now) for at, now in zip(wanted, present, strict=True)):
            return Converged(f"File {path} has the times asked for")

    def apply() -> None:
        ensure_parent(path, makedirs)
        changing.touch(ctx, path, atime, mtime)

    return Pending({"touched" if status else "new": path}, apply, f"touch {path}")


@state(manages=named_node, undo=Undo.FILES, in_image=InImage.RUNS, makes=Makes.NOTHING)
def mknod(
    ctx: Context,
    name: str,
    ntype: str,
    major: int = 0,
    minor: int = 0,
    *,
    mode: Any = "0600",
    owner: Owner,
) -> Outcome:
    """Make a named pipe or a device file.

    Arguments:
        ntype: `p` for a named pipe, `c` for a character device or `b` for a block device.
        major: The device's major number.
        minor: The device's minor number.
        mode: The mode of the file.
    """
    path, permissions = absolute(name), owner.with_mode(mode)
    kind, noun = changing.node_kind(ntype)
    status = files.status(path)
    if status is None:
        arguments = (path, ntype, major, minor, permissions.user, permissions.group, mode)
        return Pending({}, lambda: changing.mknod(ctx, *arguments)["changes"], f"make {path}")
    if stat.S_IFMT(status.st_mode) != kind:
        return Failed(f"{path} exists, and is not a {noun.lower()}")
    if ntype != "p" and status.st_rdev != os.makedev(int(major), int(minor)):
        return Failed(f"{path} is device {os.major(status.st_rdev)}:{os.minor(status.st_rdev)}")
    if changes := permissions.differences(ctx, status):
        return Pending(
            changes, lambda: files.set_attributes(path, permissions.attributes()), f"update {path}"
        )
    return Converged(f"{noun} {path} is in the correct state")


@state(manages=nothing, undo=Undo.FILES, in_image=InImage.RUNS)
def shortcut(ctx: Context, name: str, **arguments: Any) -> Outcome:
    """Not supported: shortcuts are for Windows. Use file.symlink.

    Arguments:
        ...: Passed over: the state always fails.
    """
    return Failed("file.shortcut is for Windows; use file.symlink")
