"""Asks the Salt master to run a function on other hosts, or a runner on itself."""

from __future__ import annotations

import time
from typing import Any

from localsalt.bus.master.errors import MasterError
from localsalt.bus.master.failover import attached_channel
from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.errors import UsageError
from localsalt.core.registry import function
from localsalt.engine.job import parse_value

_BETWEEN_LOOKS = 0.3  # seconds


@function(needs_live=True, refuses={"via_master": "the master that answers first is used"})
def publish(
    ctx: Context,
    tgt: Any,
    fun: str,
    arg: Any = None,
    tgt_type: str = "glob",
    returner: str = "",
    timeout: float = 5,
) -> dict[str, Any]:
    """The returns of `fun` by id, from the hosts that answer within `timeout` seconds.

    `arg` is one argument or a list of them. The master's `peer` option must allow the call.
    """
    answers = full_data(ctx, tgt, fun, arg, tgt_type, returner, timeout)
    return {host: answer.get("ret") for host, answer in answers.items()}


@function(needs_live=True)
def full_data(
    ctx: Context,
    tgt: Any,
    fun: str,
    arg: Any = None,
    tgt_type: str = "glob",
    returner: str = "",
    timeout: float = 5,
) -> dict[str, Any]:
    """As `publish.publish`, with each return under `ret` in a mapping."""
    if not isinstance(timeout, int | float):
        raise UsageError(f"timeout must be a number of seconds, not {timeout!r}")
    job = {"tgt": tgt, "tgt_type": tgt_type, "fun": fun, "arg": _arguments(ctx, arg)}
    master = attached_channel(ctx)
    published = master.ask("minion_pub", **job, ret=returner, tmo=timeout)
    if not (isinstance(published, dict) and "jid" in published):
        raise MasterError(f"the master did not publish {fun}; its `peer` option must allow that")
    expected, deadline = set(published["minions"]), time.monotonic() + timeout
    answers: dict[str, Any] = {}
    while published["jid"] and expected - answers.keys():
        time.sleep(_BETWEEN_LOOKS)
        is_last_look = time.monotonic() > deadline
        answers = master.ask("pub_ret", jid=published["jid"])
        if not isinstance(answers, dict):
            raise MasterError("the master could not read the job's returns; see its log")
        if is_last_look:
            break
    if silent := expected - answers.keys():
        ctx.warn(f"publish: no answer to {fun} in {timeout:g} s from {', '.join(sorted(silent))}")
    return answers


@function(needs_live=True)
def runner(ctx: Context, fun: str, arg: Any = None, timeout: float = 5) -> Any:
    """The return of a runner on the master, whose `peer_run` option must allow it.

    `timeout` is passed on to the master. This host waits for as long as `fetch_timeout`.
    """
    arguments = _arguments(ctx, arg)
    answer = attached_channel(ctx).ask("minion_runner", fun=fun, arg=arguments, tmo=timeout)
    if answer == {}:
        ctx.warn(f"publish: {fun} gave nothing, or the master's `peer_run` does not allow it")
    return answer


def _arguments(ctx: Context, arg: Any) -> list[Any]:
    if ctx.secrets.mask_data(arg) != arg:
        raise UsageError("the master stores a job's arguments, so they cannot hold a secret")
    return as_list(parse_value(arg) if isinstance(arg, str) else arg)
