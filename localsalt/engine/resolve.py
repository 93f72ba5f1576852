"""Applies what declarations say about each other: `extend`, the `_in` forms, `use`, `exclude`."""

from __future__ import annotations

from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.errors import suggestion
from localsalt.engine.collect import High, dotted
from localsalt.engine.declarations import Declaration, malformed_target
from localsalt.engine.keywords import REVERSED
from localsalt.render.topfile import is_glob

_NOT_INHERITED = frozenset(
    (
        *REVERSED,
        *("name", "names", "use", "use_in"),
        *("require", "watch", "prereq", "onfail", "onfail_stop", "onchanges"),
    )
)


def resolve(ctx: Context, high: High) -> list[Declaration]:
    """The declarations that will run, each with its final arguments. Changes `high`."""
    for extension in high.extensions:
        if dotted(extension.sls) not in map(dotted, _excluded(high, "sls")):
            with ctx.attempt():
                _apply_extension(high, extension)
    finder = _Finder(high)
    # Gathered first, so that nothing inherited or added is passed on again.
    additions = [addition for state in high for addition in _additions(ctx, finder, state)]
    gathered: dict[tuple[Declaration, str], list[Any]] = {}
    for target, key, value, is_requisite in additions:
        if is_requisite:
            gathered.setdefault((target, key), []).append(value)
        else:
            target.add(key, value)
    for (target, key), values in gathered.items():
        target.add(key, values)

    return [state for state in high if not _is_excluded(high, state)]


def _apply_extension(high: High, extension: Declaration) -> None:
    modules = high.states.get(extension.id)
    if modules is None:
        named = _Finder(high).find(extension.module, extension.id)
        if not named and high.is_excerpt:
            return
        if len(named) != 1:
            hint = suggestion(extension.id, high.states) or "; is an include missing?"
            raise extension.error(f"there is no such state to extend{hint}")
        modules = high.states[named[0].id]
    if extension.module in modules:
        modules[extension.module].extend_with(extension)
    else:
        sibling = next(iter(modules.values()))
        extension.id, extension.sls, extension.saltenv = sibling.id, sibling.sls, sibling.saltenv
        extension.included_from = sibling.included_from
        extension.shaped_by += sibling.shaped_by
        modules[extension.module] = extension


def _excluded(high: High, kind: str) -> list[str]:
    entries = ({"sls": entry} if isinstance(entry, str) else entry for entry in high.exclusions)
    return [str(entry[kind]) for entry in entries if isinstance(entry, dict) and kind in entry]


def _is_excluded(high: High, state: Declaration) -> bool:
    return bool(high.exclusions) and (
        state.id in _excluded(high, "id")
        or any(fnmatchcase(dotted(state.sls), dotted(it)) for it in _excluded(high, "sls"))
    )


def _additions(
    ctx: Context, finder: _Finder, state: Declaration
) -> Iterator[tuple[Declaration, str, Any, bool]]:
    """What `state` adds to others or takes from them: (receiver, key, value, is a requisite)."""
    disabled = as_list(ctx.config["disabled_requisites"])
    for key in state.arguments:
        if key in disabled:
            continue
        if key in REVERSED:
            for target in _targets(ctx, finder, state, key):
                yield target, key.removesuffix("_in"), {state.module: state.id}, True
        elif key in ("use", "use_in"):
            for other in dict.fromkeys(_targets(ctx, finder, state, key)):
                giver, heir = (other, state) if key == "use" else (state, other)
                heir.shaped_by = list(dict.fromkeys([*heir.shaped_by, *giver.shaped_by]))
                for name, value in giver.arguments.items():
                    if name not in _NOT_INHERITED and name not in heir.arguments:
                        yield heir, name, value, False


def _targets(ctx: Context, finder: _Finder, state: Declaration, key: str) -> Iterator[Declaration]:
    entries = state.arguments[key] or []
    if isinstance(entries, dict):
        entries = [{kind: name} for kind, name in entries.items()]
    if not isinstance(entries, list):
        ctx.warn(str(state.error(f"{key!r} is not a list, so it has no effect", key)))
        return
    reached: list[Declaration] = []
    for index, entry in enumerate(entries):
        if entry is None:  # which a Jinja condition can leave behind
            continue
        with ctx.attempt():
            kind, name = _read_entry(ctx, state, key, index, entry)
            found = finder.find(kind, name or "")
            if not found and finder.high.is_excerpt:
                continue
            if not found and not (kind == "sls" and dotted(str(name)) in finder.high.sls_names):
                error = state.error(f"{key}: there is no {described(kind, name)}", key, index)
                if kind not in (None, "sls") and key in REVERSED:
                    raise error
                ctx.warn(str(error))  # Salt passes over these, so working trees may hold them
                continue
            # Salt's low data names each target again for every later one; ours shows the same.
            reached = found if kind == "sls" else reached + found
            yield from reached


def _read_entry(
    ctx: Context, state: Declaration, key: str, index: int, entry: Any
) -> tuple[str | None, Any]:
    first = dict(list(entry.items())[:1]) if isinstance(entry, dict) else entry
    if cause := malformed_target(first):
        raise state.error(f"{key}: {cause}", key, index)
    if first != entry:
        cause = f"{key}: only the first of {entry!r} counts; start each with `- `"
        ctx.warn(str(state.error(cause, key, index)))
    return next(iter(first.items())) if isinstance(first, dict) else (None, first)


def described(kind: str | None, name: Any) -> str:
    """The target of a requisite in words, for a message."""
    if kind == "sls":
        return f"SLS {name!r} among those being applied"
    return f"state {name!r}" if kind in (None, "id") else f"{kind} state {name!r}"


class _Finder:
    """Looks up declarations by module, and by ID or name."""

    def __init__(self, high: High) -> None:
        self.high = high

    def find(self, kind: str | None, name: str) -> list[Declaration]:
        """The states of module `kind` with that ID or name; with no `kind`, of any module."""
        if kind == "sls":
            return [state for state in self.high if fnmatchcase(dotted(state.sls), dotted(name))]
        modules = self.high.states.get(name, {})
        if kind in (None, "id"):
            return list(modules.values())[:1] or self._named.get(name, [])[:1]
        if kind in modules:
            return [modules[kind]]
        found = [state for state in self._named.get(name, []) if state.module == kind]
        return found or self._loosely(kind, name)

    @cached_property
    def _named(self) -> dict[str, list[Declaration]]:
        named: dict[str, list[Declaration]] = {}
        for state in self.high:
            for name in [state.arguments.get("name"), *state.arguments.get("names", [])]:
                if isinstance(name, str):
                    named.setdefault(name, []).append(state)
        return named

    def _loosely(self, kind: str | None, name: str) -> list[Declaration]:
        states = [state for state in self.high if state.module == kind]
        # Salt settles for any argument with that value, if only one state has it.
        by_value = [state for state in states if name in state.arguments.values()]
        if len(by_value) == 1:
            return by_value
        if not is_glob(name):
            return []
        return [
            state
            for state in states
            if fnmatchcase(state.id, name) or fnmatchcase(str(state.arguments.get("name")), name)
        ]
