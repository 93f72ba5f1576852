"""Presents a user's functions and states as the rest of the program expects them."""

from __future__ import annotations

import inspect
import io
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from types import MappingProxyType, ModuleType
from typing import Any, cast

from localsalt.core.context import Context, Key
from localsalt.core.errors import Location, RenderError, UsageError
from localsalt.core.outcome import Failed, Outcome, Reported
from localsalt.core.registry import Function, Kind, Signature, functions_of
from localsalt.engine.compat.dunders import UserCodeError, running, shared_context, without_views
from localsalt.engine.compat.salt_api.decorators import replacements

_HOOKS = ("mod_watch", "mod_init", "mod_aggregate", "mod_beacon")
_STARTED = Key[set[str]]("modules whose mod_init has run")


def public_functions(module: ModuleType) -> dict[str, Callable[..., Any]]:
    """The functions that a module offers, by the names that `__func_alias__` gives them.

    What the module imports is left out, and so is a function whose `depends` is not met.
    """
    aliases = vars(module).get("__func_alias__", {})
    listed = vars(module).get("__load__") or sorted(vars(module))
    found = {name: vars(module).get(name) for name in listed if not name.startswith("_")}
    own = {name: run for name, run in found.items() if _is_own(run, module)}
    own |= {name: run for name, run in replacements(vars(module)).items() if name in own}
    return {aliases.get(name, name): run for name, run in own.items() if run is not None}


def withheld_functions(module: ModuleType) -> set[str]:
    """The names that a module would offer too, if their `depends` were met."""
    aliases = vars(module).get("__func_alias__", {})
    replaced = replacements(vars(module))
    return {aliases.get(name, name) for name, fallback in replaced.items() if fallback is None}


def _is_own(run: Any, module: ModuleType) -> bool:
    if isinstance(run, partial):
        return True
    is_function = callable(run) and not isinstance(run, type | ModuleType)
    return is_function and f"{getattr(run, '__module__', '')}.".startswith(f"{module.__name__}.")


