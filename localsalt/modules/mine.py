"""The mine of a host with no master: it holds this host's answers alone."""

from __future__ import annotations

from typing import Any

from localsalt import data, targeting
from localsalt.context import Context
from localsalt.registry import function

_ACCESS_KEYS = ("allow_tgt", "allow_tgt_type")


def _edits(ctx: Context) -> dict[str, Any]:
    return ctx.once("mine", dict)


def _definitions(ctx: Context) -> dict[str, Any]:
    """What is configured, and over it what this run has sent or deleted."""
    configured = ctx.call("config.merge", "mine_functions", {}) or {}
    return {
        name: spec for name, spec in (configured | _edits(ctx)).items() if spec is not data.MISSING
    }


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
    """This host's current answer to a function of `mine_functions`, if `tgt` matches it."""
    names = data.split_commas(fun)
    definitions = _definitions(ctx)
    known = [name for name in names if name in definitions]
    if exclude_minion or not known or not targeting.matches(ctx, tgt, expr_form or tgt_type):
        return {}
    answers = {name: {ctx.config.id: _ask(ctx, name, definitions[name])} for name in known}
    return answers if len(names) > 1 or isinstance(fun, list) else answers[names[0]]


@function
def update(ctx: Context, clear: bool = False, mine_functions: Any = None) -> bool:
    """Check that each function answers. Nothing is stored: `mine.get` always asks afresh."""
    if clear:
        _edits(ctx).clear()
    _edits(ctx).update(mine_functions or {})
    for name, spec in _definitions(ctx).items():
        _ask(ctx, name, spec)
    return True


@function
def send(ctx: Context, name: str, *args: Any, **kwargs: Any) -> bool:
    """Add a function to the mine for the rest of this run."""
    return update(ctx, mine_functions={name: [*args, kwargs]})


@function
def delete(ctx: Context, fun: str) -> bool:
    """Take a function out of the mine for the rest of this run."""
    _edits(ctx)[fun] = data.MISSING
    return True


@function
def flush(ctx: Context) -> bool:
    """Empty the mine for the rest of this run."""
    return all(delete(ctx, name) for name in _definitions(ctx))


@function
def valid(ctx: Context) -> dict[str, Any]:
    """The functions in the mine, with their arguments."""
    return _definitions(ctx)
