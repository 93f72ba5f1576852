"""Edits of a file's text, free of any reading or writing."""

from __future__ import annotations

import codecs
import re
from typing import Any, AnyStr, NamedTuple

from localsalt.core.errors import HostError, UsageError
from localsalt.modules.file.patterns import compiled

MARKER_START = "#-- start managed zone --"
MARKER_END = "#-- end managed zone --"
BOM = "\ufeff"
_WIDE_MARKS = {
    "utf-32-le": codecs.BOM_UTF32_LE,  # before UTF-16's, with which it starts
    "utf-32-be": codecs.BOM_UTF32_BE,
    "utf-16-le": codecs.BOM_UTF16_LE,
    "utf-16-be": codecs.BOM_UTF16_BE,
}
# How a regular expression or its replacement may spell a carriage return, and a byte order mark.
_NAMES_CR = r"(?i:\r|(?<!\\)(?:\\\\)*\\(?:(?-i:r)|x0d|015|u000d))"
_NAMES_BOM = r"(?i)\ufeff|\\ufeff|\\xef\\xbb\\xbf|\\357\\273\\277"


def exact_encoding(content: bytes, encoding: str | None) -> str | None:
    """An encoding that leaves a byte order mark in the text, and so writes back what it read."""
    try:
        family = codecs.lookup(encoding).name if encoding else None
    except LookupError:
        return encoding  # reading with it gives the error
    if family == "utf-8-sig" and content:
        return "utf-8"
    for exact, mark in _WIDE_MARKS.items():
        if content.startswith(mark) and family in (None, exact[:6]):
            return exact
    return encoding


def plain(text: str) -> str:
    """A file's text as edits see it: with no byte order mark, and LF for each CRLF."""
    return text.removeprefix(BOM).replace("\r\n", "\n")


def saved_like(old: str, new: str) -> str:
    """The plain text `new`, with the byte order mark and the line ends of the file's text `old`."""
    mark = BOM if old.startswith(BOM) else ""
    if "\r\n" not in old:
        return mark + new
    if old.count("\r\n") == old.count("\n"):
        return mark + new.replace("\n", "\r\n")
    if new == plain(old):
        return old
    return mark + _with_mixed_ends(old.removeprefix(BOM), new)


def _with_mixed_ends(old: str, new: str) -> str:
    """A line that stays or is rewritten keeps its end, and an added one ends as the first does."""
    from difflib import SequenceMatcher

    ends = re.findall(r"\r?\n", old)
    *old_lines, _ = plain(old).split("\n")
    *new_lines, unended = new.split("\n")
    new_ends = [ends[0]] * len(new_lines)
    for _, start, stop, new_start, new_stop in SequenceMatcher(
        None, old_lines, new_lines
    ).get_opcodes():
        for at, end in zip(range(new_start, new_stop), ends[start:stop], strict=False):
            new_ends[at] = end
    return "".join(line + end for line, end in zip(new_lines, new_ends, strict=True)) + unended


def split_lines(text: str) -> list[str]:
    """With their ends. Unlike `str.splitlines`, a form feed or the like ends no line."""
    return re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text)


def line_end(text: str) -> str:
    """What the first line ends with."""
    return "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"


def ended(text: str, end: str = "\n") -> str:
    return text if not text or text.endswith("\n") else text + end


def has_lines(text: str, wanted: str) -> bool:
    """Whether `wanted` makes up whole lines of `text`, white space aside."""
    words = r"\s*".join(map(re.escape, wanted.split()))
    return bool(re.search(rf"(?m)^[^\S\n]*{words}[^\S\n]*$", text))


