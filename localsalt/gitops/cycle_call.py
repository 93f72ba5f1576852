"""A call of `state.highstate` that runs as a whole cycle, and returns as a state run does."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from localsalt.bus.master.options import files_are_remote
from localsalt.core.context import Context
from localsalt.core.registry import Function
from localsalt.core.state_tag import make_tag
from localsalt.core.trigger import Trigger
from localsalt.engine.job import Return

if TYPE_CHECKING:
    from localsalt.gitops.report import Report

# A run of only some states, or of other ones, is no ground on which to judge a revision.
_PARTIAL = ("mods", "whitelist", "exclude", "saltenv", "pillarenv", "pillar", "concurrent", "mock")
_CYCLE = make_tag("localsalt", "cycle", "cycle", "converge")


def cycle_arguments(
    ctx: Context, function: Function, args: list[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any] | None:
    """The arguments for a cycle that can stand for this call; None if none can.

    A faulty call is no cycle, since the revision would get the blame.
    """
    if function.name not in ("state.apply", "state.highstate") or files_are_remote(ctx.config):
        return None
    kwargs = function.without_unknown(ctx, kwargs)
    is_faulty = (
        any(kwargs.get(key) is not None for key in function.refuses)
        or not isinstance(kwargs.get("test"), bool | None)
        or not isinstance(kwargs.get("pillar"), dict | None)
    )
    if is_faulty or any(args) or any(kwargs.get(key) for key in _PARTIAL):
        return None
    return {key: value for key, value in kwargs.items() if key not in _PARTIAL}


def run_cycle(
    ctx: Context,
    arguments: Mapping[str, Any],
    origin: Mapping[str, str],
    on_context: Callable[[Context], object],
    trigger: Trigger = Trigger.MASTER,
) -> Return:
    """Converge, and return the results as `state.highstate` would."""
    from localsalt.gitops.cycle import Request, converge
    from localsalt.gitops.revisions.controls import read_pause

    config = ctx.config
    queue = config["state_queue"] if arguments.get("queue") is None else arguments["queue"]
    request = Request(trigger, False, arguments, on_context, bool(queue), origin=origin)
    report = converge(config, ctx.secrets, request)
    pause = read_pause(config)
    return _as_return(report, [f"This host is {pause}"] if pause else [])


def _as_return(report: Report, warnings: list[str]) -> Return:
    notes = report.explanation()
    if report.error:
        return Return([report.error, *notes], 1, "highstate")
    results = dict(report.results)
    if report.fetch_problem:
        notes.append(f"Could not fetch: {report.fetch_problem}")
    # Every state may have succeeded, and yet what was asked for has not come about.
    failed = bool(report.rollback or report.failed_checks or (report.reason and not report.test))
    if failed:
        results[_CYCLE] = {
            "__id__": "cycle",
            "__sls__": None,
            "__run_num__": 1 + max((it["__run_num__"] for it in results.values()), default=-1),
            "name": "cycle",
            "result": False,
            "comment": "\n".join(notes),
            "changes": {},
            "duration": 0.0,
        }
    else:
        warnings = [*warnings, *notes]
    tag = next(iter(results), None)
    if warnings and tag:
        results[tag] = results[tag] | {"warnings": [*results[tag].get("warnings", ()), *warnings]}
    return Return(results, 2 if failed or not report.succeeded else 0, "highstate")
