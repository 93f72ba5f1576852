"""Edits text files in place."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.errors import HostError, UsageError
from localsalt.core.registry import function
from localsalt.host import files
from localsalt.host.paths import open_regular
from localsalt.modules.file import diffs, text
from localsalt.modules.file.lines import LineEdit
from localsalt.modules.file.text import Block, Substitution


class Edit(NamedTuple):
    """A file's text before and after. Bytes that are not UTF-8 come through unharmed."""

    path: str
    old: str
    new: str
    encoding: str | None = None

    @property
    def changed(self) -> bool:
        return self.old != self.new

    @property
    def plain(self) -> str:
        """The old text, without its byte order mark and with LF for each CRLF."""
        return text.plain(self.old)

    def to(self, plain: str) -> Edit:
        """The edit that gives this text, with the file's own byte order mark and line ends."""
        return self._replace(new=text.saved_like(self.old, plain))

    def diff(self, ctx: Context) -> str:
        if not self.changed:
            return ""
        return diffs.lines_diff(ctx, text.split_lines(self.old), text.split_lines(self.new))

    def save(self, ctx: Context, backup: Any = None, in_place: bool = False) -> None:
        """`backup` is the suffix of a copy of the old file."""
        if not self.changed:
            return
        try:
            content = self.new.encode(self.encoding or "utf-8", "surrogateescape")
        except UnicodeError:
            raise UsageError(f"the new text cannot be written as {self.encoding}") from None
        status = files.status(self.path)
        if backup and status:
            self._back_up(".bak" if backup is True else str(backup), status)
        files.write(self.path, content, in_place=in_place or bool(status and status.st_nlink > 1))
        ctx.forget_facts()

    def _back_up(self, suffix: str, status: os.stat_result) -> None:
        real = files.resolve(self.path)
        attributes = files.attributes_of(status)
        if os.geteuid() != 0:
            attributes = files.Attributes(mode=attributes.mode)
        with open_regular(real) as old:
            files.write(real + suffix, old.read(), attributes, follow_symlinks=False)
        if os.path.islink(self.path):
            files.symlink(self.path + suffix, os.readlink(self.path) + suffix)


def open_text(path: str, encoding: str | None = None, missing_ok: bool = False) -> Edit:
    """An edit that changes nothing yet."""
    path = os.path.expanduser(path)
    if not os.path.isfile(path):
        if missing_ok and not os.path.exists(path):
            return Edit(path, "", "", encoding)
        raise HostError(f"{path} {'is not a file' if os.path.exists(path) else 'does not exist'}")
    with open_regular(path) as stream:
        content = stream.read()
    encoding = text.exact_encoding(content, encoding)
    if not encoding and diffs.is_binary(content):
        raise HostError(f"{path} is not a text file")
    try:
        old = content.decode(encoding or "utf-8", "surrogateescape")
    except (UnicodeError, LookupError) as error:
        raise HostError(f"{path} cannot be read as {encoding}: {error}") from None
    return Edit(path, old, old, encoding)


def edited(edit: Edit, change: Callable[[str], str]) -> Edit:
    """The edit that `change` makes of the plain text."""
    try:
        return edit.to(change(edit.plain))
    except HostError as error:
        raise HostError(f"{edit.path}: {error}") from None


def dated_suffix(backup: Any) -> str | None:
    return time.strftime(".%Y-%m-%d-%H-%M-%S") if backup else None


@function
def replace(
    ctx: Context,
    path: str,
    pattern: str,
    repl: Any,
    *,
    substitution: Substitution,
    backup: Any = ".bak",
    dry_run: bool = False,
    search_only: bool = False,
    show_changes: bool = True,
    ignore_if_missing: bool = False,
    preserve_inode: bool = False,
) -> str | bool:
    """Replace what a regular expression matches, as the state does; returns the diff."""
    if ignore_if_missing and not os.path.exists(os.path.expanduser(path)):
        return False
    edit = open_text(path, substitution.encoding)
    if search_only:
        return substitution.found_in(pattern, edit.old)
    edit = edit._replace(new=substitution.apply(pattern, repl, edit.old))
    if not dry_run:
        edit.save(ctx, backup, preserve_inode)
    return edit.diff(ctx) if show_changes else edit.changed


