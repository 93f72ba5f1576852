"""The steps of an orchestration. The only minion that a target can match is this host."""

from __future__ import annotations

import time
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from localsalt.bus.event import Event
from localsalt.core import registry
from localsalt.core.context import Context
from localsalt.core.data import as_list, split_commas
from localsalt.core.errors import LocalsaltError, UsageError, describe
from localsalt.core.outcome import Changed, Converged, Deferred, Failed, Outcome, Pending, Reported
from localsalt.core.targeting import matches
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules._orchestration import current
from localsalt.modules._publishing import published_arguments
from localsalt.modules._runners import as_function_call

_REFUSES = {"roster": "only this host can be reached"}


class Target(NamedTuple):
    """Which minions a step is for.

    Arguments:
        tgt: The target, which must match this host.
        tgt_type: The kind of target, such as `glob`, `grain` or `compound`.
        fail_minions: Minions whose failure does not fail the step.
        ssh: Refused if true: only this host can be reached.
        timeout, batch, subset, ret_config, ret_kwargs: Passed over: they steer a master, and change
            nothing for one host.
        ret: Passed over, with a warning: use the option `return`.
    """

    tgt: Any
    tgt_type: str = "glob"
    fail_minions: Any = None
    ssh: bool = False
    # These steer a master's publishing, and change nothing for one host.
    timeout: Any = None
    batch: Any = None
    subset: Any = None
    ret: Any = None
    ret_config: Any = None
    ret_kwargs: Any = None

    def is_here(self, ctx: Context) -> bool:
        if self.ssh:
            raise UsageError("`ssh` is not supported: only this host can be reached")
        if self.ret:
            ctx.warn("`ret` is ignored: use the `return` option")
        return matches(ctx, self.tgt, self.tgt_type)

    def may_fail(self, ctx: Context) -> bool:
        return ctx.config.id in [name.strip() for name in split_commas(self.fail_minions)]

    def missed(self, ctx: Context) -> str:
        return f"No minion matches {self.tgt!r}: the only one is {ctx.config.id}"


class Passed(NamedTuple):
    """For the state run.

    Arguments:
        saltenv: The environment of the states.
        pillar: A mapping that is merged over the pillar for this run.
        pillarenv: The environment of the pillar.
        exclude: SLS files or IDs to leave out, as for `state.apply`.
        concurrent: Do not wait for another run that is under way.
    """

    saltenv: str | None = None
    pillar: Any = None
    pillarenv: str | None = None
    exclude: Any = None
    concurrent: bool = False


