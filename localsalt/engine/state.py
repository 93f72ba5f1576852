"""Runs one state: its guards, the function itself, dry or not, and its retries."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.errors import LocalsaltError, UsageError, describe, suggestion
from localsalt.core.outcome import Changed, Converged, Deferred, Failed, Outcome, Pending, Reported
from localsalt.core.registry import Function
from localsalt.core.traits import InImage, Undo
from localsalt.core.tuples import NamedTuple
from localsalt.engine import guards, policy, slots
from localsalt.engine.arguments import (
    feeds_template,
    own_arguments,
    refusals,
    spelling_hint,
    stray_error,
    strays,
)
from localsalt.engine.chunks import Chunk
from localsalt.engine.requisites import Result

# In an image these write what a boot reads; only a second look shows whether more is left.
_LEAVE_A_REST = (InImage.AT_BOOT, InImage.STARTS_AT_BOOT, InImage.HOLDS_BACK)
log = logging.getLogger("localsalt")


class Retry(NamedTuple):
    """The options of `retry`, with Salt's defaults."""

    attempts: int = 2
    until: bool = True
    interval: float = 30
    splay: float = 0


def new_result(name: Any, result: bool | None, comment: str, changes: Any = None) -> Result:
    """A state's result, in Salt's shape."""
    return {"name": name, "changes": changes or {}, "result": result, "comment": comment}


def deferred_result(name: Any, reason: str) -> Result:
    """The result of a state that is left for an image's first boot."""
    return new_result(name, True, f"Deferred: {reason}") | {"deferred": True}


def run_chunk(ctx: Context, chunk: Chunk, react: bool = False, only_react: bool = False) -> Result:
    """Run one state, and return its result.

    With `react`, the on-watch hook follows a state that changed nothing.
    """
    ctx = context_for(ctx, chunk)
    try:
        policy.refuse_disabled(ctx, [chunk.function])
        function = ctx.lookup("states", chunk.function)
        warnings = list(_check_arguments(ctx, chunk, function))
        with _umask(chunk.arguments.get("umask")):
            result = _with_retries(ctx, chunk, function, react, only_react)
    except LocalsaltError as error:
        return new_result(chunk.name, False, _explained(chunk, error))
    if not warnings:
        return result
    return result | {"warnings": [*warnings, *result.get("warnings", [])]}


def run_function(ctx: Context, name: str, arguments: Mapping[str, Any]) -> Result:
    """Run a state function by itself, for a user's state that builds on it."""
    return run_alone(ctx, ctx.lookup("states", name), arguments)


def run_alone(ctx: Context, function: Function, arguments: Mapping[str, Any]) -> Result:
    """As `run_function`, for a function that has been found already."""
    return _settle(ctx, arguments.get("name"), function.call_ignoring_unknown(ctx, (), arguments))


def context_for(ctx: Context, chunk: Chunk) -> Context:
    """`ctx` with the fields that describe the state being run."""
    arguments = chunk.arguments
    listed = [*as_list(arguments.get("require_in")), *as_list(arguments.get("watch_in"))]
    targets = (entry.values() if isinstance(entry, dict) else [entry] for entry in listed)
    saltenv = arguments.get("saltenv") or arguments.get("__env__")
    if ctx.config["lock_saltenv"] and saltenv not in (None, chunk.declaration.saltenv):
        cause = f"the environment {saltenv!r} is not used, since lock_saltenv is set"
        ctx.warn(str(chunk.declaration.error(cause)))
        saltenv = None
    return ctx._replace(
        saltenv=str(saltenv or chunk.declaration.saltenv),
        sls=chunk.declaration.sls,
        state_id=chunk.id,
        low=chunk.as_data(),
        runas=str(arguments["runas"]) if arguments.get("runas") else None,
        dependants=tuple(str(name) for names in targets for name in names),
    )