class UserSignature(Signature):
    """The parameters of a user's function.

    They are read with `inspect`, which sees through decorators. Arguments are passed as they are.
    """

    def __init__(self, run: Callable[..., Any]) -> None:
        self.declared = inspect.signature(run)
        every = self.declared.parameters.values()
        named = [one for one in every if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
        self.any_positional = any(one.kind is one.VAR_POSITIONAL for one in every)
        self.any_keywords = any(one.kind is one.VAR_KEYWORD for one in every)
        self.parameters = {one.name: (None, one.name) for one in named}
        self.positional = [one.name for one in named if one.kind is not one.KEYWORD_ONLY]
        self.defaults = {one.name: one.default for one in named if one.default is not one.empty}

    def bind(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        known = {key: kwargs[key] for key in kwargs if self.any_keywords or key in self.parameters}
        self.declared.bind(*args, **known)
        return list(args), known


class UserFunction(Function):
    """A user's function, which takes no context and reads the dunders instead."""

    def __init__(self, name: str, run: Callable[..., Any], module: ModuleType) -> None:
        outputters = vars(module).get("__outputter__", {})
        super().__init__(name, run, outputter=outputters.get(name.partition(".")[2]))
        self._module = module

    @cached_property
    def signature(self) -> Signature:
        return UserSignature(self.run)

    def call_ignoring_unknown(
        self, ctx: Context, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        try:
            positional, keywords = self.signature.bind(args, kwargs)
        except TypeError as error:
            raise UsageError(f"{self.name}: {error}") from None
        try:
            with running(ctx, str(self._module.__file__)):
                return self._call(ctx, positional, keywords)
        finally:
            ctx.forget_facts()  # it may have changed the host in any way

    def _call(self, ctx: Context, args: list[Any], kwargs: dict[str, Any]) -> Any:
        value = without_views(self.run(*args, **kwargs))
        ctx.run.retcode = shared_context(ctx).pop("retcode", 0) or ctx.run.retcode
        return value


class UserState(UserFunction):
    """A user's state, whose return becomes an outcome.

    It handles a dry run itself, by `__opts__["test"]`.
    """

    def _call(self, ctx: Context, args: list[Any], kwargs: dict[str, Any]) -> Outcome:
        namespace = vars(self._module)
        state, _, fun = self.name.partition(".")
        low = dict(ctx.low or {"state": state, "fun": fun, **kwargs})
        low |= {"__id__": ctx.state_id, "__sls__": ctx.sls, "__env__": ctx.saltenv}
        namespace.update(__env__=ctx.saltenv, __low__=low, __instance_id__=str(id(ctx.run)))
        namespace["__lowstate__"] = ctx.all_low.get() if ctx.all_low else [low]
        namespace["__running__"] = MappingProxyType(ctx.results or {})
        started = ctx.once(_STARTED, set)
        needs_init = "mod_init" in namespace and state not in started
        if needs_init and namespace["mod_init"](low):
            started.add(state)
        return self._outcome(self.run(*args, **kwargs))

    def _outcome(self, returned: Any) -> Outcome:
        keys = ("name", "result", "changes", "comment")
        if not isinstance(returned, Mapping) or not all(key in returned for key in keys):
            return Failed(f"{self.name} must return a mapping with the keys {', '.join(keys)}")
        result, changes, comment = returned["result"], returned["changes"], returned["comment"]
        if not isinstance(changes, dict) or not isinstance(result, bool | None):
            wanted = "a mapping as changes, and True, False or None as result"
            return Failed(f"{self.name} must return {wanted}")
        lines = comment if isinstance(comment, list) else [comment]
        return Reported(result, "\n".join(map(str, lines)), changes)


class _Watcher(UserState):
    """A module's `mod_watch`, which is told as `sfun` which of its states is watching."""

    def call_ignoring_unknown(
        self, ctx: Context, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        watching = {"sfun": self.name.partition(".")[2]}
        return super().call_ignoring_unknown(ctx, args, {**kwargs, **watching})


def render_with(
    ctx: Context,
    render: Function,
    given: Any,
    origin: str,
    variables: Mapping[str, Any],
    argline: str,
) -> Any:
    """Call a user's renderer as Salt does, where text goes in and may come out as a stream."""
    from localsalt.engine.compat.salt_api.loaders import RENDERERS

    data = io.StringIO(given) if isinstance(given, str) else given
    args = [data, ctx.saltenv, variables.get("sls", "")]
    options: dict[str, Any] = {"tmplpath": origin, "renderers": RENDERERS}
    if argline:
        options["argline"] = argline
    try:
        result = render.call_ignoring_unknown(ctx, args, options)
    except (UserCodeError, UsageError) as error:
        raise RenderError(f"{render.name} failed: {error}", Location(origin)) from None
    return result.getvalue() if isinstance(result, io.StringIO) else result


def entries(kind: str, name: str, module: ModuleType) -> dict[str, Function]:
    """The functions of a user's module, which goes by `name`.

    If that is a built-in module's name, they are watched, undone and deferred as its own are.
    """
    own = _entries(kind, name, module)
    if kind in ("modules", "states"):
        for entry in own.values():
            entry.inherit(functions_of(cast(Kind, kind), name))
    return own


def _entries(kind: str, name: str, module: ModuleType) -> dict[str, Function]:
    found = public_functions(module)
    if kind != "states":
        return {short: UserFunction(f"{name}.{short}", run, module) for short, run in found.items()}
    states: dict[str, Function] = {}
    for short, run in found.items():
        if short in _HOOKS:
            continue
        states[short] = UserState(f"{name}.{short}", run, module)
        if "mod_watch" in found:
            states[short].on_watch = _Watcher(f"{name}.{short}", found["mod_watch"], module)
    return states
