"""Which imports of the tree's own Python a host could not answer. None of it is run."""

from __future__ import annotations

import ast
import contextlib
import importlib.util
import sys
from collections.abc import Callable, Collection, Iterator
from functools import cache
from importlib import metadata
from typing import NamedTuple

from localsalt.core.errors import HostError, Location
from localsalt.engine.compat import salt_api
from localsalt.host.distributions import shipped
from localsalt.tools.review.findings import Need, Severity

_CATCHES_A_FAILED_IMPORT = {"ImportError", "ModuleNotFoundError", "Exception", "BaseException"}
_ADVICE = "name its package in the file that `python:` gives in localsalt.yaml"


class _Use(NamedTuple):
    name: str  # dotted
    line: int
    is_guarded: bool  # the code goes on without it, though it may then decline to load


class Imports:
    """`own` are the tree's modules. `is_pinned` says whether `python:` gives one, if it knows."""

    def __init__(self, own: Collection[str], is_pinned: Callable[[str], bool | None]) -> None:
        self._own = own
        self._is_pinned = is_pinned

    def lacking_in(self, module: ast.Module, origin: str) -> Iterator[Need]:
        for use in [*self._uses(module, False), *_salt_names_used(module)]:
            if need := self._need(use, origin):
                yield need

    def _need(self, use: _Use, origin: str) -> Need | None:
        top, place = use.name.partition(".")[0], Location(origin, use.line)
        severity: Severity = "warning" if use.is_guarded else "error"
        if top == "salt":
            missing = _missing_part_of_salt(use.name)
            if missing is None:
                return None
            cause = f"{missing} is not supported: localsalt has only the common parts of `salt`"
            return Need("import", missing, place, cause, severity)
        if top in self._own or top in _shipped() or (is_pinned := self._is_pinned(top)):
            return None
        cause = f"the Python module {top!r} does not come with localsalt; {_ADVICE}"
        if _is_installed(top):  # beside us, as it may be on hosts
            severity = "warning"
        elif is_pinned is None and severity == "error":
            severity = "unverified"
        return Need("import", top, place, cause, severity)

    def _uses(self, node: ast.AST, is_guarded: bool) -> Iterator[_Use]:
        if isinstance(node, ast.Import):
            yield from (_Use(alias.name, node.lineno, is_guarded) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            for alias in node.names:
                name = f"{node.module}.{alias.name}".removesuffix(".*")
                yield _Use(name, node.lineno, is_guarded)
        elif isinstance(node, ast.Call) and (by_call := _imported_by_call(node)):
            yield _Use(by_call, node.lineno, is_guarded)
        elif isinstance(node, ast.Subscript) and getattr(node.value, "id", "") == "__utils__":
            utility = getattr(node.slice, "value", None)
            if isinstance(utility, str) and utility.partition(".")[0] not in self._own:
                yield _Use(f"salt.utils.{utility}", node.lineno, True)
        elif isinstance(node, ast.Try) and any(map(_catches_imports, node.handlers)):
            yield from self._tried(node, is_guarded)
        elif isinstance(node, ast.If):
            test = ast.unparse(node.test)
            is_never_run = test.endswith("TYPE_CHECKING") or test == "__name__ == '__main__'"
            is_a_choice = any(word in test.lower() for word in ("version", "platform", "windows"))
            live = node.orelse if is_never_run else [*node.body, *node.orelse]
            yield from self._uses_in(live, is_guarded or is_a_choice)
        else:
            yield from self._uses_in(list(ast.iter_child_nodes(node)), is_guarded)

    def _uses_in(self, nodes: Collection[ast.AST], is_guarded: bool) -> list[_Use]:
        return [use for node in nodes for use in self._uses(node, is_guarded)]

    def _tried(self, node: ast.Try, is_guarded: bool) -> Iterator[_Use]:
        """If a handler imports something in place of what failed, either will do."""
        first, instead = self._uses_in(node.body, True), self._uses_in(node.handlers, is_guarded)
        if not any(self._has_all(uses) for uses in (first, instead) if uses):
            yield from (*first, *instead)
        yield from self._uses_in([*node.orelse, *node.finalbody], is_guarded)

    def _has_all(self, uses: list[_Use]) -> bool:
        return not any(self._need(use, "") for use in uses)


def _catches_imports(handler: ast.ExceptHandler) -> bool:
    if handler.type is None:
        return True
    names = {node.id for node in ast.walk(handler.type) if isinstance(node, ast.Name)}
    return bool(names & _CATCHES_A_FAILED_IMPORT)


def _imported_by_call(call: ast.Call) -> str | None:
    if ast.unparse(call.func).rpartition(".")[2] not in ("import_module", "__import__"):
        return None
    name = getattr(call.args[0], "value", None) if call.args else None
    return name if isinstance(name, str) and not name.startswith(".") else None


def _salt_names_used(module: ast.Module) -> Iterator[_Use]:
    """Such as `salt.utils.files.fopen`. With Salt, one `import salt` makes them all work."""
    aliases = {}
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                aliases[alias.asname or top] = alias.name if alias.asname else top
        elif isinstance(node, ast.ImportFrom) and not node.level:
            aliases |= {it.asname or it.name: f"{node.module}.{it.name}" for it in node.names}
    for node in ast.walk(module):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
            first, _, rest = ast.unparse(node).partition(".")
            is_dotted_name = all(step.isidentifier() for step in rest.split("."))
            if is_dotted_name and aliases.get(first, "").partition(".")[0] == "salt":
                yield _Use(f"{aliases[first]}.{rest}", node.lineno, True)


@cache
def _missing_part_of_salt(name: str) -> str | None:
    """The shortest start of a dotted name that we lack."""
    steps = name.split(".")
    found: object = salt_api.import_module("salt", ["*"])
    for index, step in enumerate(steps[1:], 2):
        if not isinstance(found, type(sys)):  # what a class or a function has is its own affair
            return None
        try:
            found = getattr(found, step)
        except (AttributeError, ImportError):
            return ".".join(steps[:index])
    return None


@cache
def _shipped() -> frozenset[str]:
    """The top-level modules of Python itself, and of all that localsalt depends on."""
    names = set(sys.stdlib_module_names)
    with contextlib.suppress(HostError):
        ours = {distribution.name for distribution in shipped().values()}
        by_module = metadata.packages_distributions()
        names |= {name for name, owners in by_module.items() if not ours.isdisjoint(owners)}
    return frozenset({"localsalt", *names})


def _is_installed(top: str) -> bool:
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return False
    return bool(spec and spec.origin)
