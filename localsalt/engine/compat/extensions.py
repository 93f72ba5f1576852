"""Decides which of a user's files serve which names, loading no more of them than it must."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any, NamedTuple

from localsalt.core import data
from localsalt.core.context import Context, Lazy
from localsalt.core.errors import Location, RenderError
from localsalt.core.registry import Function
from localsalt.engine.compat import functions
from localsalt.engine.compat.dunders import UserCodeError, current, running
from localsalt.engine.compat.importer import Importer, execute
from localsalt.engine.compat.salt_api.exceptions import NotProvidedError
from localsalt.fileserver.snapshot import SourceFile
from localsalt.render.variables import loaded


class _Loaded(NamedTuple):
    """A file once it has run: the name that it goes by and its module, or why it has none."""

    name: str
    module: ModuleType | None = None
    declined: str | None = None  # by its `__virtual__`
    error: UserCodeError | None = None


class Extensions:
    """The users' code in one tree."""

    def __init__(self, files: Callable[[str], Mapping[str, SourceFile]]) -> None:
        self._importer = Importer(files)
        self._importer.find_utility = self._utility
        self._loaded: dict[tuple[str, str], _Loaded] = {}
        self._entries: dict[tuple[str, str], dict[str, Function]] = {}
        self._quoted: dict[tuple[str, str], set[str]] = {}

    def functions_of(
        self, ctx: Context, kind: str, name: str, built_in: Mapping[str, Function]
    ) -> Mapping[str, Function]:
        """The functions of one module: the user's over the built-in ones.

        A broken file leaves none: it may be an override.
        """
        found = dict(built_in)
        for stem, file in self._claiming(ctx, kind, name, thorough=not built_in):
            if file.error:
                return {}
            if file.module:
                if (kind, stem) not in self._entries:
                    self._entries[kind, stem] = functions.entries(kind, name, file.module)
                found |= self._entries[kind, stem]
        return found

    def names(self, ctx: Context, kind: str) -> set[str]:
        """The names of the user's modules of one kind. It loads every file."""
        files = (self._load(ctx, kind, stem) for stem in self._stems(kind))
        return {file.name for file in files if file.module}

    def why_missing(self, ctx: Context, kind: str, name: str) -> str | None:
        """The error or refusal of the file that would go by `name`, if there is one."""
        for _, file in self._claiming(ctx, kind, name, thorough=False):
            if reason := file.error or file.declined:
                return str(reason)
        return None

    def is_withheld(self, ctx: Context, kind: str, name: str) -> bool:
        """Whether a file defines the function of a dotted name, but its `depends` is not met."""
        module, _, short = name.partition(".")
        return any(
            file.module and short in functions.withheld_functions(file.module)
            for _, file in self._claiming(ctx, kind, module, thorough=False)
        )

    def module(self, ctx: Context, kind: str, name: str) -> ModuleType | None:
        """The file that goes by `name`. Raises if it is broken, or declines to load."""
        for _, file in self._claiming(ctx, kind, name, thorough=True):
            if file.error:
                raise file.error.with_traceback(None)
            if file.module:
                return file.module
        if reason := self.why_missing(ctx, kind, name):
            raise UserCodeError(reason)
        return None

    def function(self, ctx: Context, kind: str, name: str) -> Function | None:
        """The function of a dotted name. Raises if its file is broken, or declines to load."""
        module, _, short = name.partition(".")
        if self.module(ctx, kind, module) is None:
            return None
        return self.functions_of(ctx, kind, module, {}).get(short)

    def ext_pillar(self, ctx: Context, name: str) -> Callable[..., Mapping[str, Any]] | None:
        """The `ext_pillar` function of the module `name` in `_pillar`, if there is one."""
        for _, file in self._claiming(ctx, "pillar", name, thorough=False):
            if file.error:
                raise file.error
            if file.module and hasattr(file.module, "ext_pillar"):
                entry = functions.UserFunction(name, file.module.ext_pillar, file.module)
                return lambda *args, **kwargs: entry(ctx, *args, **kwargs)
        if reason := self.why_missing(ctx, "pillar", name):
            raise UserCodeError(reason)
        return None

    def grains(self, ctx: Context) -> dict[str, Any]:
        """What the public functions in `_grains` return, each over those before it."""
        ctx = ctx._replace(lazy_pillar=Lazy(dict))  # the pillar depends on the grains
        found: dict[str, Any] = {}
        for stem in self._stems("grains"):
            file = self._load(ctx, "grains", stem)
            if file.error:
                _skip_grains(ctx, file.error)
            entries = functions.entries("grains", stem, file.module) if file.module else {}
            for entry in entries.values():
                added = _grains_from(ctx, entry, found)
                if ctx.config.get("grains_deep_merge"):
                    data.update(found, added)
                else:
                    found.update(added)
        return found

    def run_python(self, ctx: Context, text: str, origin: str, variables: Mapping[str, Any]) -> Any:
        """Execute a Python SLS or template, and return what its `run()` gives."""
        module = self._importer.new_module("renderer", "sls", origin)
        namespace = vars(module)
        own = {name: namespace[f"__{name}__"] for name in ("salt", "grains", "pillar", "opts")}
        namespace |= {key: loaded(variables[key]) for key in variables if key not in own} | own
        namespace.update(__env__=ctx.saltenv, __sls__=variables.get("sls", ""))
        try:
            with running(ctx, origin):
                execute(module, text)
                if callable(namespace.get("run")):
                    return namespace["run"]()
        except UserCodeError as error:
            raise RenderError(error.cause, error.location) from None
        raise RenderError("a Python file must define run()", Location(origin))

    def _utility(self, name: str) -> Callable[..., Any] | None:
        ctx, (module, _, short) = current().ctx, name.partition(".")
        files = self._claiming(ctx, "utils", module, thorough=False)
        if not any(file.module for _, file in files):
            return None
        found = self.functions_of(ctx, "utils", module, {}).get(short)
        return found.run if found else None

    def _stems(self, kind: str) -> list[str]:
        names = self._importer.files(kind)
        return sorted(name for name in names if "." not in name and not name.startswith("_"))

    def _claiming(
        self, ctx: Context, kind: str, name: str, thorough: bool
    ) -> Iterator[tuple[str, _Loaded]]:
        """The files that go by `name`. Only if `thorough` are names computed at run time found."""
        for stem in self._stems(kind):
            quoted = self._possible_names(kind, stem)
            if stem == name or name in quoted or (thorough and quoted):
                file = self._load(ctx, kind, stem)
                if file.name == name:
                    yield stem, file

    def _possible_names(self, kind: str, stem: str) -> set[str]:
        """The names that a file might go by, found without running it.

        A file with `__virtual__` may go by any word that it quotes.
        """
        if (kind, stem) not in self._quoted:
            text = self._text(kind, stem)
            words = {stem, *re.findall(r"""["'](\w+)["']""", text)}
            self._quoted[kind, stem] = words if "__virtual" in text else set()
        return self._quoted[kind, stem]

    def _text(self, kind: str, stem: str) -> str:
        return self._importer.files(kind)[stem].read().decode(errors="replace")

    def _load(self, ctx: Context, kind: str, stem: str) -> _Loaded:
        if (kind, stem) not in self._loaded:
            self._loaded[kind, stem] = _Loaded(stem)  # while it loads, it may look itself up
            try:
                with running(ctx, self._importer.files(kind)[stem].origin):
                    self._loaded[kind, stem] = _named(stem, self._importer.load(kind, stem))
            except UserCodeError as error:
                declared = re.search(
                    r"""(?m)^__virtualname__ *= *["'](\w+)""", self._text(kind, stem)
                )
                self._loaded[kind, stem] = _Loaded(declared[1] if declared else stem, error=error)
            except BaseException:
                del self._loaded[kind, stem]
                raise
        return self._loaded[kind, stem]


