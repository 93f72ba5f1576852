"""What the tree's own Python offers, learnt by reading it. None of it is run."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from localsalt.core.context import Context, Key
from localsalt.core.errors import Location, RenderError
from localsalt.core.registry import Function, Signature
from localsalt.fileserver.repo import Content
from localsalt.fileserver.snapshot import Snapshot, SourceFile

KINDS = (
    "modules",
    "states",
    "grains",
    "pillar",
    "utils",
    "renderers",
    "returners",
    "runners",
    "beacons",
    "sdb",
)
CODE_FOLDERS = Key[Mapping[str, Sequence[str]]]("further folders of the repository, by kind")


class Outline(NamedTuple):
    names: set[str]  # that the module may go by
    functions: dict[str, ast.arguments | None]  # None where only running it would tell


def python_files(tree: Snapshot, saltenv: str, kind: str) -> Iterator[tuple[str, SourceFile]]:
    """With their paths below `_modules` or its like."""
    for entry in tree.walk(f"_{kind}", saltenv):
        is_python = entry.kind == "file" and entry.path.endswith(".py")
        if is_python and (file := tree.find(entry.path, saltenv)):
            yield entry.path.partition("/")[2], file


def own_files(ctx: Context, repository: Content, kind: str) -> Iterator[tuple[str, SourceFile]]:
    """As `python_files`, and those in the repository's folders that the config's options name."""
    yield from python_files(ctx.files, ctx.saltenv, kind)
    for folder in ctx.once(CODE_FOLDERS, dict).get(kind, ()):
        tree = repository.tree(folder)
        for entry in tree.walk(""):
            if entry.path.endswith(".py") and (file := tree.find(entry.path)):
                yield entry.path, file


def stem_of(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__")


def parse(text: str | bytes, origin: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text, origin)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        where = Location(origin, getattr(error, "lineno", None))
        raise RenderError(f"invalid Python: {getattr(error, 'msg', error)}", where) from None


def outline(stem: str, module: ast.Module) -> Outline:
    names, aliases = {stem}, {}
    functions: dict[str, ast.arguments | None] = {}
    for node in _top_level(module):
        if isinstance(node, ast.FunctionDef):
            functions[node.name] = None if node.decorator_list else node.args
            if node.name == "__virtual__":
                returned = (it.value for it in ast.walk(node) if isinstance(it, ast.Return))
                names.update(text for value in returned if (text := _text(value)))
        elif isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name):
            if target.id == "__virtualname__":
                names.add(_text(node.value) or stem)
            elif target.id == "__func_alias__" and isinstance(node.value, ast.Dict):
                pairs = zip(node.value.keys, node.value.values, strict=True)
                aliases = {_text(key): _text(value) for key, value in pairs}
            elif isinstance(node.value, ast.Name | ast.Call):
                functions[target.id] = None
    public = {aliases.get(name) or name: it for name, it in functions.items() if name[0] != "_"}
    return Outline(names, public)


@cache
def outline_of(stem: str, text: bytes) -> Outline:
    """A module that does not parse has its name, and no functions."""
    try:
        return outline(stem, parse(text, stem))
    except RenderError:
        return Outline({stem}, {})


def stand_in(name: str, arguments: ast.arguments | None, run: Callable[..., Any]) -> Function:
    """A function that takes `arguments`, and gives them to `run`, which must take any."""
    function = Function(name, run)
    if arguments is not None:
        function.signature = _Declared(arguments)
    return function


class _Declared(Signature):
    def __init__(self, declared: ast.arguments) -> None:
        self.positional = self._ordered = [it.arg for it in declared.posonlyargs + declared.args]  # type: ignore[assignment]
        keyword_only = dict(zip(declared.kwonlyargs, declared.kw_defaults, strict=True))
        optional = self.positional[len(self.positional) - len(declared.defaults) :]
        optional += [it.arg for it, default in keyword_only.items() if default]
        names = [*self.positional, *(it.arg for it in keyword_only)]
        self.parameters = {name: (None, name) for name in names}
        self.defaults = dict.fromkeys(optional)
        self.any_positional = declared.vararg is not None
        self.any_keywords = declared.kwarg is not None
        self.groups, self._text = {}, set()


def _top_level(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.If | ast.Try | ast.ExceptHandler | ast.With):
            yield from _top_level(child)
        else:
            yield child


def _text(node: ast.AST | None) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