def functions_called(ctx: Context, chunk: Chunk) -> dict[str, str]:
    """The execution functions that a state is to call, by the argument that names each."""
    function = ctx.catalog.find(ctx, "states", chunk.function)
    if function is None or function.traits.calls is None:
        return {}
    try:
        arguments = own_arguments(ctx, chunk, function)
        return dict(function.call_hook(function.traits.calls, ctx, arguments))
    except UsageError:  # the state itself reports what is wrong with its arguments
        return {}


def _check_arguments(ctx: Context, chunk: Chunk, function: Function) -> Iterator[str]:
    """Refuse what Salt documents and we lack; warn of what nobody knows."""
    for _, cause in refusals(chunk, function):
        raise UsageError(cause)
    if chunk.arguments.get("aggregate"):
        ctx.warn("`aggregate` is not supported, and has no effect: each state runs by itself")
    for key in strays(chunk, function):
        if spelling_hint(function, key) or not feeds_template(chunk, function):
            warning = str(stray_error(chunk, function, key))
            ctx.warn(warning)
            yield warning


@contextmanager
def _umask(value: Any) -> Iterator[None]:
    if value is None:
        yield
        return
    try:
        mask = int(str(value), 8)
    except ValueError:
        raise UsageError(f"umask must be octal, not {value!r}") from None
    previous = os.umask(mask)
    try:
        yield
    finally:
        os.umask(previous)


def _with_retries(
    ctx: Context, chunk: Chunk, function: Function, react: bool, only_react: bool
) -> Result:
    """Attempt the state until its result is the one that `retry` wants, or attempts run out."""
    retry = _retry(ctx, chunk)
    result = _attempt(ctx, chunk, function, react, only_react)
    if ctx.test:
        return result
    comments = []
    for attempt in range(1, retry.attempts):
        if result["result"] == retry.until or ctx.run.stop_requested:
            break
        import random

        comments.append(f"Attempt {attempt} gave {result['result']}: {result['comment']}")
        time.sleep(retry.interval + random.uniform(0, retry.splay))
        ctx.forget_facts()
        result = _attempt(ctx, chunk, function, react, only_react)
    if not comments:
        return result
    return result | {"comment": "\n".join([*comments, result["comment"]])}


def _retry(ctx: Context, chunk: Chunk) -> Retry:
    """Read a state's `retry`.

    As in Salt, the state still runs with the default in place of an option that is wrong.
    """
    given = chunk.arguments.get("retry")
    if not isinstance(given, dict):
        return Retry() if given else Retry(attempts=1)
    usable: dict[str, Any] = {}
    for key, value in given.items():
        allowed = int if key == "attempts" else int | float
        if key not in Retry._fields:
            cause = f"retry has no option {key!r}{suggestion(str(key), Retry._fields)}"
        elif not isinstance(value, allowed) or value < 0:
            cause = f"retry: {value!r} is not a valid value for {key!r}, so the default is used"
        else:
            usable[key] = value
            continue
        ctx.warn(str(chunk.declaration.error(cause, "retry", key)))
    return Retry(**usable)


def _attempt(
    ctx: Context, chunk: Chunk, function: Function, react: bool, only_react: bool
) -> Result:
    try:
        if reason := guards.reason_to_skip(ctx, chunk):
            result = new_result(chunk.name, True, reason)
        elif ctx.mock:
            result = new_result(chunk.name, True, "Not called, mocked")
        elif not policy.conditions_hold(ctx, chunk):
            result = new_result(chunk.name, None, "Not run: no global state condition matches")
        else:
            result = _call(ctx, chunk, function, react, only_react)
        if chunk.arguments.get("check_cmd") and "check_cmd" not in function.signature.parameters:
            failed = guards.failing_check(ctx, chunk)
            checked = f"check_cmd failed: {failed}" if failed else "check_cmd passed"
            result |= {"result": not failed, "comment": f"{result['comment']}\n{checked}"}
    except Exception as error:  # one state's fault must not end the run
        log.debug("state %r raised", chunk.id, exc_info=True)
        return new_result(chunk.name, False, _explained(chunk, error))
    return result


