"""The edits of file.line."""

from __future__ import annotations

import re
from typing import NamedTuple

from localsalt.core.errors import HostError, UsageError
from localsalt.modules.file.patterns import compiled, found_either_way
from localsalt.modules.file.text import line_end, split_lines

_MODES = ("ensure", "replace", "insert", "delete")


class LineEdit(NamedTuple):
    """Which line changes, and how.

    Arguments:
        content: The text of the line. Only `mode: delete` can do without it.
        match: The lines to replace or delete, as text or a regular expression. By default it is
            `content`.
        mode: `ensure`, `insert`, `replace` or `delete`. It must be given.
        location: `start` or `end`, for `mode: insert`.
        before: Put the content before the one line that matches this text or regular expression.
        after: Put the content after the one line that matches this text or regular expression.
        indent: Indent the content like its neighbour, or like the line that it replaces.
    """

    content: str | None = None
    match: str | None = None
    mode: str | None = None
    location: str | None = None
    before: str | None = None
    after: str | None = None
    indent: bool = True

    def apply(self, text: str) -> str:
        mode = str(self.mode).lower()
        if mode not in _MODES:
            raise UsageError(f"mode must be one of {', '.join(_MODES)}, not {self.mode!r}")
        if self.content is None and mode != "delete":
            raise UsageError(f"mode {mode} needs content")
        lines = self._fused(split_lines(text))
        if text.endswith(("\n", "\r")):
            lines.append("")  # the place after the last line
        if mode in ("replace", "delete"):
            lines = self._change_match(lines, mode)
        elif mode == "insert" and self.location:
            self._insert_at_edge(lines)
        else:
            self._place(lines, ensure=mode == "ensure")
        end = line_end(text)
        inner = (
            line if line.endswith(("\n", "\r")) else line.rstrip() + end for line in lines[:-1]
        )
        return "".join([*inner, *lines[-1:]])

    def _fused(self, lines: list[str]) -> list[str]:
        """Content of several lines counts as one line, so that it is found again."""
        wanted = [line.strip() for line in split_lines(str(self.content).strip())]
        at = 0
        while len(wanted) > 1 and at < len(lines):
            run = lines[at : at + len(wanted)]
            if [line.strip() for line in run] == wanted:
                lines[at : at + len(wanted)] = ["".join(run)]
            at += 1
        return lines

    def _like(self, model: str) -> str:
        """The content, indented as `model` is."""
        content = str(self.content)
        if not self.indent:
            return content
        return model[: len(model) - len(model.lstrip(" \t"))] + content.lstrip()

    def _is(self, line: str, model: str) -> bool:
        return line.rstrip() in (str(self.content).rstrip(), self._like(model).rstrip())

    def _change_match(self, lines: list[str], mode: str) -> list[str]:
        if self.match:
            compiled(self.match)
        pattern = self.match or (self.content if self.before is self.after is None else None)
        found = _matching(lines, pattern)
        if mode == "delete":
            unwanted = set(found)
            return [line for at, line in enumerate(lines) if at not in unwanted]
        for at in found:
            ending = "\n" if at + 1 < len(lines) else ""
            lines[at] = self._like(lines[at])
            if _matching([lines[at].rstrip() + ending], pattern):
                break  # it stays the first match, so no later run would come to the others
        return lines

    def _insert_at_edge(self, lines: list[str]) -> None:
        if self.location not in ("start", "end"):
            raise UsageError(f"location must be start or end, not {self.location!r}")
        content = str(self.content)
        if self.location == "start":
            if not lines or not self._is(lines[0], ""):
                lines.insert(0, content.rstrip() + line_end("".join(lines[:1])))
        elif not lines:
            lines.append(content)
        elif not self._is(last := next(filter(None, reversed(lines))), last):
            lines.append(self._like(lines[-1]))

    def _place(self, lines: list[str], ensure: bool) -> None:
        if self.before is None and self.after is None:
            raise UsageError("give before or after" + ("" if ensure else ", or location"))
        before = self._anchor(lines, "before", self.before)
        after = self._anchor(lines, "after", self.after)
        if before is not None and after is not None and ensure:
            self._ensure_between(lines, after, before)
        elif before is not None:
            model = lines[before - 1] if ensure else lines[before]
            if before == 0 or not self._is(lines[before - 1], model):
                lines.insert(before, self._like(model))
        elif after is None:
            raise HostError(f"no line matches {self.before or self.after!r}")
        elif after + 1 == len(lines) or not self._is(lines[after + 1], lines[after]):
            lines.insert(after + 1, self._like(lines[after]))

    def _anchor(self, lines: list[str], argument: str, pattern: str | None) -> int | None:
        """The one line that matches, apart from the content, which an earlier run has added."""
        found = _matching(lines, pattern)
        if len(found) > 1:
            found = [at for at in found if not self._is(lines[at], lines[at])] or found
        if len(found) > 1:
            raise HostError(
                f"{argument} {pattern!r} matches {len(found)} lines, and must match one"
            )
        return found[0] if found else None

    def _ensure_between(self, lines: list[str], after: int, before: int) -> None:
        if any(line.lstrip() == self.content for line in lines):
            return
        if before - after not in (1, 2):
            raise HostError("there must be at most one line between `after` and `before`")
        lines[after + 1 : before] = [self._like(lines[after])]


def _matching(lines: list[str], pattern: str | None) -> list[int]:
    if not pattern:
        return []
    return [n for n, line in enumerate(lines) if found_either_way(pattern, line, re.DOTALL)]