def _named(stem: str, module: ModuleType) -> _Loaded:
    namespace = vars(module)
    if "__init__" in namespace:
        namespace["__init__"](current().options)
    if "__virtual__" not in namespace:
        return _Loaded(stem, module)
    answer = namespace["__virtual__"]()
    reason = None
    if isinstance(answer, tuple):
        answer, reason = answer
    if answer and isinstance(answer, str):
        return _Loaded(answer, module)
    name = namespace.get("__virtualname__", stem)
    if answer:
        return _Loaded(name, module)
    return _Loaded(name, declined=f"{module.__file__}: {reason or '__virtual__ returned False'}")


def _grains_from(ctx: Context, entry: Function, so_far: dict[str, Any]) -> Mapping[str, Any]:
    offered: dict[str, Any] = {"proxy": None}
    if "grains" in entry.signature.parameters:
        offered["grains"] = {**ctx.grains, **so_far}
    wanted = {key: offered[key] for key in entry.signature.parameters if key in offered}
    if entry.signature.parameters.keys() - entry.signature.defaults.keys() - wanted.keys():
        return {}  # a helper
    try:
        value = entry(ctx, **wanted)
    except UserCodeError as error:
        _skip_grains(ctx, error)
        return {}
    return value if isinstance(value, Mapping) else {}


def _skip_grains(ctx: Context, error: UserCodeError) -> None:
    """Warn of custom grains that failed, or raise if they would work in Salt.

    Salt goes on without grains that fail. Those that would work there must not go missing.
    """
    if isinstance(error.__cause__, NotProvidedError) and error.__cause__.is_in_salt:
        raise error
    ctx.warn(f"some custom grains are missing: {error}")
    ctx.run.gaps.append("some custom grains are missing")
