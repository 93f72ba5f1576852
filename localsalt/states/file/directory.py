"""file.directory."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import HostError, UsageError, suggestion
from localsalt.core.outcome import Changes, Converged, Failed, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import Attributes, Content, InImage, Managed, Undo
from localsalt.core.tuples import NamedTuple
from localsalt.host import files
from localsalt.modules.file.arguments import Owner, Permissions, absolute, parse_mode
from localsalt.modules.file.changing import require_apart
from localsalt.states.file import cleaning
from localsalt.states.file.common import WINDOWS, ensure_parent, folder_path

_RECURSE_WORDS = ("user", "group", "mode", "ignore_files", "ignore_dirs", "silent")


class Descending(NamedTuple):
    """What is done below the folder.

    Arguments:
        recurse: A list of what is also set on everything below the folder: `user`, `group` and
            `mode`. Add `ignore_files` or `ignore_dirs` to leave those out, or `silent` for a
            shorter report.
        max_depth: How many levels `recurse` goes down. It cannot be used with `clean`.
        file_mode: The mode of the files below, if `recurse` lists `mode`. Without it, they get the
            folder's mode.
        follow_symlinks: Change what a link leads to, and not the link. Another user's link is never
            followed to something that that user does not own.
        children_only: Leave the owner and mode of the folder itself alone, if it exists.
        clean: Remove everything in the folder, except what is managed by a file state that this one
            requires.
        exclude_pat: What `clean` spares: a glob, or `E@` and a regular expression, for the path
            below the folder.
    """

    recurse: Any = None
    max_depth: int | None = None
    file_mode: Any = None
    follow_symlinks: bool = False
    children_only: bool = False
    clean: bool = False
    exclude_pat: Any = None


class Replacing(NamedTuple):
    """What happens to a file or link that is in the way.

    Arguments:
        force: Remove a file or link that is in the way, or an earlier backup.
        backupname: Rename a file that is in the way to this.
        allow_symlink: Accept a link to a folder in place of the folder, unless `force` is set.
    """

    force: bool = False
    backupname: str | None = None
    allow_symlink: bool = True


class _Fix(NamedTuple):
    path: str
    real: str
    permissions: Permissions
    changes: Changes


def everything_in(top: str) -> Iterator[Managed]:
    """A tree in which a new name, mode or owner anywhere is a change."""
    for folder, folders, names in os.walk(top):
        yield Content(folder)
        for entry in (*folders, *names):
            yield Attributes(os.path.join(folder, entry))


def _the_folder(ctx: Context, name: str, below: Descending) -> Iterator[Managed]:
    """Its mode, owner and presence; with `clean` or `recurse`, also names and modes inside."""
    yield Attributes(name)
    if below.clean or below.recurse:
        yield from everything_in(absolute(name))


@state(refuses=WINDOWS, manages=_the_folder, undo=Undo.FILES, in_image=InImage.RUNS)
def directory(
    ctx: Context,
    name: str,
    *,
    dir_mode: Any = None,
    mode: Any = None,
    makedirs: bool = False,
    owner: Owner,
    below: Descending,
    replacing: Replacing,
) -> Outcome:
    """Make a folder, with its owner and mode.

    Arguments:
        name: The path of the folder.
        dir_mode: The mode of the folder, and of those that `makedirs` makes.
        mode: Another name for `dir_mode`.

    Example:
        /srv/shop/uploads:
          file.directory:
            - user: www-data
            - group: www-data
            - dir_mode: '0750'
            - file_mode: '0640'
            - recurse: [user, group, mode]
            - makedirs: true
    """
    path = folder_path(absolute(name))
    permissions = owner.with_mode(dir_mode or mode)
    _check_arguments(permissions, below)
    in_the_way = os.path.islink(path) and (replacing.force or not replacing.allow_symlink)
    if in_the_way or (os.path.lexists(path) and not os.path.isdir(path)):
        return _plan_replacement(path, permissions, replacing)
    return plan_folder(ctx, path, permissions, makedirs, below)


def _check_arguments(permissions: Permissions, below: Descending) -> None:
    if below.max_depth is not None and below.clean:
        raise UsageError("max_depth cannot be used with clean")
    if not below.recurse:
        return
    if not isinstance(below.recurse, list):
        raise UsageError(f"recurse must be a list of {', '.join(_RECURSE_WORDS)}")
    for word in below.recurse:
        if word not in _RECURSE_WORDS:
            raise UsageError(f"recurse cannot do {word!r}{suggestion(str(word), _RECURSE_WORDS)}")
    if "ignore_files" in below.recurse and "ignore_dirs" in below.recurse:
        raise UsageError("recurse cannot have both ignore_files and ignore_dirs")


def plan_folder(
    ctx: Context, path: str, permissions: Permissions, makedirs: bool, below: Descending
) -> Outcome:
    if not os.path.isdir(path):
        return _plan_new(path, permissions, makedirs)
    status = os.stat(path, follow_symlinks=below.follow_symlinks)
    own = {} if below.children_only else permissions.differences(ctx, status)
    fixes = _fixes_below(ctx, path, permissions, below) if below.recurse else []
    strays = cleaning.strays(ctx, path, (), below.exclude_pat) if below.clean else []
    if not (own or fixes or strays):
        return Converged(f"The directory {path} is in the correct state")
    predicted: Changes = {fix.path: fix.changes for fix in fixes}
    predicted |= {stray: {"removed": "Removed due to clean"} for stray in strays}
    # With `recurse`, Salt lists for the folder itself only what it also sets below.
    listed = {key: own[key] for key in own if not below.recurse or key in below.recurse}
    if listed or not predicted:
        predicted[path] = listed or own

    def apply() -> Changes:
        changes = predicted | own
        if own:
            files.set_attributes(path, permissions.attributes(), below.follow_symlinks)
        if "silent" in (below.recurse or ()):
            changes = {"recursion": "Changes silenced"}
        changes |= _apply_fixes(fixes)
        return changes | {"removed": cleaning.remove_all(strays)} if strays else changes

    return Pending(predicted, apply, f"update {path}")


def _plan_new(path: str, permissions: Permissions, makedirs: bool) -> Pending:
    changes = {path: {"directory": "new"}}

    def create() -> Failed | None:
        attributes = permissions.attributes()
        try:
            ensure_parent(path, makedirs, permissions)
        except HostError as error:
            return Failed(str(error), changes)  # as in Salt, it lists what it set out to make
        files.make_folders(path, attributes)
        return None

    return Pending(changes, create, f"create {path}")


def _fixes_below(ctx: Context, top: str, permissions: Permissions, below: Descending) -> list[_Fix]:
    words = below.recurse
    for_folders = Permissions(
        *(value if key in words else None for key, value in permissions._asdict().items())
    )
    for_files = for_folders
    if "mode" in words and below.file_mode:
        for_files = for_folders._replace(mode=parse_mode(below.file_mode))
    for key in ("user", "group"):
        if key in words and getattr(permissions, key) is None:
            ctx.warn(f"{top}: recurse lists {key}, but no {key} is given")
    fixes = []
    for path, real, status in cleaning.walk_through(top, below.max_depth):
        is_folder = cleaning.is_folder(real, status)
        if ("ignore_dirs" if is_folder else "ignore_files") in words:
            continue
        if below.follow_symlinks and stat.S_ISLNK(status.st_mode):
            try:
                status = os.stat(real := files.resolve(real))
            except (HostError, OSError) as error:
                if isinstance(error, HostError):
                    ctx.warn(str(error))
                continue
        wanted = for_folders if is_folder else for_files
        if changes := wanted.differences(ctx, status):
            fixes.append(_Fix(path, real, wanted, changes))
    return sorted(fixes, key=lambda fix: (os.path.dirname(fix.path), os.path.isdir(fix.real)))


def _apply_fixes(fixes: list[_Fix]) -> Changes:
    attributes = {wanted: wanted.attributes() for wanted in {fix.permissions for fix in fixes}}
    changes: Changes = {}
    for fix in fixes:
        try:
            files.set_attributes(fix.real, attributes[fix.permissions], follow_symlinks=False)
        except FileNotFoundError:
            continue  # folders in use change while they are walked
        changes |= fix.changes
    return changes


def _plan_replacement(path: str, permissions: Permissions, replacing: Replacing) -> Outcome:
    kind = "Symlink" if os.path.islink(path) and not os.path.isfile(path) else "File"
    made: Changes = {path: {"directory": "new"}}
    backup = replacing.backupname and os.path.join(os.path.dirname(path), replacing.backupname)
    if backup:
        require_apart(path, backup, follow_symlinks=False)
        predicted = {"backup": f"{path} would be renamed to {backup}"}
        if os.path.lexists(backup):
            if not replacing.force:
                return Failed(f"the backup {backup} exists already; set force to replace it")
            predicted["forced"] = f"Existing file at backup path {backup} would be removed"
    elif replacing.force:
        predicted = {"forced": f"{kind} would be forcibly replaced"}
    else:
        return Failed(f"{path} is a {kind.lower()}, not a folder; set force or backupname")

    def apply() -> Changes:
        attributes = permissions.attributes()
        files.remove(backup or path)
        if backup:
            files.rename(path, backup)
        files.make_folders(path, attributes)
        return made if backup else {"forced": f"{kind} was forcibly replaced", **made}

    return Pending(predicted | made, apply, f"replace {path} with a folder")
