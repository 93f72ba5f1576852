"""The file system table, /etc/fstab."""

from __future__ import annotations

import os
import re
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.errors import HostError, UsageError
from localsalt.core.registry import function
from localsalt.modules import _lines

FSTAB = "/etc/fstab"
# One device of these kinds may be mounted in many places, so the mount point tells entries apart.
_KNOWN_BY_PLACE = re.compile(
    r"none|(dev)?tmpfs|ramfs|sysfs|proc|fusectl|debugfs|securityfs|cgroup|nfs4?|glusterfs|btrfs|ceph"
)


class Entry(NamedTuple):
    """Its fields are unescaped."""

    device: str
    name: str
    fstype: str
    opts: str = "defaults"
    dump: str = "0"
    pass_num: str = "0"

    @property
    def options(self) -> list[str]:
        return self.opts.split(",")

    def line(self) -> str:
        return "{}\t\t{}\t{}\t{}\t{} {}".format(*map(escaped, self))

    def agrees(self, other: Entry, fields: Any = None) -> bool:
        ours, theirs = (
            each._replace(name=mount_point(each.name), opts=",".join(sorted(each.options)))
            for each in (self, other)
        )
        return all(getattr(ours, key) == getattr(theirs, key) for key in fields or self._fields)


class Edit(NamedTuple):
    verdict: str  # new, change or present
    lines: list[str]


def escaped(text: str) -> str:
    return text.replace(" ", r"\040").replace("\t", r"\011")


def unescaped(text: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), text.replace("\\ ", " "))


def mount_point(name: str) -> str:
    return unescaped(name).rstrip("/") or name[:1]


def new_entry(name: str, device: str, fstype: str, opts: Any, dump: Any, pass_num: Any) -> Entry:
    options = ",".join(map(str, as_list(opts))) or "defaults"
    given = Entry(device, name, fstype, options, str(dump), str(pass_num))
    for key, value in given._asdict().items():
        valid = value and _lines.one_line(key, value)[:1] not in ("", "-", "#")
        if not valid or (key in ("dump", "pass_num") and not value.isdecimal()):
            raise UsageError(f"{value!r} is not a valid {key} for a mount")
    return Entry(*(unescaped(value.strip()) for value in given))._replace(name=mount_point(name))


def _parsed(line: str) -> Entry | None:
    fields = re.split(r"(?:^|\s)#", line, maxsplit=1)[0].split()
    return Entry(*map(unescaped, fields)) if 3 <= len(fields) <= 6 else None


def entries(config: str) -> list[Entry]:
    return list(filter(None, map(_parsed, _lines.read(config))))


def with_entry(config: str, entry: Entry, match_on: Any = "auto", keep: bool = False) -> Edit:
    """With `keep`, an entry that matches is not changed."""
    if match_on == "auto":
        match_on = "name" if _KNOWN_BY_PLACE.fullmatch(entry.fstype) else "device"
    fields = as_list(match_on)
    if not fields or not all(field in Entry._fields for field in fields):
        raise UsageError(f"match_on takes auto, or any of {', '.join(Entry._fields)}")
    lines = _lines.read(config)
    found = {
        at: old for at, old in enumerate(map(_parsed, lines)) if old and entry.agrees(old, fields)
    }
    if found and (keep or any(map(entry.agrees, found.values()))):
        return Edit("present", lines)
    comments = [comment[0] for at in found if (comment := re.search(r"\s+#.*", lines[at]))]
    line = entry.line() + "".join(comments)
    return Edit("change" if found else "new", _lines.replaced(lines, list(found), [line]))


def without_entry(config: str, name: str, device: str | None) -> list[str] | None:
    """The lines that remain; None if there is no such entry."""
    unwanted = Entry(unescaped(device or ""), name, "")
    fields = ("name", "device") if device else ("name",)
    lines = _lines.read(config)
    kept = [x for x in lines if not ((old := _parsed(x)) and unwanted.agrees(old, fields))]
    return None if kept == lines else kept


def save(ctx: Context, config: str, lines: list[str]) -> None:
    if not os.path.isfile(config):
        raise HostError(f"there is no file system table {config}")
    _lines.write(ctx, config, lines)


@function
def fstab(ctx: Context, config: str = FSTAB) -> dict[str, dict[str, Any]]:
    """The entries by mount point. One that is repeated gets an underscore more each time."""
    listed: dict[str, dict[str, Any]] = {}
    for entry in entries(config):
        name = escaped(entry.name)
        while name in listed:
            name += "_"
        listed[name] = {
            "device": escaped(entry.device),
            "fstype": entry.fstype,
            "opts": entry.options,
            "dump": entry.dump,
            "pass": entry.pass_num,
        }
    return listed


@function
def set_fstab(
    ctx: Context,
    name: str,
    device: str,
    fstype: str,
    opts: Any = "defaults",
    dump: int = 0,
    pass_num: int = 0,
    config: str = FSTAB,
    test: bool = False,
    match_on: Any = "auto",
    not_change: bool = False,
) -> str:
    """Add or change an entry. Returns `new`, `change` or `present`; `test` writes nothing."""
    entry = new_entry(name, device, fstype, opts, dump, pass_num)
    edit = with_entry(config, entry, match_on, not_change)
    if edit.verdict != "present" and not test:
        save(ctx, config, edit.lines)
    return edit.verdict


@function
def rm_fstab(ctx: Context, name: str, device: str | None, config: str = FSTAB) -> bool:
    """Remove the entry of a device at a mount point."""
    if (lines := without_entry(config, name, device)) is not None:
        save(ctx, config, lines)
    return True
