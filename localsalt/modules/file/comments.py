"""Carries the comments of a data file over to the text that a serializer has made of its data."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import yaml

_STRING_OR_COMMENT = re.compile(
    r"""(?s:\"\"\"(?:\\.|.)*?\"{3,5}|'''.*?'{3,5})|"(?:\\.|[^"\n])*"|'[^'\n]*'|#.*"""
)


class _Outline(NamedTuple):
    """Where the keys and the comments of a text are. Lines count from 0."""

    keys: dict[Hashable, int]  # the line of each key, by its path
    comments: dict[int, str]
    open_lines: set[int]  # those that end inside a value, so that no comment can follow


def of(form: str, text: str) -> list[str]:
    """The comments of a text, in order."""
    return list(_outline(form, text).comments.values())


def carried_over(form: str, old: str, new: str) -> str:
    """`new` with each comment of `old` at the same key. The file's heading stays on top."""
    before, after = _outline(form, old), _outline(form, new)
    old_lines, lines = old.split("\n"), new.removesuffix("\n").split("\n")
    moves: dict[int, int] = {}
    for path, at in before.keys.items():
        if path in after.keys:
            moves.setdefault(at, after.keys[path])
    heading_end = _heading_end(old_lines, min(before.keys.values(), default=len(old_lines)))
    result = [old_lines[at] for at in range(heading_end) if _is_kept(at, before)]
    above: dict[int, list[str]] = defaultdict(list)
    beside: dict[int, str] = {}
    for at, comment in before.comments.items():
        if at < heading_end:
            continue
        if old_lines[at].lstrip() == comment:
            following = min((line for line in moves if line > at), default=None)
            above[len(lines) if following is None else moves[following]].append(comment)
            continue
        owner = max((line for line in moves if line <= at), default=None)
        target = 0 if owner is None else moves[owner]
        if target in beside or target in after.open_lines:
            above[target].append(comment)
        else:
            beside[target] = f"  {comment}"
    for at, line in enumerate(lines):
        margin = line[: len(line) - len(line.lstrip())]
        result += [margin + comment for comment in above[at]]
        result.append(line + beside.get(at, ""))
    return "\n".join([*result, *above[len(lines)], ""])


def _heading_end(lines: list[str], first_key: int) -> int:
    """Comments before the first key are a heading; but after a blank line, they are the key's."""
    top = 0
    while top < first_key and re.match(r"\s*([#;]|$)", lines[top]):
        top += 1
    blanks = [at + 1 for at in range(top) if not lines[at].strip()]
    return blanks[-1] if blanks else top


def _is_kept(at: int, outline: _Outline) -> bool:
    """A heading keeps its comments, and the blank lines that follow one."""
    return at in outline.comments or at - 1 in outline.comments


def _outline(form: str, text: str) -> _Outline:
    if form == "yaml":
        return _yaml_outline(text)
    if form == "configparser":
        comments = {
            at: line.lstrip()
            for at, line in enumerate(text.split("\n"))
            if line.lstrip().startswith(("#", ";"))
        }
        return _Outline(_table_keys(text.lower(), r"([^\s#;=:][^=:]*)[=:]", set()), comments, set())
    if form in ("toml", "python"):
        strings = [
            found.span() for found in _STRING_OR_COMMENT.finditer(text) if found[0][0] != "#"
        ]
        comments, open_lines = _comments_outside(text, strings, "#.*")
        return _Outline(_table_keys(text, r"\s*([^\s#=][^=#]*)=", open_lines), comments, open_lines)
    return _Outline({}, {}, set())


def _comments_outside(
    text: str, values: list[tuple[int, int]], comment: str
) -> tuple[dict[int, str], set[int]]:
    """The comments between the spans of `values`, and the lines that end inside a span."""
    comments: dict[int, str] = {}
    open_lines: set[int] = set()
    line = position = 0
    for start, end in [*values, (len(text), len(text))]:
        for offset, gap in enumerate(text[position:start].split("\n")):
            if found := re.search(comment, gap):
                comments[line + offset] = found[0]
        line += text.count("\n", position, start)
        inside = text.count("\n", start, end)
        open_lines.update(range(line, line + inside))
        line, position = line + inside, end
    return comments, open_lines


def _table_keys(text: str, key_pattern: str, open_lines: set[int]) -> dict[Hashable, int]:
    """The `[tables]` and keys of a text. A path that is repeated is told apart by a count."""
    keys: dict[Hashable, int] = {}
    seen: Counter[str] = Counter()
    table = ""
    for at, line in enumerate(text.split("\n")):
        if at - 1 in open_lines:
            continue
        if header := re.fullmatch(r"\s*\[+([^],]+)\]+\s*([#;].*)?", line):
            path = table = f".{header[1]}"
        elif key := re.match(key_pattern, line):
            path = f"{table}.{key[1]}"
        else:
            continue
        path = re.sub(r"""[\s"']""", "", path)
        seen[path] += 1
        keys[path, seen[path]] = at
    return keys


def _yaml_outline(text: str) -> _Outline:
    import yaml

    values = []
    for token in yaml.scan(text):
        if isinstance(token, yaml.ScalarToken):
            start = token.start_mark.index
            if token.style in ("|", ">"):  # its first line may have a comment
                start += len(text[start : token.end_mark.index].partition("\n")[0])
            values.append((start, token.end_mark.index))
    comments, open_lines = _comments_outside(text, values, r"(?<!\S)#.*")
    root = yaml.compose(text, yaml.BaseLoader)
    return _Outline(dict(_yaml_keys(root, (), set())), comments, open_lines)


def _yaml_keys(
    node: yaml.Node | None, path: tuple[str | int, ...], seen: set[int]
) -> Iterator[tuple[Hashable, int]]:
    import yaml

    if id(node) in seen:  # an alias
        return
    seen.add(id(node))
    if isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            yield (*path, str(key.value)), key.start_mark.line
            yield from _yaml_keys(value, (*path, str(key.value)), seen)
    elif isinstance(node, yaml.SequenceNode):
        for index, item in enumerate(node.value):
            if id(item) not in seen:
                yield (*path, index), item.start_mark.line
            yield from _yaml_keys(item, (*path, index), seen)
