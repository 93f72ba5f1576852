"""The rules that say which label a path has, and applying them to files."""

from __future__ import annotations

import os
import re
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.registry import function
from localsalt.host import commands, files, selinux
from localsalt.modules.selinux import semanage

_FILE_TYPES = {
    "a": "all files",
    "f": "regular file",
    "d": "directory",
    "c": "character device",
    "b": "block device",
    "s": "socket",
    "l": "symbolic link",
    "p": "named pipe",
}
_LISTED = re.compile(rf"(\S+)\s+({'|'.join(_FILE_TYPES.values())})\s+(\S+)")
_RELABELLED = re.compile(r"^Would relabel (.*) from (\S+) to (\S+)$", re.MULTILINE)
_PARTS = ("sel_user", "sel_role", "sel_type", "sel_level")


class Label(NamedTuple):
    """The parts of a label.

    Arguments:
        sel_type: The type, such as `httpd_sys_content_t`.
        sel_user: The SELinux user, such as `system_u`.
        sel_level: The level, such as `s0`.
    """

    sel_type: str | None = None
    sel_user: str | None = None
    sel_level: str | None = None

    @property
    def given(self) -> dict[str, str]:
        return {key: value for key, value in self._asdict().items() if value}

    def matches(self, rule: dict[str, str]) -> bool:
        return self.given.items() <= rule.items()


ANY = Label()


def _parts(label: str) -> dict[str, str]:
    if ":" not in label:  # the rule says that the path is never relabelled
        return {"sel_type": "<<none>>"}
    return dict(zip(_PARTS, label.split(":", 3), strict=False))


@function(pure=True)
def filetype_id_to_string(ctx: Context, filetype: str = "a") -> str:
    """The words for one of semanage's letters: a, f, d, c, b, s, l or p."""
    if filetype not in _FILE_TYPES:
        raise UsageError(f"filetype is one of {', '.join(_FILE_TYPES)}, not {filetype!r}")
    return _FILE_TYPES[filetype]


def rule(
    ctx: Context, name: str, filetype: str | None, only_local: bool = False
) -> dict[str, str] | None:
    """The rule for just this pattern. A local one overrides the policy's own."""
    kind = filetype_id_to_string(ctx, filetype) if filetype else None
    for is_local in (True,) if only_local else (True, False):
        for found in map(_LISTED.match, semanage.listed(ctx, "fcontext", is_local)):
            if found and found[1] == name and kind in (None, found[2]):
                return {"filespec": name, "filetype": found[2], **_parts(found[3])}
    return None


@function(needs_live=True)
def fcontext_get_policy(
    ctx: Context, name: str, filetype: str | None = None, label: Label = ANY
) -> dict[str, str] | None:
    """The rule for the pattern `name`; None if it has none, or none that fits the arguments."""
    found = rule(ctx, name, filetype)
    return found if found and label.matches(found) else None


@function(needs_live=True)
def fcontext_add_policy(
    ctx: Context, name: str, filetype: str | None = None, label: Label = ANY
) -> dict[str, Any]:
    """Give the paths that match the pattern `name` a label, in place of any rule for it."""
    filetype = filetype or "a"
    action = "modify" if rule(ctx, name, filetype) else "add"
    options = {"type": label.sel_type, "seuser": label.sel_user, "range": label.sel_level}
    return semanage.edit(ctx, "fcontext", action, name, ftype=filetype, **options)


@function(needs_live=True)
def fcontext_delete_policy(
    ctx: Context, name: str, filetype: str | None = None, label: Label = ANY
) -> dict[str, Any]:
    """Delete a rule that was added for the pattern `name`, if it fits the arguments."""
    filetype = filetype or "a"
    if not fcontext_get_policy(ctx, name, filetype, label):
        raise UsageError(f"there is no such rule for {name}")
    return semanage.edit(ctx, "fcontext", "delete", name, ftype=filetype)


def restorecon(path: str, recursive: bool, *flags: str) -> str:
    selinux.require_on()  # or restorecon does nothing, and succeeds
    argv = ["restorecon", *flags, *(["-R"] if recursive else []), "--", os.path.abspath(path)]
    return commands.check(argv).strip()


def mislabelled(path: str, recursive: bool, *flags: str) -> dict[str, Any]:
    """The parts of each label that restorecon would change, as `old` and `new` by path."""
    changes = {}
    for found, *both in _RELABELLED.findall(restorecon(path, recursive, "-n", "-v", *flags)):
        old, new = (_parts(label).items() for label in both)
        changes[found] = {"old": dict(sorted(old - new)), "new": dict(sorted(new - old))}
    return changes


def relabel(path: str, recursive: bool, *flags: str) -> dict[str, Any]:
    """Run restorecon so that a rollback can take it back. Returns the changes."""
    changes = mislabelled(path, recursive, *flags)
    for journal in files.open_journals():
        for changing in changes:
            journal.note(changing, content=False)
    restorecon(path, recursive, *flags)
    return changes


@function(needs_live=True)
def fcontext_policy_is_applied(ctx: Context, name: str, recursive: bool = False) -> str:
    """What restorecon would change at the path `name`; empty if nothing."""
    return restorecon(name, recursive, "-n", "-v")


@function(needs_live=True)
def fcontext_apply_policy(ctx: Context, name: str, recursive: bool = False) -> dict[str, Any]:
    """Give the path `name` its policy's whole label, and return the `changes`."""
    return {"retcode": 0, "stdout": "", "stderr": "", "changes": relabel(name, recursive, "-F")}
