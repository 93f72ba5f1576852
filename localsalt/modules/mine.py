"""The mine of a host with no master: it holds this host's answers alone, and always asks afresh.

Functions in the config's `mine_functions` always answer. As in Salt, those in the pillar answer
once the mine has been filled: by `mine.update`, or by a converge cycle.
"""

from __future__ import annotations

from typing import Any

from localsalt import data, targeting
from localsalt.context import Context
from localsalt.modules._mine import Contents, contents, keep
from localsalt.registry import function

_ACCESS_KEYS = ("allow_tgt", "allow_tgt_type")


def _answering(ctx: Context) -> dict[str, Any]:
    held = contents(ctx)
    configured = valid(ctx) if held.filled else ctx.config["mine_functions"]
    calls = configured | held.sent
    return {name: spec for name, spec in calls.items() if name not in held.removed}


def _ask(ctx: Context, name: str, spec: Any) -> Any:
    items = data.as_list(spec)
    kwargs = data.as_mapping([item for item in items if isinstance(item, dict)])
    called = kwargs.pop("mine_function", name)
    kwargs = {key: value for key, value in kwargs.items() if key not in _ACCESS_KEYS}
    return ctx.call(called, *(item for item in items if not isinstance(item, dict)), **kwargs)


@function
def get(
    ctx: Context,
    tgt: Any,
    fun: Any,
    tgt_type: str = "glob",
    exclude_minion: bool = False,
    expr_form: str | None = None,
) -> dict[str, Any]:
    """This host's current answer to a function in the mine, if `tgt` matches it."""
    names = data.split_commas(fun)
    calls = _answering(ctx)
    known = [name for name in names if name in calls]
    if exclude_minion or not known or not targeting.matches(ctx, tgt, expr_form or tgt_type):
        return {}
    answers = {name: {ctx.config.id: _ask(ctx, name, calls[name])} for name in known}
    return answers if len(names) > 1 or isinstance(fun, list) else answers[names[0]]


@function
def update(ctx: Context, clear: bool = False, mine_functions: Any = None) -> bool | None:
    """Fill the mine from `mine_functions`. `clear` drops what `mine.send` has added."""
    calls = data.as_mapping(mine_functions) or valid(ctx)
    for name, spec in calls.items():
        _ask(ctx, name, spec)
    held = Contents({}, []) if clear else contents(ctx)
    if mine_functions:
        keep(ctx, held.with_calls(calls))
    else:
        keep(ctx, Contents({k: v for k, v in held.sent.items() if k not in calls}, [], True))
    return True if calls else None


@function
def send(ctx: Context, name: str, *args: Any, **kwargs: Any) -> bool:
    """Add a function to the mine. If its arguments hold a secret, that lasts for this run only."""
    return bool(update(ctx, mine_functions={name: [*args, kwargs]}))


@function
def delete(ctx: Context, fun: str) -> bool:
    """Take a function out of the mine, until it is next sent or filled."""
    keep(ctx, contents(ctx).without([fun]))
    return True


@function
def flush(ctx: Context) -> bool:
    """Empty the mine, until it is next filled."""
    keep(ctx, contents(ctx).without(list(_answering(ctx))))
    return True


@function
def valid(ctx: Context) -> dict[str, Any]:
    """The `mine_functions` of the config and the pillar, with their arguments."""
    return data.as_mapping(ctx.call("config.merge", "mine_functions", {}))
