"""Calls one execution function as a job of its own: from a command line or a schedule."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from localsalt.context import Context


class Return(NamedTuple):
    value: Any
    retcode: int
    outputter: str | None


def run_job(ctx: Context, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Return:
    function = ctx.lookup("modules", name)
    if name.startswith("cmd.") and "python_shell" in function.signature.parameters:
        # Typed by a person, so it gets a shell. From a template or a module it does not.
        kwargs = {"python_shell": True, **kwargs}
    value = function(ctx, *args, **kwargs)
    says_failed = isinstance(value, Mapping) and not all(
        value.get(key, True) for key in ("result", "success")
    )
    return Return(value, ctx.run.retcode or int(says_failed), function.outputter)