@function
def search(
    ctx: Context,
    path: str,
    pattern: str,
    flags: Any = re.MULTILINE.value,
    bufsize: Any = 1,
    ignore_if_missing: bool = False,
    multiline: bool = False,
) -> bool:
    """Whether a regular expression matches anywhere in a file, which is always read whole."""
    if ignore_if_missing and not os.path.exists(os.path.expanduser(path)):
        return False
    substitution = Substitution(flags=[*as_list(flags), re.MULTILINE if multiline else 0])
    return substitution.found_in(pattern, open_text(path).old)


@function
def line(
    ctx: Context,
    path: str,
    content: str | None = None,
    match: str | None = None,
    mode: str | None = None,
    location: str | None = None,
    before: str | None = None,
    after: str | None = None,
    show_changes: bool = True,
    backup: bool = False,
    quiet: bool = False,
    indent: bool = True,
) -> str | bool:
    """Ensure, replace, insert or delete one line, as the state does; returns the diff or False."""
    if quiet and not os.path.isfile(os.path.expanduser(path)):
        return False
    change = LineEdit(content, match, mode, location, before, after, indent)
    edit = edited(open_text(path), change.apply)
    edit.save(ctx, dated_suffix(backup))
    return (show_changes and edit.diff(ctx)) or edit.changed


@function
def blockreplace(
    ctx: Context,
    path: str,
    marker_start: str = text.MARKER_START,
    marker_end: str = text.MARKER_END,
    content: str = "",
    *,
    block: Block,
    backup: Any = ".bak",
    dry_run: bool = False,
    show_changes: bool = True,
    append_newline: bool | None = False,
) -> str | bool:
    """Replace what stands between two marker lines, as the state does; returns the diff."""
    markers = text.Markers(marker_start, marker_end)
    edit = edited(open_text(path), lambda old: block.apply(old, markers, content, append_newline))
    if not dry_run:
        edit.save(ctx, backup)
    return edit.diff(ctx) if show_changes else edit.changed


@function
def comment_line(
    ctx: Context, path: str, regex: str, char: str = "#", cmnt: bool = True, backup: Any = ".bak"
) -> str | bool:
    """Comment out (without `cmnt`, uncomment) matching lines; returns their diff or False."""
    change = text.commented if cmnt else text.uncommented
    edit = edited(open_text(path), lambda old: change(old, regex, char))
    edit.save(ctx, backup)
    pairs = zip(text.split_lines(edit.old), text.split_lines(edit.new), strict=False)
    differing = [pair for pair in pairs if pair[0] != pair[1]]
    return diffs.lines_diff(ctx, [a for a, _ in differing], [b for _, b in differing]) or False


@function
def comment(ctx: Context, path: str, regex: str, char: str = "#", backup: Any = ".bak") -> Any:
    """Comment out the lines that match."""
    return comment_line(ctx, path, regex, char, True, backup)


@function
def uncomment(ctx: Context, path: str, regex: str, char: str = "#", backup: Any = ".bak") -> Any:
    """Uncomment the lines that match."""
    return comment_line(ctx, path, regex, char, False, backup)


def _given_lines(lines: tuple[Any, ...], args: Any) -> tuple[str, int]:
    given = lines if args is None else as_list(args)
    return "".join(f"{item}\n" for item in given), len(given)


@function
def append(ctx: Context, path: str, *lines: Any, args: Any = None) -> str:
    """Add lines at the end of a file. Give a line that holds `=` in the list `args`."""
    addition, count = _given_lines(lines, args)
    edited(open_text(path), lambda old: text.ended(old) + addition).save(ctx)
    return f'Wrote {count} lines to "{path}"'


@function
def prepend(ctx: Context, path: str, *lines: Any, args: Any = None) -> str:
    """Add lines at the start of a file, which is made if need be."""
    addition, count = _given_lines(lines, args)
    edited(open_text(path, missing_ok=True), lambda old: addition + old).save(ctx)
    return f'Prepended {count} lines to "{path}"'


@function
def write(ctx: Context, path: str, *lines: Any, args: Any = None) -> str:
    """Make the lines a file's whole content."""
    content, count = _given_lines(lines, args)
    files.write(os.path.expanduser(path), content)
    ctx.forget_facts()
    return f'Wrote {count} lines to "{path}"'
