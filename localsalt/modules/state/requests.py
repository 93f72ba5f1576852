"""Runs that one person asks for, and another looks at and then starts."""

from __future__ import annotations

import json
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.registry import function
from localsalt.engine.policy import HELD_BY
from localsalt.host import records
from localsalt.modules.state.runs import RunOptions

_RECORD = "requests.json"


@function(outputter="highstate", takes_run_lock=True)
def request(ctx: Context, mods: Any = None, *, name: str = "default", **arguments: Any) -> Any:
    """Make a dry run of `state.apply`, and keep it under `name` for `state.run_request`.

    The arguments are stored, so they may hold no decrypted secret.
    """
    arguments = _as_json(arguments | {"test": True})
    if ctx.secrets.mask_data(arguments) != arguments:
        raise UsageError("a request is stored, so its arguments cannot hold a decrypted secret")
    predicted = ctx.call("state.apply", mods, **arguments)
    entry = {"mods": mods, "kwargs": arguments, "test_run": ctx.secrets.mask_data(predicted)}
    _store(ctx, _stored(ctx) | {name: _as_json(entry)})
    return predicted


@function
def check_request(ctx: Context, name: str | None = None) -> dict[str, Any]:
    """The requests by name, or one of them: its `mods`, `kwargs` and `test_run`."""
    waiting = _stored(ctx)
    if name is None:
        return waiting
    if name not in waiting:
        raise UsageError(f"there is no request {name!r}")
    return dict(waiting[name])


@function
def clear_request(ctx: Context, name: str | None = None) -> bool:
    """Drop one request, or all of them. False if there are requests, but none of that name."""
    if name is None:
        _store(ctx, {})  # unread, so that this also mends a damaged record
        return True
    waiting = _stored(ctx)
    if name not in waiting:
        return not waiting
    del waiting[name]
    _store(ctx, waiting)
    return True


@function(outputter="highstate", takes_run_lock=True)
def run_request(ctx: Context, name: str = "default", **arguments: Any) -> Any:
    """Apply a request for real, from the tree as it is now, and drop it.

    `arguments` go over the stored ones. A request stays if this run is dry, or cannot start.
    """
    entry = _stored(ctx).get(name)
    if entry is None:
        ctx.warn(f"there is no request {name!r}, so nothing is run")
        return {}
    stored = {key: value for key, value in entry["kwargs"].items() if key != "test"}
    arguments = stored | arguments
    results = ctx.call("state.apply", entry["mods"], **arguments)
    is_dry = arguments.get("mock") or RunOptions(test=arguments.get("test")).applied_to(ctx).test
    if isinstance(results, dict) and not is_dry and ctx.run.cache.get(HELD_BY) is None:
        clear_request(ctx, name)
    return results


def _as_json(value: Any) -> Any:
    """As it will be read back. Dates and the like become text."""
    return json.loads(json.dumps(value, default=str))


def _stored(ctx: Context) -> dict[str, Any]:
    return records.read_record(ctx.config, _RECORD, lambda fields: dict(fields["requests"])) or {}


def _store(ctx: Context, waiting: dict[str, Any]) -> None:
    records.write_record(ctx.config, _RECORD, {"requests": waiting})
