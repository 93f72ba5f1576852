"""file.copy and file.rename."""

from __future__ import annotations

import os
import stat
from typing import Any

from localsalt.core.context import Context
from localsalt.core.outcome import Changes, Converged, Failed, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import Content, InImage, Managed, Presence, Undo, nothing
from localsalt.host import accounts, files
from localsalt.modules.file.arguments import Owner, Permissions, absolute, mode_text
from localsalt.modules.file.changing import require_apart
from localsalt.states.file.common import ensure_parent, folder_mode, with_default_owner


def _the_copy(ctx: Context, name: str, force: bool) -> list[Managed]:
    """Whether the copy is there; with `force`, also its content."""
    return [Content(name) if force else Presence(name)]


def _both_ends(ctx: Context, name: str, source: str, subdir: bool) -> list[str]:
    is_inside = subdir and os.path.isdir(os.path.expanduser(name))
    return [source, os.path.join(name, os.path.basename(source.rstrip("/"))) if is_inside else name]


@state(manages=_the_copy, undo=Undo.FILES, in_image=InImage.RUNS, owns_file=True, trees=_both_ends)
def copy(
    ctx: Context,
    name: str,
    source: str,
    *,
    force: bool = False,
    makedirs: bool = False,
    preserve: bool = False,
    subdir: bool = False,
    mode: Any = None,
    dir_mode: Any = None,
    owner: Owner,
) -> Outcome:
    """Copy a file or folder on this host to `name`, unless something is there.

    Arguments:
        name: The path of the copy.
        source: The path of the file or folder to copy.
        force: Copy in every run, over whatever is there.
        preserve: Give the copy the source's owner, group and mode, whatever the other arguments
            say.
        subdir: If `name` is a folder, put the copy inside it.
        mode: The mode of the copy. By default it is the source's.
        dir_mode: The mode of the folders that `makedirs` makes.
    """
    path, origin = absolute(name), os.path.expanduser(source)
    status = files.status(origin)
    if status is None:
        return Failed(f"the source {origin} does not exist")
    if subdir and os.path.isdir(path):
        path = os.path.join(path, os.path.basename(origin.rstrip("/")))
    if os.path.lexists(path) and not force:
        return Converged(f"{path} exists, and is not overwritten")
    require_apart(origin, path)
    given = Permissions(*files.attributes_of(status)) if preserve else owner.with_mode(mode)
    if given.mode is None:
        given = given._replace(mode=stat.S_IMODE(status.st_mode))

    def apply() -> Changes:
        permissions = with_default_owner(given)
        attributes = permissions.attributes()
        ensure_parent(path, makedirs, permissions._replace(mode=folder_mode(dir_mode, given.mode)))
        _copy(files.resolve(origin), path, attributes)
        return {path: origin} | ({} if preserve else _unlike_a_plain_copy(permissions, status))

    return Pending({}, apply, f"copy {origin} to {path}")


def _copy(origin: str, path: str, attributes: files.Attributes) -> None:
    if os.path.isdir(origin):
        with files.staged_beside(path) as staged:
            files.copy(origin, staged, attributes._replace(mode=None))
            files.set_attributes(staged, attributes)
            files.remove(path)
            files.rename(staged, path)
        return
    if not os.path.isfile(path):
        files.remove(path)
    files.write(path, files.read_chunks(origin), attributes, follow_symlinks=False)


def _unlike_a_plain_copy(permissions: Permissions, source: os.stat_result) -> Changes:
    user, group, mode = permissions
    changes: Changes = {}
    if user is not None and accounts.uid(user) != os.geteuid():
        changes["user"] = user
    if group is not None and accounts.gid(group) != os.getegid():
        changes["group"] = group
    if mode is not None and mode != stat.S_IMODE(source.st_mode):
        changes["mode"] = mode_text(mode)
    return changes


@state(manages=nothing, undo=Undo.FILES, in_image=InImage.RUNS)
def rename(
    ctx: Context, name: str, source: str, force: bool = False, makedirs: bool = False
) -> Outcome:
    """Move `source` to `name`, if it exists.

    Arguments:
        name: The new path.
        source: The old path.
        force: Replace what is at `name`. Otherwise the state succeeds and moves nothing.
    """
    path = absolute(os.path.expandvars(name))
    origin = os.path.expanduser(os.path.expandvars(source))
    if not os.path.lexists(origin):
        return Converged(f"{origin} has been moved already")
    if os.path.lexists(path) and not force:
        return Converged(f"{path} exists, and is not overwritten")
    require_apart(origin, path, follow_symlinks=False)

    def apply() -> Changes:
        ensure_parent(path.rstrip("/"), makedirs)
        if os.path.isdir(path) or os.path.isdir(origin) or _are_one_file(origin, path):
            files.remove(path)
        files.rename(origin, path)
        return {path: origin}

    return Pending({}, apply, f"move {origin} to {path}")


def _are_one_file(first: str, second: str) -> bool:
    """Renaming one hard link onto another does nothing."""
    return os.path.lexists(second) and os.path.samestat(os.lstat(first), os.lstat(second))