@registry.state(refuses=_REFUSES, manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def state(
    ctx: Context,
    name: str,
    *,
    target: Target,
    passed: Passed,
    highstate: bool = False,
    sls: Any = None,
    top: str | None = None,
    test: bool | None = None,
    expect_minions: bool = True,
    allow_fail: int = 0,
    queue: bool = True,
) -> Outcome:
    """Apply `sls`, `top` or the `highstate`, if `tgt` matches this host.

    Arguments:
        name: Only a label.
        highstate: Apply all that the top file gives this host.
        sls: The SLS to apply, or a list of them.
        top: Apply what this top file gives the host.
        test: Make it a dry run.
        expect_minions: Fail if `tgt` does not match this host.
        allow_fail: How many minions may fail. Any number above 0 forgives this host.
        queue: Passed over: the step waits for a run that is under way, whatever this says.

    Example:
        set-up-the-shop:
          salt.state:
            - tgt: '*'
            - sls: [shop]
    """
    if not (highstate or top or sls):
        return Failed("Give highstate, top or sls")
    if not str(allow_fail).isdecimal():
        return Failed(f"allow_fail must be a number, not {allow_fail!r}")
    if not target.is_here(ctx):
        return (Failed if expect_minions else Converged)(target.missed(ctx))
    call = ["state.highstate"] if highstate else ["state.top", top] if top else ["state.sls", sls]

    def run(dry: bool | None) -> Reported:
        options = passed._asdict() | {"test": dry, "queue": True}
        returned, failed = _called(ctx, str(call[0]), call[1:], options)
        forgiven = target.may_fail(ctx) or int(allow_fail) > 0
        return _run_report(ctx, returned, failed, forgiven, bool(dry))

    return Pending({}, lambda: run(test), "apply the states", lambda: run(True))


def _run_report(ctx: Context, returned: Any, failed: bool, forgiven: bool, dry: bool) -> Reported:
    host = ctx.config.id
    changed = isinstance(returned, dict) and any(one.get("changes") for one in returned.values())
    changes = {"out": "highstate", "ret": {host: returned}} if changed or failed else {}
    if failed and not forgiven:
        why = "" if isinstance(returned, dict) else f": {'; '.join(map(str, as_list(returned)))}"
        return Reported(False, f"The run failed on {host}{why}", changes)
    comment = f"The run {'failed, as it may,' if failed else 'succeeded'} on {host}"
    return Reported(None if dry and changed else True, comment, changes)


def _called(ctx: Context, name: str, args: list[Any], kwargs: dict[str, Any]) -> tuple[Any, bool]:
    """What it returns, and whether it failed."""
    before, ctx.run.retcode = ctx.run.retcode, 0
    try:
        with current(ctx) as orchestration:
            minion = orchestration.outside
            minion = minion._replace(config=minion.config.overridden(state_queue=True))
            function = minion.lookup("modules", name)
            if name.startswith("cmd.") and "python_shell" in function.signature.parameters:
                kwargs = {"python_shell": True, **kwargs}  # as for any published job
            value = function.shown(minion, *args, **kwargs)
        says_failed = isinstance(value, dict) and not all(
            value.get(key, True) for key in ("result", "success")
        )
        return value, bool(ctx.run.retcode) or says_failed
    except (LocalsaltError, OSError) as error:
        return describe(error), True
    finally:
        ctx.run.retcode = before


@registry.state(refuses=_REFUSES, manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def function(
    ctx: Context,
    name: str,
    *,
    target: Target,
    arg: Any = None,
    kwarg: Any = None,
    fail_function: str | None = None,
    expect_minions: bool = False,
) -> Outcome:
    """Call the execution function `name`, if `tgt` matches this host; with no match it fails.

    It also fails if the function returns False.

    Arguments:
        name: The function, such as `cmd.run`.
        arg: A list of its positional arguments.
        kwarg: A mapping of its keyword arguments.
        fail_function: A function that is given the return, and fails the step by returning
            something false.
        expect_minions: Passed over: a target that does not match always fails.
    """

    def call() -> Changed | Failed:
        if not target.is_here(ctx):
            return Failed(target.missed(ctx))
        words = arg.split() if isinstance(arg, str) else arg
        value, failed = _called(ctx, name, *published_arguments(ctx, name, words, kwarg))
        failed = (
            failed or value is False or bool(fail_function and not ctx.call(fail_function, value))
        )
        changes = {"ret": {ctx.config.id: value}}
        if failed and not target.may_fail(ctx):
            return Failed(f"{name} failed on {ctx.config.id}", changes)
        return Changed(f"{name} ran on {ctx.config.id}", changes)

    return Pending({}, call, f"call {name} on {target.tgt}")


@registry.state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def runner(
    ctx: Context, name: str, arg: Any = None, kwarg: Any = None, **arguments: Any
) -> Outcome:
    """Call a runner that needs no master: see `saltutil.runner`.

    Arguments:
        name: The runner.
        arg: A list of its positional arguments.
        kwarg: A mapping of its keyword arguments.
        ...: Any other argument is a keyword argument of the runner.
    """
    local = as_function_call(ctx, name, as_list(arg), {**(kwarg or {}), **arguments})

    def call() -> Changed | Failed:
        value, failed = _called(ctx, *local)
        if failed:
            return Failed(f"The runner {name} failed", {"return": value})
        return Changed(f"The runner {name} ran", {"return": value})

    return Pending({}, call, f"call the runner {name}")


@registry.state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def wheel(ctx: Context, name: str, **arguments: Any) -> Outcome:
    """Always fails: a wheel function manages a master's keys and files.

    Arguments:
        name: The wheel function.
        ...: Passed over: the state always fails.
    """
    return Failed(f"The wheel function {name} needs a Salt master")


@registry.state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.HOLDS_BACK)
def wait_for_event(
    ctx: Context,
    name: str,
    id_list: Any,
    event_id: str = "id",
    timeout: float = 300,
    node: str = "master",
) -> Outcome:
    """Wait until events whose tags match `name` have had each of `id_list` as their `event_id`.

    Events count from the start of the orchestration, so one that an earlier step caused is seen.

    Arguments:
        name: A glob for the tags of the events.
        id_list: The values to wait for, such as the IDs of minions.
        event_id: The key of an event's data that holds such a value.
        timeout: The most seconds to wait. After that the state fails.
        node: Passed over: there is only this host's bus.
    """
    if not isinstance(timeout, int | float):
        return Failed(f"timeout must be a number of seconds, not {timeout!r}")
    if not ctx.live:
        return Deferred("No agent runs in an image")

    def wait() -> Changed | Failed:
        missing, seen = list(as_list(id_list)), []
        deadline = time.monotonic() + timeout

        def awaited(event: Event) -> list[Any]:
            ids = _ids_in(event, event_id) if fnmatchcase(event.tag, name) else []
            return [one for one in missing if one in ids]

        with current(ctx) as orchestration:
            while missing and (event := orchestration.take(lambda it: bool(awaited(it)), deadline)):
                for one in awaited(event):
                    missing.remove(one)
                    seen.append(one)
        changes = {"minions_seen": seen} if seen else {}
        if missing:
            names = ", ".join(map(str, missing))
            return Failed(f"No event {name} came for {names} within {timeout:g} s", changes)
        return Changed("Every event has come", changes)

    return Pending({}, wait, f"wait for the event {name}")


def _ids_in(event: Event, key: str) -> list[Any]:
    found, inner = event.data.get(key), event.data.get("data")
    return as_list(inner.get(key) if found is None and isinstance(inner, dict) else found)
