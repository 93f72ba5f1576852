"""The states of one rendered SLS, checked for shape."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Protocol

from localsalt.core.context import Context
from localsalt.core.errors import CompileError, Location
from localsalt.core.saltyaml import ODD_SPACE
from localsalt.engine.keywords import ADDITIVE, LINKS, REVERSED

# Given twice in one state, these add up; of any other argument, `require` too, the last counts.
_CUMULATIVE = (*REVERSED, "use", "use_in", "names")


class Locator(Protocol):
    """Finds the file and line of a path into rendered data."""

    def locate(self, *path: Any) -> Location: ...


class Declaration:
    """One state function under one ID, as written."""

    def __init__(
        self,
        state_id: str,
        module: str,
        sls: str,
        saltenv: str,
        locator: Locator,
        path: tuple[Any, ...],
    ) -> None:
        self.id = state_id
        self.module = module
        self.fun: str | None = None  # `extend` may leave it out
        self.sls = sls
        self.saltenv = saltenv
        self.arguments: dict[str, Any] = {}
        self.written: list[Any] = []  # for `state.show_sls`
        self.included_from: list[str] = []
        self.shaped_by = [f"{saltenv}:{sls}"]  # the files that give it more than requisites
        self._locator = locator
        self._path = path
        self._positions: dict[str, int] = {}
        self._extended_by: dict[str, Declaration] = {}

    def locate(self, argument: str | None = None, *below: Any) -> Location:
        """Where the state, or one of its arguments, was written."""
        if argument in self._extended_by:
            return self._extended_by[argument].locate(argument, *below)
        if argument in self._positions:
            return self._locator.locate(*self._path, self._positions[argument], argument, *below)
        return self._locator.locate(*self._path)

    def was_given(self, argument: str) -> bool:
        """Whether somebody wrote the argument. Most states' `order` is added by the engine."""
        return argument in self._positions or argument in self._extended_by

    def error(self, cause: str, argument: str | None = None, *below: Any) -> CompileError:
        """An error that names the state, located at it or at one of its arguments."""
        return CompileError(f"state {self.id!r}: {cause}", self.locate(argument, *below))

    def add(self, key: str, value: Any) -> None:
        """Add to a requisite, or replace any other argument."""
        if key in ADDITIVE and key in self.arguments:
            value = [*self.arguments[key], *value]
        self.arguments[key] = value

    def extend_with(self, other: Declaration) -> None:
        """Apply an `extend` of this state."""
        if other.fun not in (None, self.fun) or other.arguments.keys() - ADDITIVE:
            self.shaped_by += other.shaped_by
        self.fun = other.fun or self.fun
        if "name" in other.arguments:
            self.arguments.pop("names", None)
        for key, value in other.arguments.items():
            if key not in ADDITIVE or key not in self.arguments:
                self._extended_by[key] = other
            self.add(key, value)

    def read(self, ctx: Context, items: list[Any]) -> None:
        """Take the function and the arguments from the list under the state's module."""
        self.written = list(items)
        for position, item in enumerate(items):
            if isinstance(item, dict):
                for key, value in item.items():
                    self._read_argument(ctx, str(key), value, position)
            elif isinstance(item, str) and item.strip().isidentifier() and not self.fun:
                self.fun = item
            elif item is not None:  # which a Jinja condition can leave behind
                where = self._locator.locate(*self._path, position)
                error = CompileError(f"state {self.id!r}: {self._why_stray(item)}", where)
                if isinstance(item, str):
                    raise error
                ctx.warn(str(error))  # Salt passes over these, so working trees may hold them

    def _why_stray(self, item: Any) -> str:
        if isinstance(item, str) and item.strip().isidentifier():
            return f"it names two functions, {self.fun!r} and {item!r}; is a colon missing?"
        if isinstance(item, str) and ":\xa0" in item:
            return ODD_SPACE
        return f"{item!r} is neither a function nor `argument: value`"

    def _read_argument(self, ctx: Context, key: str, value: Any, position: int) -> None:
        earlier = self.arguments.get(key)
        repeated = key in self.arguments and earlier != value
        if (
            repeated
            and key in _CUMULATIVE
            and isinstance(earlier, list)
            and isinstance(value, list)
        ):
            value, repeated = earlier + value, False
        self._positions[key] = position
        self.arguments[key] = value
        if repeated:
            ctx.warn(str(self.error(f"{key!r} is given twice, and only the last counts", key)))
        if (key in ADDITIVE or key == "names") and not isinstance(value, list):
            raise self.error(f"{key!r} must be a list", key)
        if key in ADDITIVE:
            for index, target in enumerate(value):
                if cause := malformed_target(target):
                    raise self.error(f"{key}: {cause}", key, index)


def malformed_target(target: Any) -> str | None:
    """What is wrong with an entry of a requisite; None if nothing is."""
    if isinstance(target, str):
        return None
    if not isinstance(target, dict) or len(target) != 1:
        return f"{target!r} must be an ID, or `module: ID`"
    ((kind, name),) = target.items()
    if "." in str(kind):
        return f"write {str(kind).partition('.')[0]!r}, not {kind!r}"
    if not isinstance(name, str | None):
        return f"the ID {name!r} must be text; put it in quotes"
    return None


def read_declarations(
    ctx: Context, states: dict[Any, Any], sls: str, locator: Locator, path: tuple[Any, ...] = ()
) -> Iterator[Declaration]:
    """The declarations in rendered data.

    `states` maps IDs to what they declare, and stands at `path` in its file.
    """
    for state_id, body in states.items():
        with ctx.attempt():
            yield from _under_id(ctx, state_id, body, sls, locator, path)


def _under_id(
    ctx: Context, state_id: Any, body: Any, sls: str, locator: Locator, path: tuple[Any, ...]
) -> Iterator[Declaration]:
    if not isinstance(state_id, str):
        cause = f"the ID {state_id!r} must be text; put it in quotes"
        raise CompileError(cause, locator.locate(*path, state_id))
    if state_id.startswith("__"):
        return
    if isinstance(body, str) and "." in body:
        body = {body: []}
    if not isinstance(body, dict):
        cause = f"state {state_id!r} must have a function such as `pkg.installed` under it"
        raise CompileError(cause, locator.locate(*path, state_id))
    modules = set()
    # Salt numbers `pkg: [installed]` before `file.managed: []` under one ID.
    for key in sorted(body, key=lambda key: "." in str(key)):
        module, _, fun = str(key).partition(".")
        if module.startswith("__"):
            continue
        state = Declaration(state_id, module, sls, ctx.saltenv, locator, (*path, state_id, key))
        if key in LINKS:  # Salt 3007 passes over it, so working trees may hold it
            cause = f"{key!r} has no effect beside the function; put it under it, as `- {key}:`"
            ctx.warn(str(state.error(cause)))
            continue
        if module in modules:
            raise state.error(f"one ID cannot hold two {module!r} states")
        modules.add(module)
        if body.get("__env__", ctx.saltenv) != ctx.saltenv:
            state.arguments["__env__"] = body["__env__"]
        yield _with_arguments(ctx, state, fun, body[key])


def _with_arguments(ctx: Context, state: Declaration, fun: str, items: Any) -> Declaration:
    if items is None:
        raise state.error("there is nothing after the colon; drop it, or add `[]`")
    if not isinstance(items, list):
        raise state.error("its arguments must be a list, each starting with `- `")
    state.fun = fun.partition(".")[0] or None
    state.read(ctx, items)
    if fun:
        state.written.append(state.fun)
    return state
