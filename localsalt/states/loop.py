"""Waits until an execution function gives the wanted answer.

Arguments:
    name: The execution function.
"""

from __future__ import annotations

import operator
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.data import as_list, as_mapping
from localsalt.core.errors import UsageError
from localsalt.core.outcome import Converged, Failed, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing

_OPERATORS = ("eq", "ne", "lt", "le", "gt", "ge", "contains", "is_", "is_not")


class Patience(NamedTuple):
    """How long and how often a function is called.

    Arguments:
        timeout: The most seconds to go on. After that the state fails.
        period: The seconds between two calls.
        init_wait: The seconds to wait before the first call.
    """

    timeout: float = 60
    period: float = 1
    init_wait: float = 0


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.NEEDS_LIVE)
def until(
    ctx: Context,
    name: str,
    condition: str,
    m_args: Any = None,
    m_kwargs: Any = None,
    *,
    patience: Patience,
) -> Outcome:
    """Call the function `name` every `period` seconds until `condition` holds.

    Arguments:
        condition: A Python expression, in which `m_ret` is what the function has returned.
        m_args: A list of the function's positional arguments.
        m_kwargs: A mapping of its keyword arguments.
    """
    try:
        code = compile(str(condition).strip(), "condition", "eval")
    except SyntaxError as error:
        raise UsageError(f"the condition is not valid Python: {error.msg}") from None

    def holds(answer: Any) -> Any:
        return eval(code, {"m_ret": answer})  # the tree's own code, as a `#!py` file is

    return _waiting(ctx, name, m_args, m_kwargs, holds, patience)


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.NEEDS_LIVE)
def until_no_eval(
    ctx: Context,
    name: str,
    expected: Any,
    compare_operator: str = "eq",
    args: Any = None,
    kwargs: Any = None,
    *,
    patience: Patience,
) -> Outcome:
    """Call the function `name` every `period` seconds until it returns `expected`.

    Arguments:
        expected: The value with which the return is compared.
        compare_operator: `eq`, `ne`, `lt`, `le`, `gt`, `ge`, `contains`, `is_`, `is_not`, or an
            execution function that is given the two values.
        args: A list of the function's positional arguments.
        kwargs: A mapping of its keyword arguments.
    """
    if compare_operator not in _OPERATORS and "." not in compare_operator:
        raise UsageError(f"compare_operator must be a function, or one of {', '.join(_OPERATORS)}")

    def holds(answer: Any) -> Any:
        if compare_operator in _OPERATORS:
            return getattr(operator, compare_operator)(answer, expected)
        return ctx.call(compare_operator, answer, expected)

    return _waiting(ctx, name, args, kwargs, holds, patience)


def _waiting(
    ctx: Context, name: str, args: Any, kwargs: Any, holds: Callable[[Any], Any], patience: Patience
) -> Outcome:
    ask = ctx.lookup("modules", name)
    for key, seconds in patience._asdict().items():
        if not isinstance(seconds, int | float) or seconds < 0:
            raise UsageError(f"{key} must be a number of seconds, not {seconds!r}")

    def wait() -> Converged | Failed:
        time.sleep(patience.init_wait)
        deadline = time.monotonic() + patience.timeout
        while not holds(ask(ctx, *as_list(args), **as_mapping(kwargs))):
            if ctx.run.stop_requested or time.monotonic() + patience.period >= deadline:
                return Failed(f"{name} did not give the wanted answer in {patience.timeout} s")
            time.sleep(patience.period)
            ctx.forget_facts()
        return Converged(f"{name} gave the wanted answer")

    return Pending({}, wait, f"wait for {name}")
