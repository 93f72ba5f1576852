"""Renders SLS files and all that they include, and gathers what they declare."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import CompileError, suggestion
from localsalt.core.limits import MAX_INCLUDE_DEPTH
from localsalt.core.tuples import NamedTuple
from localsalt.engine.declarations import Declaration, Locator, read_declarations
from localsalt.render import topfile
from localsalt.render.reuse import render_sls

_FIRST_ORDER = 10000
_DOTTED = "; a dot in an SLS name means a folder, so no file or folder may have one in its own"
_SECTIONS = ("include", "extend", "exclude")


class Wanted(NamedTuple):
    """An SLS name or glob, and where it was asked for."""

    saltenv: str
    pattern: str
    locator: Locator | None = None
    path: tuple[Any, ...] = ()

    def error(self, cause: str) -> CompileError:
        """An error located where the SLS was asked for."""
        return CompileError(cause, self.locator.locate(*self.path) if self.locator else None)


class High:
    """What Salt calls high data: the declarations of many files, before they are linked."""

    def __init__(self) -> None:
        self.states: dict[str, dict[str, Declaration]] = {}  # by ID, then by module
        self.extensions: list[Declaration] = []
        self.exclusions: list[Any] = []
        self.sls_names: set[str] = set()
        self.files: list[str] = []  # as `environment:name`, in the order of rendering
        self.is_from_tree = False  # so it can be compiled again
        self.is_whole = False  # all that the top file gives this host
        self.is_excerpt = False  # files without their includes, so what they name may be missing

    def __iter__(self) -> Iterator[Declaration]:
        return (state for modules in self.states.values() for state in modules.values())

    def add(self, state: Declaration) -> None:
        """Add a declaration. Raises if another SLS has used its ID."""
        modules = self.states.setdefault(state.id, {})
        for other in modules.values():
            if (other.sls, other.saltenv) != (state.sls, state.saltenv):
                raise state.error(f"this ID is already used at {other.locate()}")
        modules[state.module] = state

    def as_data(self) -> dict[str, Any]:
        """The declarations in the shape that `state.show_highstate` returns."""
        shown: dict[str, Any] = {}
        for state in self:
            shown.setdefault(state.id, {}).update(_as_data(state))
        if self.extensions:
            shown["__extend__"] = [{state.id: _as_data(state)} for state in self.extensions]
        if self.exclusions:
            shown["__exclude__"] = self.exclusions
        return shown


def _as_data(state: Declaration) -> dict[str, Any]:
    shown = {state.module: state.written, "__sls__": state.sls, "__env__": state.saltenv}
    if state.included_from:
        shown["__sls_included_from__"] = state.included_from
    return shown


class Collector:
    """Renders SLS files, each once, and gathers their declarations in `high`."""

    def __init__(self, ctx: Context) -> None:
        self.high = High()
        self._ctx = ctx
        self._seen: set[tuple[str, str]] = set()
        self._next_order = _FIRST_ORDER

    def add_all(self, wanted: Iterable[Wanted], includers: tuple[str, ...] = ()) -> High:
        """Render and add every wanted SLS, and all that it includes."""
        for entry in wanted:
            ctx = self._ctx._replace(saltenv=entry.saltenv)
            for sls in topfile.expand(ctx, entry.pattern):
                if (entry.saltenv, dotted(sls)) not in self._seen:
                    self._seen.add((entry.saltenv, dotted(sls)))
                    with ctx.attempt(sls):
                        self._add_file(ctx, sls, entry, includers)
        return self.high

    def _add_file(self, ctx: Context, sls: str, entry: Wanted, includers: tuple[str, ...]) -> None:
        if len(includers) > MAX_INCLUDE_DEPTH:
            raise entry.error(f"includes are nested more than {MAX_INCLUDE_DEPTH} deep")
        found = ctx.files.find_sls(sls, ctx.saltenv)
        if found is None:
            if not ctx.files.layers(ctx.saltenv):
                raise entry.error(f"there is no environment {ctx.saltenv!r} to hold {sls!r}")
            names = ctx.files.sls_names(ctx.saltenv)
            hint = _DOTTED if sls in names else suggestion(sls, names)
            raise entry.error(f"there is no SLS {sls!r} in the environment {ctx.saltenv!r}{hint}")
        path, source = found
        self.high.sls_names.add(dotted(sls))
        self.high.files.append(f"{ctx.saltenv}:{sls}")
        document = render_sls(ctx, source, path, sls)
        self.add_data(ctx, document.data, document, sls, path, includers)

    def add_data(
        self,
        ctx: Context,
        data: Any,
        locator: Locator,
        sls: str,
        path: str = "",
        includers: tuple[str, ...] = (),
    ) -> High:
        """Add a rendered SLS, whose file is at `path` in the tree."""
        self.high.sls_names.add(dotted(sls))
        if not isinstance(data or {}, dict):
            raise CompileError("an SLS must map IDs to states", locator.locate())
        data = dict(data or {})
        includes, extensions, exclusions = (_section(data, key, locator) for key in _SECTIONS)
        own = list(read_declarations(ctx, data, sls, locator))
        for state in own:
            state.included_from = list(reversed(includers))
            with ctx.attempt():
                self.high.add(state)
        self.high.extensions.extend(read_declarations(ctx, extensions, sls, locator, ("extend",)))
        self.high.exclusions.extend(exclusions)

        if self.high.is_excerpt:
            includes = []
        wanted = []
        for index, item in enumerate(includes):
            with ctx.attempt():
                place = Wanted(ctx.saltenv, "", locator, ("include", index))
                wanted.append(_included(ctx, item, place, sls, path))
        self.add_all(wanted, (*includers, sls))
        if ctx.config["state_auto_order"]:  # after the includes, which therefore run first
            self._number(own)
        return self.high

    def _number(self, states: list[Declaration]) -> None:
        for state in states:
            if "order" not in state.arguments:
                state.arguments["order"] = self._next_order
                state.written.append({"order": self._next_order})
                self._next_order += 1


def _section(data: dict[Any, Any], key: str, locator: Locator) -> Any:
    kind, words = (dict, "a mapping of IDs") if key == "extend" else (list, "a list")
    value = data.pop(key, None)
    if not isinstance(value, kind | None):
        raise CompileError(f"`{key}` must be {words}", locator.locate(key))
    return value or kind()


def _included(ctx: Context, item: Any, place: Wanted, sls: str, path: str) -> Wanted:
    saltenv, name = place.saltenv, item
    if isinstance(item, dict) and len(item) == 1:
        ((saltenv, name),) = item.items()
    if not isinstance(name, str):
        raise place.error(f"an include must be an SLS name or `environment: name`, not {item!r}")
    levels = len(name) - len(name.lstrip("."))  # each leading dot is one folder up
    if levels:
        parts = path.split("/")
        if levels > len(parts):
            raise place.error(f"the include {name!r} leads out of the tree")
        relative, name = name, ".".join([*parts[:-levels], name[levels:]]).rstrip(".")
        if "/" in sls:
            name = _by_salts_rule(ctx._replace(saltenv=str(saltenv)), relative, sls, path, name)
    return place._replace(saltenv=str(saltenv), pattern=name)


def _by_salts_rule(ctx: Context, relative: str, sls: str, path: str, beside: str) -> str:
    """The name that Salt gives a relative include in an SLS whose own name has slashes.

    It counts only the dots of that name as folders, so it may look elsewhere than `beside` the
    file. Where it would find nothing, `beside` is taken.
    """
    levels = len(relative) - len(relative.lstrip("."))
    steps = sls.split(".")
    if path.endswith("/init.sls") and not dotted(sls).endswith(".init"):
        steps.append("init")
    name = ".".join([*steps[:-levels], relative[levels:]]).rstrip(".")
    if dotted(name) == beside:
        return beside if topfile.is_glob(name) else name
    if levels > len(steps) or not ctx.files.find_sls(name, ctx.saltenv):
        return beside
    if ctx.files.find_sls(beside, ctx.saltenv):
        ctx.warn(f"{path}: {relative!r} means {name} here, as in Salt, and not {beside}")
    return name


def dotted(sls: str) -> str:
    """The one spelling by which SLS names are compared: `roles/web` is `roles.web`."""
    return sls.replace("/", ".").rstrip(".")
