"""The checks around a state: `onlyif`, `unless` and `creates` before it, `check_cmd` after."""

from __future__ import annotations

import os
from typing import Any

from localsalt.core.context import Context
from localsalt.core.data import as_list, traverse
from localsalt.core.errors import HostError
from localsalt.engine import slots
from localsalt.engine.chunks import Chunk
from localsalt.engine.keywords import GUARD_OPTIONS, GUARDS


def reason_to_skip(ctx: Context, chunk: Chunk) -> str | None:
    """The comment of a state that `onlyif`, `unless` or `creates` skips; None if it runs."""
    arguments = chunk.arguments
    if arguments.keys().isdisjoint(GUARDS):
        return None
    if any(
        _holds(ctx, chunk, "onlyif", test) is False for test in as_list(arguments.get("onlyif"))
    ):
        return "Skipped: its onlyif condition is false"
    tests = as_list(arguments.get("unless"))
    if tests and all(_holds(ctx, chunk, "unless", test) for test in tests):
        return "Skipped: its unless condition is true"
    paths = [str(path) for path in as_list(arguments.get("creates"))]
    if paths and all(map(os.path.exists, paths)):
        return f"Skipped: {', '.join(paths)} {'exists' if len(paths) == 1 else 'exist'}"
    return None


def failing_check(ctx: Context, chunk: Chunk) -> str | None:
    """The first `check_cmd` that fails."""
    for command in as_list(chunk.arguments["check_cmd"]):
        if ctx.call("cmd.retcode", str(command), python_shell=True, ignore_retcode=True):
            return str(command)
    return None


def _holds(ctx: Context, chunk: Chunk, guard: str, test: Any) -> bool | None:
    """Whether one test of `onlyif` or `unless` is true.

    None for a test that is neither a command nor a function; as in Salt, the state runs.
    """
    if isinstance(test, dict) and "fun" in test:
        return _function_holds(ctx, dict(test))
    if isinstance(test, dict):
        cause = f"{guard}: a mapping has no effect unless it names an execution function as `fun`"
        ctx.warn(str(chunk.declaration.error(cause, guard)))
        return None
    if not isinstance(test, str):
        cause = f"{guard}: {test!r} is not a command, so it has no effect; put it in quotes"
        ctx.warn(str(chunk.declaration.error(cause, guard)))
        return None
    excluded = as_list(chunk.arguments.get("cmd_opts_exclude"))
    options = {
        key: slots.filled(ctx, chunk.arguments[key])
        for key in GUARD_OPTIONS
        if key in chunk.arguments and key not in excluded
    }
    try:
        return not ctx.call("cmd.retcode", test, python_shell=True, ignore_retcode=True, **options)
    except HostError as error:
        # Either way the state is skipped, as in Salt. A dry run may simply be too early.
        if not ctx.test:
            cause = f"{guard} could not run, so the state is skipped: {error}"
            ctx.warn(str(chunk.declaration.error(cause, guard)))
        return guard == "unless"


def _function_holds(ctx: Context, test: dict[str, Any]) -> bool:
    function, path = test.pop("fun"), test.pop("get_return", None)
    test = slots.filled(ctx, test)
    args = as_list(test.pop("args", None))
    ctx.run.retcode = 0
    value = ctx.call(function, *args, **test)
    return not ctx.run.retcode and bool(traverse(value, path) if path else value)
