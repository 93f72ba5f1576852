"""file.symlink and file.hardlink."""

from __future__ import annotations

import os
import stat
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.outcome import Changes, Converged, Failed, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, named_file
from localsalt.core.tuples import NamedTuple
from localsalt.host import accounts, files
from localsalt.modules.file.arguments import Owner, Permissions, absolute
from localsalt.modules.file.changing import require_apart
from localsalt.states.file.common import (
    WINDOWS,
    ensure_parent,
    folder_path,
    named_node,
    with_default_owner,
)


class Linking(NamedTuple):
    """How a symbolic link is put in place.

    Arguments:
        force: Remove a file or folder that is in the way, or an earlier backup.
        backupname: Rename a file or folder that is in the way to this bare name or absolute path.
        makedirs: Make the folders above the link, if they are missing.
        atomic: Replace a file that is in the way, even without `force`.
        disallow_copy_and_unlink: Fail if `backupname` is on another file system, rather than copy
            to it.
        inherit_user_and_group: Keep the owner and group of the present link, where `user` or
            `group` is not given.
        follow_symlinks: Passed over: a link at `name` is never followed.
    """

    force: bool = False
    backupname: str | None = None
    makedirs: bool = False
    atomic: bool = False
    disallow_copy_and_unlink: bool = False
    inherit_user_and_group: bool = False
    follow_symlinks: bool = True  # a link at `name` is never followed, whichever this is


@state(refuses=WINDOWS, manages=named_node, undo=Undo.FILES, in_image=InImage.RUNS)
def symlink(
    ctx: Context, name: str, target: str, *, mode: Any = None, owner: Owner, linking: Linking
) -> Outcome:
    """Make `name` a symbolic link to `target`; a link is always replaced in one step.

    Arguments:
        name: The path of the link.
        target: What the link leads to. It need not exist.
        mode: The mode of the folders that `makedirs` makes.
        user: The owner of the link. By default it is whoever runs the state.
        group: The group of the link. By default it is the owner's.

    Example:
        /srv/shop/current:
          file.symlink:
            - target: /srv/shop/releases/2.4.1
            - makedirs: true
    """
    if not isinstance(target, str) or not target:
        raise UsageError(f"the target of a link must be a path, not {target!r}")
    return plan_symlink(ctx, folder_path(absolute(name)), target, owner.with_mode(mode), linking)


def plan_symlink(
    ctx: Context, path: str, target: str, permissions: Permissions, linking: Linking
) -> Outcome:
    status = files.status(path, follow_symlinks=False)
    link = status if status and stat.S_ISLNK(status.st_mode) else None
    inherited = link if linking.inherit_user_and_group else None
    if link and os.path.normpath(os.readlink(path)) == os.path.normpath(target):
        return _plan_link_owner(ctx, path, link, permissions, inherited)

    backup = None
    if status and not link:
        backup = _backup_path(path, linking.backupname)
        if backup and os.path.lexists(backup) and not linking.force:
            return Failed(f"the backup {backup} exists already; set force to replace it")
        if not (backup or linking.force or (linking.atomic and not os.path.isdir(path))):
            return Failed(f"{path} exists and is not a link; set force or backupname")

    def apply() -> Changes:
        owned = with_default_owner(permissions, inherited)
        attributes = owned.attributes()
        ensure_parent(path, linking.makedirs, owned)
        if backup:
            files.remove(backup)
            files.rename(path, backup, across_devices=not linking.disallow_copy_and_unlink)
        elif status and stat.S_ISDIR(status.st_mode):
            files.remove(path)
        files.symlink(path, target)
        files.set_attributes(path, attributes, follow_symlinks=False)
        return {"new": path}

    predicted = {"change": path} if link else {} if status else {"new": path}
    return Pending(predicted, apply, f"link {path} to {target}")


def _plan_link_owner(
    ctx: Context,
    path: str,
    link: os.stat_result,
    permissions: Permissions,
    inherited: os.stat_result | None,
) -> Outcome:
    owners = (link.st_uid, link.st_gid, inherited and (inherited.st_uid, inherited.st_gid))

    def differs() -> bool:
        return bool(with_default_owner(permissions, inherited).differences(ctx, link))

    if not ctx.fact(("a link's owner differs", permissions, owners), differs):
        return Converged(f"Symlink {path} is in the correct state")

    def apply() -> Changes:
        owned = with_default_owner(permissions, inherited)
        files.set_attributes(path, owned.attributes(), follow_symlinks=False)
        return {"ownership": f"{owned.user}:{owned.group}"}

    present = f"{accounts.user_name(link.st_uid)}:{accounts.group_name(link.st_gid)}"
    return Pending({"ownership": present}, apply, f"change the owner of the link {path}")


def _backup_path(path: str, backupname: str | None) -> str | None:
    if not backupname:
        return None
    if "/" in backupname and not backupname.startswith("/"):
        raise UsageError(f"backupname must be an absolute path or a bare name, not {backupname!r}")
    backup = os.path.join(os.path.dirname(path), backupname)
    require_apart(path, backup, follow_symlinks=False)
    return backup


@state(manages=named_file, undo=Undo.FILES, in_image=InImage.RUNS)
def hardlink(
    ctx: Context,
    name: str,
    target: str,
    *,
    force: bool = False,
    makedirs: bool = False,
    dir_mode: Any = None,
    owner: Owner,
) -> Outcome:
    """Make `name` a hard link to `target`.

    Arguments:
        name: The path of the link.
        target: The file that gets another name.
        force: Replace a file at `name` even if that is its only name.
        dir_mode: The mode of the folders that `makedirs` makes.
        user: The owner of those folders.
        group: The group of those folders.
    """
    path, original = absolute(name), absolute(target)
    status, wanted = files.status(path, follow_symlinks=False), files.status(original)
    if wanted is None:
        return Failed(f"the target {original} does not exist")
    if os.path.isdir(path) or os.path.isdir(original):
        return Failed(f"{path if os.path.isdir(path) else original} is a folder")
    if status and os.path.samestat(status, wanted):
        return Converged(f"{path} is a hard link to {original}")
    lone = status is not None and status.st_nlink == 1
    if lone and not force:
        return Failed(f"{path} exists and is not a hard link; set force to replace it")

    def apply() -> Changes:
        ensure_parent(path, makedirs, with_default_owner(owner.with_mode(dir_mode)))
        files.hardlink(path, original)
        return ({"forced": "File for hard link was forcibly replaced"} if lone else {}) | {
            "new": path
        }

    predicted = {} if lone else {"change" if status else "new": path}
    return Pending(predicted, apply, f"link {path} to {original}")
