"""The settings of logrotate, in its main file and in those that it includes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import HostError, UsageError
from localsalt.core.registry import function
from localsalt.modules import _lines
from localsalt.modules.logrotate import syntax
from localsalt.modules.logrotate.syntax import Item

MAIN_FILE = "/etc/logrotate.conf"
# What logrotate itself skips in a folder that is included.
_TABOO = re.compile(r"(,v|~|\.(bak|cfsaved|disabled|swp|(dpkg|ucf)-\w+|rpm(new|orig|save)))$")


def _items(path: str, including: tuple[str, ...] = ()) -> Iterator[tuple[str, Item]]:
    """Each directive and block with its file, in the order in which logrotate reads them."""
    if os.path.realpath(path) in including:
        raise HostError(f"{path} includes itself")
    for item in syntax.parse(path, _lines.read(path)):
        yield path, item
        if item.keys == ["include"]:
            for included in _included(str(item.value)):
                yield from _items(included, (*including, os.path.realpath(path)))


def _included(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path]
    paths = (os.path.join(path, name) for name in sorted(os.listdir(path)))
    return [each for each in paths if os.path.isfile(each) and not _TABOO.search(each)]


@function
def show_conf(ctx: Context, conf_file: str = MAIN_FILE) -> dict[str, Any]:
    """Every directive and block; `include files` says which came from which included file."""
    conf: dict[str, Any] = {}
    for path, item in _items(conf_file):
        conf |= dict.fromkeys(item.keys, item.value)
        if item.keys == ["include"]:
            conf.setdefault("include files", {})
        elif path != conf_file:
            conf["include files"].setdefault(os.path.basename(path), []).extend(item.keys)
    return conf


@function
def get(ctx: Context, key: str, value: str | None = None, conf_file: str = MAIN_FILE) -> Any:
    """A directive or a log's block, or the directive `value` in that block. False if not set."""
    found = show_conf(ctx, conf_file).get(key, False)
    if not value:
        return found
    return found.get(value, False) if isinstance(found, dict) else False


def checked(directive: str, value: Any) -> Any:
    """`value` as `get` would return it once it is set."""
    _lines.word("logrotate directive", directive, forbidden="{}=")
    if value is None or value is False or value in ("", []):
        return False
    if directive in syntax.SCRIPTS:
        commands = value if isinstance(value, list) else _lines.split(str(value))
        script = [_lines.one_line("a script's line", command) for command in commands]
        if "endscript" in script:
            raise UsageError(f"the script of {directive} is given without its endscript")
        return script
    if isinstance(value, list | dict):
        raise UsageError(f"{directive} takes a word, a number or True, not {value!r}")
    return True if value is True else syntax.typed(_lines.one_line(directive, value))


@function
def set_(
    ctx: Context, key: str, value: Any, setting: Any = None, conf_file: str = MAIN_FILE
) -> bool:
    """Set the directive `key` to `value`, or `value` to `setting` in the block of the log `key`.

    True sets a flag, and False removes a directive. The file that has the key is the one edited.
    """
    if not os.path.isfile(conf_file):
        raise HostError(f"there is no file {conf_file}")
    path, item = place_of(key, conf_file)
    if item and isinstance(item.value, dict) != (setting is not None):
        needs = "needs a `setting`" if setting is None else "takes no `setting`"
        raise UsageError(f"{path}: {key} {needs}")
    old = _lines.read(path)
    if setting is None:
        new = _with_directive(old, item, key, checked(key, value))
    else:
        new = _with_block(old, item, key, str(value), checked(str(value), setting))
    if new != old:
        _lines.write(ctx, path, new)
    return True


def place_of(key: str, conf_file: str) -> tuple[str, Item | None]:
    """The file in which `key` is set last, and its item; or `conf_file`, where a new key goes."""
    found = [pair for pair in _items(conf_file) if key in pair[1].keys]
    return found[-1] if found else (conf_file, None)


def _with_directive(lines: list[str], item: Item | None, key: str, value: Any) -> list[str]:
    new = [] if value is False else syntax.directive_lines(key, value, in_block=False)
    if item is None:
        return [*new, *lines]  # first, or it would not reach the files that are included
    new = _comment_of(lines[item.start]) + new
    return [*lines[: item.start], *(new or [""]), *lines[item.end :]]


def _comment_of(line: str) -> list[str]:
    """The comment after a directive, as a line of its own: every logrotate reads that."""
    comment = re.search(r"\s(#.*)", line)
    return [line[: len(line) - len(line.lstrip())] + comment[1]] if comment else []


def _with_block(lines: list[str], item: Item | None, log: str, key: str, value: Any) -> list[str]:
    new = [] if value is False else syntax.directive_lines(key, value, in_block=True)
    if item is None:
        if set(_lines.one_line("a log's path", log)) & set("{}#") or log[:1].isalnum():
            raise UsageError(f"{log!r} is not the path of a log")
        return [*lines, f"{log} {{", *new, "}"] if new else lines
    opening = next(at for at in range(item.start, item.end) if "{" in lines[at].partition("#")[0])
    body = lines[item.start : opening + 1]
    if len(item.keys) == 1 and "#" not in "".join(body):
        body = [f"{log} {{"]
    position = opening + 1
    for inner in item.inner:
        body += filter(str.strip, lines[position : inner.start])  # comments
        if inner.keys == [key]:
            body, new = body + _comment_of(lines[inner.start]) + new, []
        elif _comment_of(lines[inner.start]):
            body += lines[inner.start : inner.end]
        else:
            body += syntax.directive_lines(inner.keys[0], inner.value, in_block=True)
        position = inner.end
    body += filter(str.strip, lines[position : item.end - 1])
    return [*lines[: item.start], *body, *new, lines[item.end - 1].strip(), *lines[item.end :]]
