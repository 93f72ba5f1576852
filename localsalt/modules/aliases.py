"""Mail aliases in /etc/aliases, or in the file that the option `aliases.file` names.

`newaliases` is run after a change, if the host has it.
"""

from __future__ import annotations

import os
import re
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.errors import UsageError
from localsalt.core.registry import function
from localsalt.host import commands, files
from localsalt.modules import _lines

_ENTRY = re.compile(r"([^\s:#][^:#]*?)\s*:\s*(.*?)(\s+#.*)?\s*")


class _Entry(NamedTuple):
    text: str
    alias: str | None = None  # None for a comment or a blank line
    target: str = ""
    comment: str = ""


def _path(ctx: Context) -> str:
    return str(ctx.call("config.option", "aliases.file") or "/etc/aliases")


def _entry(alias: str, target: str, comment: str) -> _Entry:
    return _Entry(f"{alias}: {target}{comment}", alias, target, comment)


def _read(ctx: Context) -> list[_Entry]:
    entries: list[_Entry] = []
    for line in _lines.read(_path(ctx)):
        more = line.partition("#")[0].strip()
        if more and line[0].isspace() and entries and entries[-1].alias:
            last = entries.pop()
            target = f"{last.target} {more}".lstrip()
            entries.append(last._replace(text=f"{last.text}\n{line}", target=target))
        elif found := _ENTRY.fullmatch(line):
            entries.append(_entry(*found.groups("")))
        else:
            entries.append(_Entry(line))
    return entries


def _write(ctx: Context, entries: list[_Entry]) -> None:
    path = _path(ctx)
    mode = None if os.path.exists(path) else 0o644
    _lines.write(ctx, path, (entry.text for entry in entries), files.Attributes(mode=mode))
    if commands.which("newaliases") and (done := commands.run(["newaliases"])).retcode:
        ctx.warn(f"{path} has changed, but newaliases failed: {done.stderr.strip()}")


def _target(target: Any) -> str:
    text = _lines.one_line("an alias's target", ", ".join(map(str, as_list(target))))
    if not text or re.search(r"(^|\s)#", text):
        raise UsageError(f"{text!r} is not a valid target for an alias")
    return text


@function
def list_aliases(ctx: Context) -> dict[str, str]:
    """The target of each alias."""
    return {entry.alias: entry.target for entry in _read(ctx) if entry.alias}


@function
def get_target(ctx: Context, alias: str) -> str:
    """An alias's target; empty if there is no such alias."""
    return list_aliases(ctx).get(alias, "")


@function
def has_target(ctx: Context, alias: str, target: Any) -> bool:
    """Whether an alias has just this target, or this list of targets."""
    return get_target(ctx, alias) == _target(target)


@function
def set_target(ctx: Context, alias: str, target: Any) -> bool:
    """Point an alias at a target, or at a list of them."""
    alias = _lines.word("alias", alias, forbidden=":#")
    if not has_target(ctx, alias, target):
        entries = _read(ctx)
        found = [at for at, entry in enumerate(entries) if entry.alias == alias]
        new = _entry(alias, _target(target), entries[found[0]].comment if found else "")
        _write(ctx, _lines.replaced(entries, found, [new]))
    return True


@function
def rm_alias(ctx: Context, alias: str) -> bool:
    """Remove an alias."""
    if alias in list_aliases(ctx):
        _write(ctx, [entry for entry in _read(ctx) if entry.alias != alias])
    return True
