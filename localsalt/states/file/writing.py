"""Brings one file to a given content, owner and mode, for managed, recurse and serialize."""

from __future__ import annotations

import contextlib
import os
import stat
from typing import Any

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.errors import CommandError, HostError, UsageError
from localsalt.core.outcome import Changes, Converged, Failed, Outcome, Pending
from localsalt.core.tuples import NamedTuple
from localsalt.fileserver.roots import DiskFile
from localsalt.host import files
from localsalt.modules._sources import holds
from localsalt.modules.file import backups, diffs, flags
from localsalt.modules.file.arguments import Permissions, mode_text, umask, words
from localsalt.modules.file.diffs import Content
from localsalt.states.file.common import ensure_parent, folder_mode

_LINK_REPLACED = "Replace symbolic link with regular file"


class Writing(NamedTuple):
    """How a file is put in place.

    Arguments:
        makedirs: Make the folders above the file, if they are missing.
        dir_mode: The mode of those folders. By default, whoever may use the file may enter them.
        backup: With `minion`, keep a copy of the old content, which `file.list_backups` lists.
        show_changes: Show a diff in the state's changes. A diff that holds a secret is never shown.
        show_diff: An older name for `show_changes`.
        new_file_diff: Show a diff for a new file too.
        follow_symlinks: If the path is a link, manage the file that it leads to. With False, new
            content replaces the link.
        attrs: The file's attributes, as the letters of `chattr`, such as `i`.
        check_cmd: A command, or a list of them, that must accept the new content before it is
            written. The path of a copy is added as its last argument. No shell is used.
        tmp_dir: The folder for that copy.
        tmp_ext: The end of that copy's name, such as `.conf`.
    """

    makedirs: bool = False
    dir_mode: Any = None
    backup: Any = ""
    show_changes: bool = True
    show_diff: bool = True
    new_file_diff: bool = False
    follow_symlinks: bool = True
    attrs: str | None = None
    check_cmd: Any = None
    tmp_dir: str | None = None
    tmp_ext: str = ""


class Encoding(NamedTuple):
    """How text becomes bytes.

    Arguments:
        encoding: The encoding in which text from the state, the pillar or the grains is written.
            The default is UTF-8.
        encoding_errors: What to do with a character that `encoding` lacks: `strict` fails,
            `replace` writes `?`, and `ignore` drops it.
    """

    encoding: str | None = None
    encoding_errors: str = "strict"

    def encode(self, text: str) -> bytes:
        try:
            if not self.encoding:
                return text.encode(errors="surrogateescape")
            return text.encode(self.encoding, self.encoding_errors)
        except UnicodeError:
            raise UsageError(
                f"the content cannot be written as {self.encoding or 'UTF-8'}"
            ) from None
        except LookupError as error:
            raise UsageError(str(error)) from None


class Wanted(NamedTuple):
    path: str
    content: Content | None  # None: whatever it holds, or nothing if it is new
    permissions: Permissions
    how: Writing
    from_source: bool = False
    secret: bool = False  # for text whose encoding hides a secret from a search of its bytes


def plan_file(ctx: Context, wanted: Wanted) -> Outcome:
    path, content, permissions, how, _, _ = wanted
    status = files.status(path, how.follow_symlinks)
    if status is None:
        return _plan_new(ctx, wanted)
    if not stat.S_ISREG(status.st_mode):
        return _plan_irregular(ctx, wanted, status)
    changes = permissions.differences(ctx, status)
    same = content is None or holds(path, content, status)
    if how.attrs is not None and flags.differ(path, how.attrs):
        changes["attrs"] = how.attrs
    if same and not changes:
        return Converged(f"File {path} is in the correct state")
    if same or content is None:
        return Pending(changes, lambda: _update(ctx, wanted, None, changes), f"update {path}")
    changes = {"diff": _diff(ctx, wanted, _on_disk(path, status), content), **changes}
    return Pending(changes, lambda: _update(ctx, wanted, content, changes), f"update {path}")


def _on_disk(path: str, status: os.stat_result) -> DiskFile:
    return DiskFile(files.resolve(path), status.st_mode, status.st_size)


def _diff(ctx: Context, wanted: Wanted, old: Content, new: Content) -> str:
    if wanted.secret:
        return diffs.WITHHELD
    return diffs.content_diff(ctx, old, new, wanted.how.show_changes and wanted.how.show_diff)


def _plan_new(ctx: Context, wanted: Wanted) -> Outcome:
    path, content = wanted.path, wanted.content
    if path.endswith("/"):
        return Failed(f"{path} ends with a slash, so it cannot be a file")
    predicted: Changes = {"newfile": path}
    made: Changes = {"new": f"file {path} created"} if content is None else {"diff": "New file"}
    if wanted.how.new_file_diff and content is not None and diffs.size_of(content):
        predicted = made = {"diff": _diff(ctx, wanted, b"", content)}
    return Pending(predicted, lambda: made | _create(ctx, wanted), f"create {path}")


