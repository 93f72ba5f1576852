"""The functions, states and renderers that a file's text names, even where no host gets to."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

_FUNCTION = re.compile(r"""\bsalt\s*\[\s*['"](\w+\.\w+)['"]\s*\]""")
_FUNCTION_BY_DOTS = re.compile(r"""(?<![\w.'"/-])salt\.(\w+\.\w+)\(""")
_TABLES: dict[str, Literal["state", "function"]] = {"__salt__": "function", "__states__": "state"}
_TAG = re.compile(r"(?s)\{\{.*?\}\}|\{%.*?%\}")
_STATE = re.compile(r"([a-z_][a-z0-9_]*\.[a-z_]\w*)\s*(:\s*(\[.*)?)?")


class Mention(NamedTuple):
    kind: Literal["state", "function", "renderer"]
    name: str
    line: int
    is_sure: bool = True  # else it may be only a key of some data


def in_python(module: ast.Module) -> Iterator[Mention]:
    for node in ast.walk(module):
        if isinstance(node, ast.Subscript) and isinstance(node.value, ast.Name):
            kind, name = _TABLES.get(node.value.id), getattr(node.slice, "value", None)
            if kind and isinstance(name, str) and isinstance(node.ctx, ast.Load):
                yield Mention(kind, name, node.lineno)


def in_template(text: str) -> Iterator[Mention]:
    for tag in _TAG.finditer(text := _without_comments(text)):
        if "salt" in tag[0]:
            for call in (*_FUNCTION.finditer(tag[0]), *_FUNCTION_BY_DOTS.finditer(tag[0])):
                line = text.count("\n", 0, tag.start() + call.start()) + 1
                # A tree may keep data in a variable of its own that is called `salt`.
                yield Mention("function", call[1], line, is_sure=call.re is _FUNCTION)


def renderers_of(text: str) -> Iterator[Mention]:
    first_line = text.partition("\n")[0].strip()
    if first_line.startswith("#!") and not first_line.startswith("#!/"):
        for stage in first_line[2:].split("|"):
            yield from (Mention("renderer", name, 1) for name in stage.split()[:1])


def states_in(text: str) -> Iterator[Mention]:
    """What stands one level below an ID in an SLS, and the functions that `module.run` is given."""
    text = _TAG.sub(_blanked, _without_comments(text))
    level, state = None, ""
    for number, line in enumerate(text.split("\n"), 1):
        content = re.sub(r"(^|\s)#.*", "", line).strip()
        indent = len(line) - len(line.lstrip())
        if not content:
            continue
        if indent == 0 and not content.startswith("- "):
            level, content = None, content.partition(": ")[2]  # as in `nginx: pkg.installed`
        elif content.startswith("- "):
            called = _STATE.fullmatch(content[2:].removeprefix("name: "))
            if called and state in ("module.run", "module.wait"):
                yield Mention("function", called[1], number, is_sure=False)
            continue
        elif indent != (level := level or indent):
            continue
        if found := _STATE.fullmatch(content):
            state = found[1]
            yield Mention("state", state, number, is_sure=False)


def _without_comments(text: str) -> str:
    return re.sub(r"(?s)\{#.*?#\}|\{%-?\s*raw\s*-?%\}.*?endraw", _blanked, text)


def _blanked(found: re.Match[str]) -> str:
    """What stands for a tag, so that every line keeps its number."""
    return "X" * found[0].startswith("{{") + "\n" * found[0].count("\n")
