"""file.keyvalue."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.outcome import Converged, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, named_file
from localsalt.modules.file import diffs
from localsalt.modules.file.arguments import absolute
from localsalt.modules.file.editing import open_text
from localsalt.modules.file.text import ended, split_lines


class Syntax(NamedTuple):
    """How the file writes a setting.

    Arguments:
        separator: What stands between a key and its value, with any spaces.
        uncomment: The characters that start a comment, such as `'# '`. A line that has been
            commented out with them may be brought back.
        key_ignore_case: Compare keys without regard to case.
        value_ignore_case: Compare values without regard to case.
    """

    separator: str = "="
    uncomment: str | None = None
    key_ignore_case: bool = False
    value_ignore_case: bool = False

    def key(self, text: str) -> str:
        return text.lower() if self.key_ignore_case else text

    def value(self, value: Any) -> str:
        return str(value).strip().lower() if self.value_ignore_case else str(value).strip()


class _Rewrite:
    """Goes through a file's lines, and notes each change in Salt's form."""

    def __init__(self, pairs: Mapping[str, Any], syntax: Syntax, count: int) -> None:
        self.pairs, self.syntax = pairs, syntax
        self.spellings = {syntax.key(key): key for key in pairs}
        self.allowed = dict.fromkeys(pairs, count)  # lines still wanted; below 0, any number
        self.seen: set[str] = set()
        self.diff: list[str] = []

    def is_wanted(self, line: str) -> bool:
        bare = line.lstrip(self.syntax.uncomment)
        return self.syntax.key(bare).startswith(tuple(self.spellings))

    def parts(self, bare: str) -> tuple[str, str, str]:
        """The key, separator and value of a line. A given key may hold the separator itself."""
        separator = self.syntax.separator
        for key in self.spellings:
            rest = bare[len(key) :]
            is_this = self.syntax.key(bare).startswith(key) and rest.startswith(separator)
            if separator in key and is_this:
                return bare[: len(key)], separator, rest.removeprefix(separator)
        return bare.partition(separator)

    def rewritten(self, line: str) -> str:
        bare = line.lstrip(self.syntax.uncomment)
        spelled, separator, present = self.parts(bare)
        key = self.spellings.get(self.syntax.key(spelled))
        if key is None or not separator:
            return line
        allowed, value = self.allowed[key], self.pairs[key]
        if bare != line and allowed <= 0:
            return line  # a comment, and none is needed
        self.seen.add(key)
        self.allowed[key] -= allowed > 0
        if bare == line and allowed and self.syntax.value(present) == self.syntax.value(value):
            return line
        self.diff.append(f"- {line}")
        if not allowed:
            return ""
        new = f"{spelled}{separator}{value}"
        note = "" if isinstance(value, str) else f" (from {type(value).__name__} type)"
        self.diff.append(f"+ {new}{note}\n")
        return f"{new}\n"

    def lacking(self) -> list[str]:
        return [
            f"{key}{self.syntax.separator}{value}\n"
            for key, value in self.pairs.items()
            if self.allowed[key] > 0 or (self.allowed[key] < 0 and key not in self.seen)
        ]

    def apply(self, text: str, prune: bool, append: bool, prepend: bool) -> str:
        lines = split_lines(text)
        pruned = [line for line in lines if prune and not self.is_wanted(line)]
        new = "".join(self.rewritten(line) for line in lines if not prune or self.is_wanted(line))
        lacking = self.lacking()
        if lacking and append:
            self.diff += ["- <EOF>\n", *(f"+ {line}" for line in lacking), "+ <EOF>\n"]
            new = ended(new) + "".join(lacking)
        elif lacking and prepend:
            self.diff[:0] = ["  <SOF>\n", *(f"+ {line}" for line in reversed(lacking))]
            new = "".join(reversed(lacking)) + new
        for line in pruned:
            self.diff.insert(1, f"- {line}")
        return new


def _pairs(key: str | None, value: Any, key_values: Any) -> dict[str, Any]:
    if key is not None and value is not None:
        if key_values is not None:
            raise UsageError("give key and value, or key_values, but not both")
        key_values = {key: value}
    if not isinstance(key_values, Mapping) or not key_values:
        raise UsageError("give key and value, or the mapping key_values")
    for name, item in key_values.items():
        if len(split_lines(f"{name}{item}".strip())) > 1:
            raise UsageError(f"the key {name!r} and its value must fit on one line")
    return {
        str(name): item.rstrip("\n") if isinstance(item, str) else item
        for name, item in key_values.items()
    }


@state(manages=named_file, undo=Undo.FILES, in_image=InImage.RUNS)
def keyvalue(
    ctx: Context,
    name: str,
    key: str | None = None,
    value: Any = None,
    key_values: Any = None,
    *,
    syntax: Syntax,
    count: int = 1,
    append_if_not_found: bool = False,
    prepend_if_not_found: bool = False,
    prune: bool = False,
    create_if_missing: bool = False,
    ignore_if_missing: bool = False,
    search_only: bool = False,
    show_changes: bool = True,
) -> Outcome:
    """Set keys to values, in a file that has one setting on each line.

    Arguments:
        key: The key to set.
        value: Its value.
        key_values: A mapping of several keys to their values, in place of `key` and `value`.
        count: How many lines may have each key. Later ones are removed, and -1 keeps all.
        append_if_not_found: Add a missing key at the end of the file. Without this or the next, a
            missing key stays missing.
        prepend_if_not_found: Add a missing key at the start of the file.
        prune: Remove every line that does not start with one of the keys.
        create_if_missing: Make the file if it does not exist.
        search_only: Refused if true: use a dry run.

    Example:
        /etc/shop.env:
          file.keyvalue:
            - key_values:
                CURRENCY: EUR
                TILLS: 3
            - append_if_not_found: true
            - create_if_missing: true
    """
    if search_only:
        raise UsageError("file.keyvalue does not support 'search_only': use a dry run")
    path, pairs = absolute(name), _pairs(key, value, key_values)
    if not syntax.separator:
        raise UsageError("the separator is empty")
    exists = os.path.exists(path)
    if not exists and ignore_if_missing and not create_if_missing:
        return Converged(f"File {path} does not exist")
    edit = open_text(path, missing_ok=create_if_missing)
    rewrite = _Rewrite(pairs, syntax, int(count))
    append = append_if_not_found or not exists
    edit = edit.to(rewrite.apply(edit.plain, prune, append, prepend_if_not_found))
    if not edit.changed:
        return Converged(f"File {path} is in the correct state")
    secret = ctx.secrets.found_in(edit.old + edit.new)
    diff = diffs.WITHHELD if secret else diffs.printable("".join(rewrite.diff))
    return Pending({"diff": diff} if show_changes else {}, lambda: edit.save(ctx), f"edit {path}")