def _create(ctx: Context, wanted: Wanted) -> Changes:
    path, content, permissions, how, from_source, _ = wanted
    attributes = permissions.attributes()
    if content is not None:
        _check(ctx, wanted, content)
    ensure_parent(
        path, how.makedirs, permissions._replace(mode=folder_mode(how.dir_mode, permissions.mode))
    )
    _put(path, content or b"", attributes, how)

    # Salt reports how the file differs from the private one that it starts out with.
    status, folder = os.stat(path), os.stat(os.path.dirname(path))
    first_group = folder.st_gid if folder.st_mode & stat.S_ISGID else os.getegid()
    changes: Changes = {}
    if attributes.uid not in (None, os.geteuid()):
        changes["user"] = permissions.user
    if attributes.gid not in (None, first_group):
        changes["group"] = permissions.group
    if (from_source or permissions.mode is not None) and stat.S_IMODE(status.st_mode) != 0o600:
        changes["mode"] = mode_text(status.st_mode)
    return changes | _set_flags(path, how.attrs)


def _update(ctx: Context, wanted: Wanted, content: Content | None, changes: Changes) -> Changes:
    path, how = wanted.path, wanted.how
    attributes = wanted.permissions.attributes()
    if content is not None:
        _check(ctx, wanted, content)
        backups.back_up(ctx, path, how.backup)
    before = "" if how.attrs is None else flags.letters_of(path)
    if set(before) & set("ia"):
        flags.change(path, remove="ia")  # they forbid any change, and this state manages them
    try:
        if content is None:
            files.set_attributes(path, attributes)
        else:
            _put(path, content, attributes, how)
    finally:
        _set_flags(path, how.attrs)
    return changes | {"attrs": {"old": before, "new": how.attrs}} if "attrs" in changes else changes


def _put(path: str, content: Content, attributes: files.Attributes, how: Writing) -> None:
    chunks = content if isinstance(content, bytes) else content.chunks()
    files.write(path, chunks, attributes, how.follow_symlinks)


def _set_flags(path: str, letters: str | None) -> Changes:
    if letters is None or not flags.differ(path, letters):
        return {}
    before = flags.letters_of(path)
    flags.assign(path, letters)
    return {"attrs": {"old": before, "new": letters}}


def _plan_irregular(ctx: Context, wanted: Wanted, status: os.stat_result) -> Outcome:
    path, content, permissions, how, _, _ = wanted
    is_link = stat.S_ISLNK(status.st_mode)
    if os.path.isdir(path) or not (is_link or content is None):
        kind = "a folder" if os.path.isdir(path) else "a device, pipe or socket"
        return Failed(f"{path} is {kind}, not a regular file")
    if content is None:
        changes = permissions.differences(ctx, status)
        if not changes:
            return Converged(f"File {path} is in the correct state")
        return Pending(
            changes,
            lambda: files.set_attributes(path, permissions.attributes(), how.follow_symlinks),
            f"update {path}",
        )

    return _plan_over_link(ctx, wanted, content)


def _plan_over_link(ctx: Context, wanted: Wanted, content: Content) -> Outcome:
    path, _, permissions, how, _, _ = wanted
    target = files.status(path)
    changes = {"diff": _LINK_REPLACED, **(permissions.differences(ctx, target) if target else {})}
    if target and stat.S_ISREG(target.st_mode) and not holds(path, content, target):
        with contextlib.suppress(HostError):  # what another user's link leads to is not shown
            changes["diff"] = _diff(ctx, wanted, _on_disk(path, target), content)

    def replace_link() -> Changes:
        _check(ctx, wanted, content)
        mode = permissions.mode
        if mode is None:
            mode = target.st_mode & 0o777 if target else 0o666 & ~umask()
        _put(path, content, permissions.attributes()._replace(mode=mode), how)
        return changes | _set_flags(path, how.attrs)

    return Pending(changes, replace_link, f"replace the link {path} with a file")


def _check(ctx: Context, wanted: Wanted, content: Content) -> None:
    """Run `check_cmd` on a private copy of the new content."""
    how = wanted.how
    if not how.check_cmd:
        return
    import tempfile

    folder = how.tmp_dir or tempfile.gettempdir()
    trial = os.path.join(folder, f"localsalt-check-{os.urandom(8).hex()}{how.tmp_ext or ''}")
    uid, gid, mode = wanted.permissions.attributes()
    if ctx.runas:
        uid = Permissions(ctx.runas).attributes().uid
    try:
        _put(trial, content, files.Attributes(uid, gid, (mode or 0) & 0o700 | 0o600), how)
        for command in as_list(how.check_cmd):
            _run_check(ctx, str(command), trial)
    finally:
        files.remove(trial)


def _run_check(ctx: Context, command: str, trial: str) -> None:
    from localsalt.host import commands

    try:
        argv = [*words(command), trial]
        done = commands.run(argv, runas=ctx.runas, merge_stderr=True, shown=ctx.secrets)
    except CommandError as error:
        raise HostError(f"check_cmd failed: {error}") from None
    if done.retcode:
        raise HostError(f"check_cmd refused the new content: {command}\n{done.stdout}".strip())
