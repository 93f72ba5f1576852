"""Chunks: one call of one state function, for one name."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from localsalt.core.context import Context
from localsalt.core.state_tag import make_tag
from localsalt.engine.declarations import Declaration


class Chunk:
    """One call of a state function, for one name. A declaration with `names` gives several."""

    __slots__ = ("arguments", "declaration", "fun", "id", "module", "name", "position", "tag")

    def __init__(
        self, declaration: Declaration, name: Any, arguments: dict[str, Any], position: int = 0
    ) -> None:
        self.declaration = declaration
        self.id = declaration.id
        self.module = declaration.module
        self.fun = declaration.fun
        self.name = name
        self.arguments = arguments
        self.position = position  # in `names`, from 1
        self.tag = make_tag(self.module, self.id, name, self.fun)

    @property
    def function(self) -> str:
        return f"{self.module}.{self.fun}"

    def as_listener(self) -> Chunk:
        """The extra turn that `listen` gives this chunk at the end of the run."""
        listener = Chunk(self.declaration, self.name, self.arguments)
        listener.id = f"listener_{self.id}"
        listener.tag = make_tag(self.module, listener.id, self.name, "mod_watch")
        return listener

    def as_data(self) -> dict[str, Any]:
        """The chunk as what Salt calls low data."""
        state = self.declaration
        low = {
            "state": self.module,
            "name": self.name,
            "__sls__": state.sls,
            "__env__": state.saltenv,
        }
        if state.included_from:
            low["__sls_included_from__"] = state.included_from
        return low | {"__id__": self.id, **self.arguments, "fun": self.fun}


def chunks_of(ctx: Context, state: Declaration) -> Iterator[Chunk]:
    """The chunks of a declaration: one for each of its `names`, or else just one."""
    if state.fun is None:
        raise state.error(f"it names no function of {state.module!r}")
    shared = dict(state.arguments)
    for key, own_value in (("state", state.module), ("fun", state.fun)):  # they are low data's own
        if shared.pop(key, own_value) != own_value:
            ctx.warn(str(state.error(f"{key!r} is the engine's, so no state is given it", key)))
    name = shared.pop("name", None)
    names = shared.pop("names", [])
    if "watch" in shared or "watch_any" in shared:
        _demote_watches(ctx, state.module, shared)
    if not names:
        if not isinstance(name, str | None):
            cause = f"the name {name!r} is not text, so the ID is used; put it in quotes"
            ctx.warn(str(state.error(cause, "name")))
        yield Chunk(state, name if isinstance(name, str) else state.id, shared)
    seen: set[str] = set()
    for index, entry in enumerate(names):
        name, own = _named_entry(state, entry, index)
        if str(name) not in seen:
            seen.add(str(name))
            yield Chunk(state, own.pop("name", name), shared | own, len(seen))


def _named_entry(state: Declaration, entry: Any, index: int) -> tuple[Any, dict[str, Any]]:
    if isinstance(entry, dict) and entry:
        name, items = next(iter(entry.items()))
    else:
        name, items = entry, []
    if (
        not isinstance(name, str | int | float)
        or not isinstance(items, list)
        or not all(isinstance(item, dict) for item in items)
    ):
        cause = "each of `names` must be a name, or a name with a list of arguments under it"
        raise state.error(cause, "names", index)
    return name, {str(key): value for item in items for key, value in item.items()}


def _demote_watches(ctx: Context, module: str, arguments: dict[str, Any]) -> None:
    """Turn `watch` into `require`, for a module that does nothing on a change."""
    if any(entry.on_watch for entry in ctx.catalog.functions_of(ctx, "states", module).values()):
        return
    for watch, require in (("watch", "require"), ("watch_any", "require_any")):
        if watch in arguments:
            arguments[require] = [*arguments.get(require, []), *arguments.pop(watch)]