def _call(ctx: Context, chunk: Chunk, function: Function, react: bool, only_react: bool) -> Result:
    arguments = slots.filled(ctx, own_arguments(ctx, chunk, function))
    name = arguments["name"]
    if not only_react:
        outcome = function.call_ignoring_unknown(ctx, (), arguments)
        with _noting_what_it_makes(ctx, chunk, function, arguments, outcome):
            result = _settle(ctx, name, outcome)
        # A user's state reports what it has done already, and a second look would do it again.
        has_rest = isinstance(outcome, Pending) and function.traits.in_image in _LEAVE_A_REST
        if not ctx.live and has_rest and result["changes"]:
            rest = function.call_ignoring_unknown(ctx, (), arguments)
            if isinstance(rest, Deferred) and result["result"]:
                comment = f"{result['comment']}\nDeferred: {rest.comment}"
                result |= {"comment": comment, "deferred": True}
        if result["changes"] or not react or function.on_watch is None:
            return result
    if function.on_watch is None:
        raise UsageError(f"{function.name} does nothing on a change, so it cannot listen")
    return _settle(ctx, name, function.on_watch.call_ignoring_unknown(ctx, (), arguments))


def _noting_what_it_makes(
    ctx: Context, chunk: Chunk, function: Function, arguments: dict[str, Any], outcome: Outcome
) -> AbstractContextManager[None]:
    traits = function.traits
    is_of_note = traits.has_paths or traits.assets or Undo.FILES in traits.undo
    if ctx.test or not isinstance(outcome, Pending) or not is_of_note:
        return nullcontext()
    from localsalt.engine.making import noting

    return noting(ctx, chunk, function, arguments)


def _settle(ctx: Context, name: Any, outcome: Outcome) -> Result:
    """Turn an outcome into a result, applying it unless the run is dry."""
    if isinstance(outcome, Converged):
        return new_result(name, True, outcome.comment)
    if isinstance(outcome, Failed):
        return new_result(name, False, outcome.comment, outcome.changes)
    if isinstance(outcome, Deferred):
        return deferred_result(name, outcome.comment)
    if isinstance(outcome, Reported):
        if outcome.changes:  # a user's state cannot say so any earlier
            _announce(ctx)
        ctx.forget_facts()
        return new_result(name, outcome.result, outcome.comment, outcome.changes)
    result = _predict(ctx, name, outcome) if ctx.test else _apply(ctx, name, outcome)
    return result if outcome.triggers else result | {"skip_req": True}


def _predict(ctx: Context, name: Any, pending: Pending) -> Result:
    predicted = pending.predict() if pending.predict else None
    if isinstance(predicted, Converged | Failed | Reported):
        return _settle(ctx, name, predicted)
    if isinstance(predicted, Changed):
        return new_result(name, None, predicted.comment, predicted.changes)
    changes = pending.changes if predicted is None else predicted
    return new_result(name, None, f"Would {pending.action}", changes)


def _announce(ctx: Context) -> None:
    if ctx.run.before_change and ctx.low and not ctx.test:
        ctx.run.before_change(ctx.low)


def _apply(ctx: Context, name: Any, pending: Pending) -> Result:
    _announce(ctx)
    try:
        applied = pending.apply()
    finally:
        ctx.forget_facts()
    if isinstance(applied, Converged | Failed | Reported):
        return _settle(ctx, name, applied)
    if isinstance(applied, Changed):
        return new_result(name, True, applied.comment, applied.changes)
    changes = pending.changes if applied is None else applied
    return new_result(name, True, f"Done: {pending.action}", changes)


def _explained(chunk: Chunk, error: Exception) -> str:
    if isinstance(error, UsageError) and error.location is None:
        return f"{chunk.declaration.locate()}: {error}"
    return describe(error)
