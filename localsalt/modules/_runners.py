"""Runners on a host with no master: the tree's own, and the few of Salt's that need none."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.registry import Function
from localsalt.modules._publishing import runner_call


def own_runner(ctx: Context, name: str) -> Function | None:
    """The function `name` in the tree's `_runners` or in `runner_dirs`, if it is there."""
    return ctx.catalog.plugin(ctx, "runners", name)


def run(ctx: Context, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Call a runner in this process."""
    if own := own_runner(ctx, name):
        return own(ctx, *args, **kwargs)
    module = name.partition(".")[0]
    if module in ctx.catalog.plugin_names(ctx, "runners"):
        raise UsageError(f"the runner module {module} has no function {name!r}")
    function, positional, keywords = runner_call(name, list(args), dict(kwargs))
    return ctx.call(function, *positional, **keywords)


def as_function_call(
    ctx: Context, name: str, args: list[Any], kwargs: dict[str, Any]
) -> tuple[str, list[Any], dict[str, Any]]:
    """The execution function that calls a runner, whoever's it is, and its arguments."""
    if own_runner(ctx, name):
        return "saltutil.runner", [name], {"arg": args, "kwarg": kwargs}
    return runner_call(name, args, kwargs)
