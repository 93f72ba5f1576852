"""Reading and writing the system's line-based files, and checking the text that goes into them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeVar

from localsalt.core.context import Context
from localsalt.core.data import leaves
from localsalt.core.errors import UsageError
from localsalt.host import files

T = TypeVar("T")


def split(text: str) -> list[str]:
    """Unlike `splitlines`, this does not break at a form feed or a Unicode separator."""
    lines = text.replace("\r\n", "\n").split("\n")
    return lines if lines[-1] else lines[:-1]


def join(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def read(path: str) -> list[str]:
    """No lines if there is no such file."""
    return split((files.read_text(path) or "").removeprefix("\ufeff"))


def saved_like(old: str, lines: Iterable[str]) -> str:
    """The text of `lines`, with the byte order mark and line ends of the text `old`."""
    from localsalt.modules.file import text

    return text.saved_like(old, join(lines))


def write(
    ctx: Context, path: str, lines: Iterable[str], attributes: files.Attributes = files.KEEP
) -> None:
    """Give a file these lines. It keeps its byte order mark and its line ends."""
    files.write(path, saved_like(files.read_text(path) or "", lines), attributes)
    ctx.forget_facts()


def one_line(what: str, value: Any) -> str:
    """`value` as text that cannot start a line of its own."""
    text = str(value).strip()
    if any(character in text for character in "\n\r\0"):
        raise UsageError(f"{what} must be a single line, not {text!r}")
    return text


def word(what: str, value: Any, forbidden: str = "") -> str:
    """`value` as one field of a line, or as an operand of a program."""
    text = one_line(what, value)
    if len(text.split()) != 1 or text.startswith(("-", "#")) or set(text) & set(forbidden):
        raise UsageError(f"{text!r} is not a valid {what}")
    return text


def discreet(ctx: Context, changes: dict[str, Any]) -> dict[str, Any]:
    """`changes` without any old and new value of which one is a secret: so was the other."""
    from localsalt.modules.file.diffs import WITHHELD

    if changes.keys() in ({"before", "after"}, {"old", "new"}):
        secret = any(ctx.secrets.found_in(str(value)) for value in leaves(changes))
        return dict.fromkeys(changes, WITHHELD) if secret else changes
    return {k: discreet(ctx, v) if isinstance(v, dict) else v for k, v in changes.items()}


def replaced(lines: list[T], indexes: list[int], new: list[T]) -> list[T]:
    """`new` in place of the first of `indexes` and the others dropped; without any, at the end."""
    at = indexes[0] if indexes else len(lines)
    kept = [line for index, line in enumerate(lines) if index not in indexes]
    return [*kept[:at], *new, *kept[at:]]