def _raw(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


class Substitution(NamedTuple):
    """How a regular expression is replaced.

    Arguments:
        count: The most matches to replace; 0 replaces all.
        flags: The flags of Python's `re`, as a number or as a list of names such as `IGNORECASE`.
            The default is `MULTILINE`.
        bufsize: Passed over: the whole file is always searched.
        append_if_not_found: If nothing matches, add a line at the end of the file, unless it has
            that line.
        prepend_if_not_found: If nothing matches, add a line at the start of the file, unless it has
            that line.
        not_found_content: The line to add if nothing matches. By default it is `repl`.
        backslash_literal: Take backslashes in `repl` as they stand, and not as escapes or groups.
        encoding: The file's encoding. Without it, the pattern is matched against bytes.
    """

    count: int = 0  # type: ignore[assignment]  # Salt's name, which hides a method of tuples
    flags: Any = re.MULTILINE.value
    bufsize: Any = 1  # a hint for Salt's reading; the whole file is always searched
    append_if_not_found: bool = False
    prepend_if_not_found: bool = False
    not_found_content: Any = None
    backslash_literal: bool = False
    encoding: str | None = None

    def apply(self, pattern: str, replacement: Any, saved: str) -> str:
        """Edit a file's text. Only a pattern that names them sees line ends and the mark."""
        mark = "" if re.search(_NAMES_BOM, pattern) or not saved.startswith(BOM) else BOM
        text = saved.removeprefix(mark)
        repl = "" if self.backslash_literal else str(replacement)
        if re.search(_NAMES_CR, pattern + repl) or "\r" in str(replacement):
            return mark + self._apply(pattern, replacement, text)
        new = self._apply(pattern, replacement, text.replace("\r\n", "\n"))
        return mark + saved_like(text.removeprefix(BOM), new)

    def _apply(self, pattern: str, replacement: Any, text: str) -> str:
        if self.append_if_not_found and self.prepend_if_not_found:
            raise UsageError("give only one of append_if_not_found and prepend_if_not_found")
        if replacement is None:
            raise UsageError("repl is null; write '' to remove what matches")
        repl = str(replacement)
        template = repl.replace("\\", "\\\\") if self.backslash_literal else repl
        new, found = self._replaced(pattern, template, text)
        if found or not (self.append_if_not_found or self.prepend_if_not_found):
            return new
        addition = repl if self.not_found_content is None else str(self.not_found_content)
        flags = compiled(pattern, self.flags).flags | re.MULTILINE
        if re.search(f"^{re.escape(addition or repl)}\r?$", text, flags & ~re.VERBOSE):
            return text
        # If the next run would rewrite the added line once, it is written that way now.
        rewritten, _ = self._replaced(pattern, template, addition)
        if self._replaced(pattern, template, rewritten) == (rewritten, 1):
            addition = rewritten
        end = line_end(text)
        if self.prepend_if_not_found:
            return addition + end + text
        return ended(text, end) + addition + end

    def _replaced(self, pattern: str, template: str, text: str) -> tuple[str, int]:
        if self.encoding:
            return self._substitute(pattern, template, text)
        # As in Salt, `\w` and `.` then stand for single bytes.
        raw, found = self._substitute(_raw(pattern), _raw(template), _raw(text))
        return raw.decode(errors="surrogateescape"), found

    def _substitute(self, pattern: AnyStr, template: AnyStr, text: AnyStr) -> tuple[AnyStr, int]:
        try:
            return compiled(pattern, self.flags).subn(template, text, int(self.count))
        except (re.error, IndexError) as error:
            raise UsageError(f"repl cannot be used: {error}") from None

    def found_in(self, pattern: str, saved: str) -> bool:
        """Whether the pattern matches a file's text, with or without its line ends and mark."""
        return any(self._matches(pattern, text) for text in {saved, plain(saved)})

    def _matches(self, pattern: str, text: str) -> bool:
        if self.encoding:
            return bool(compiled(pattern, self.flags).search(text))
        return bool(compiled(_raw(pattern), self.flags).search(_raw(text)))


class Markers(NamedTuple):
    start: str
    end: str


class Block(NamedTuple):
    """Where a block goes in a file that does not have it.

    Arguments:
        append_if_not_found: If the file lacks the markers, add the block at its end.
        prepend_if_not_found: If the file lacks the markers, add the block at its start.
        insert_before_match: If the file lacks the markers, add the block before the first line that
            this regular expression matches.
        insert_after_match: If the file lacks the markers, add the block after the first line that
            this regular expression matches.
    """

    append_if_not_found: bool = False
    prepend_if_not_found: bool = False
    insert_before_match: str | None = None
    insert_after_match: str | None = None

    def apply(self, text: str, markers: Markers, content: str, append_newline: bool | None) -> str:
        if sum(map(bool, self)) > 1:
            raise UsageError(f"give only one of {', '.join(self._fields)}")
        if not markers.start or not markers.end:
            raise UsageError("a marker is empty; one that starts with # needs quotes in YAML")
        if held := [marker for marker in markers if marker in content]:
            raise UsageError(f"the content holds the marker {held[0]!r}, so each run would add it")
        end = line_end(text)
        if append_newline or (append_newline is None and not content.endswith("\n")):
            content += "\n"
        body = content.replace("\r\n", "\n").replace("\n", end)
        lines = split_lines(text)
        if any(markers.start in line for line in lines):
            return self._refill(lines, markers, body, end)
        position = self._position(lines, markers)
        block = f"{markers.start}{end}{body}{markers.end}{end}"
        return ended("".join(lines[:position]), end) + block + "".join(lines[position:])

    def _refill(self, lines: list[str], markers: Markers, body: str, end: str) -> str:
        kept = []
        inside = False
        for line in lines:
            if inside and markers.end in line:
                kept += [body, line[line.index(markers.end) :].rstrip("\r\n"), end]
                inside = False
            elif markers.start in line or not inside:
                kept.append(line)
                inside = markers.start in line
        if inside:
            raise HostError(f"the block is not closed by {markers.end!r}")
        return "".join(kept)

    def _position(self, lines: list[str], markers: Markers) -> int:
        if self.append_if_not_found or self.prepend_if_not_found:
            return len(lines) if self.append_if_not_found else 0
        if anchor := self.insert_before_match or self.insert_after_match:
            for number, line in enumerate(lines):
                if compiled(anchor).search(line):
                    return number + bool(self.insert_after_match)
            raise HostError(f"no line has {markers.start!r} or matches {anchor!r}")
        raise HostError(f"no line has {markers.start!r}; set append_if_not_found to add it")


def commented(text: str, regex: str, char: str) -> str:
    """`char` before each line whose start matches, unless it is a comment already."""
    pattern = compiled(regex)
    return "".join(
        char + line if pattern.match(line) and not _is_comment(line, char) else line
        for line in split_lines(text)
    )


def _is_comment(line: str, char: str) -> bool:
    return line.lstrip().startswith(char.strip()) if char.strip() else line.startswith(char)


def has_commented(text: str, regex: str, char: str) -> bool:
    """Whether a line that matches has been commented out."""
    if after_prefix(re.escape(char), regex, anchored=False).search(text):
        return True
    pattern = compiled(regex)
    comments = (line for line in split_lines(text) if _is_comment(line, char))
    return any(pattern.match(line) or pattern.match(line.removeprefix(char)) for line in comments)


def uncommented(text: str, regex: str, char: str) -> str:
    pattern = after_prefix(rf"{re.escape(char)}\s*", regex)
    whole = compiled(regex)  # in `^a|^b`, only the first `^` gives way to the prefix

    def is_meant(line: str) -> bool:
        hidden = line.startswith(char) and whole.match(line.removeprefix(char))
        return bool(hidden or pattern.match(line))

    return "".join(line.lstrip(char) if is_meant(line) else line for line in split_lines(text))


def after_prefix(prefix: str, regex: str, anchored: bool = True) -> re.Pattern[str]:
    """`regex` with `prefix` in place of its `^`, and unless `anchored` without its `$`."""
    flags = re.match(r"\(\?[a-zA-Z]+\)|", regex)
    start = flags.end() if flags else 0
    rest = regex[start:].lstrip("^")
    if not anchored and not rest.endswith("\\$"):
        rest = rest.removesuffix("$")
    return compiled(f"{regex[:start]}{prefix}(?:{rest})", re.MULTILINE)
