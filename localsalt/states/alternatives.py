"""The links with which a host chooses among programs that do the same job.

Arguments:
    name: The group of alternatives, such as `pager`.
    path: The path of one alternative, such as /usr/bin/less.
"""

from __future__ import annotations

from typing import Any

from localsalt.core.context import Context
from localsalt.core.outcome import Applied, Converged, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules import alternatives


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def install(ctx: Context, name: str, link: str, path: str, priority: Any) -> Outcome:
    """Offer `path`, which must exist, as an alternative in the group `name`.

    Arguments:
        link: The link through which the group is used, such as /usr/bin/pager.
        priority: A number; the highest wins in automatic mode. An alternative that is already there
            keeps its own.
    """
    wanted = alternatives.checked_priority(priority)
    have = alternatives.group(ctx, name).priorities.get(path)
    if have is not None:
        if have != wanted:
            ctx.warn(f"{path} is an alternative for {name} with priority {have}, not {wanted}")
        return Converged(f"{path} is an alternative for {name}")

    def apply() -> Applied:
        alternatives.install(ctx, name, link, path, wanted)
        return {"name": name, "link": link, "path": path, "priority": priority}

    return Pending({}, apply, f"offer {path} for {name}")


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def remove(ctx: Context, name: str, path: str) -> Outcome:
    """Withdraw an alternative. `changes` names the one that is chosen afterwards."""
    if not alternatives.check_exists(ctx, name, path):
        return Converged(f"{path} is no alternative for {name}")

    def apply() -> Applied:
        alternatives.remove(ctx, name, path)
        return {"path": alternatives.show_current(ctx, name) or None}

    return Pending({}, apply, f"withdraw {path} from {name}")


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def set_(ctx: Context, name: str, path: str) -> Outcome:
    """Choose one of the group's alternatives, whatever its priority."""
    if alternatives.check_installed(ctx, name, path):
        return Converged(f"{name} is {path}")

    def apply() -> Applied:
        alternatives.set_(ctx, name, path)
        return {"path": path}

    return Pending({}, apply, f"choose {path} for {name}")


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def auto(ctx: Context, name: str) -> Outcome:
    """Let the alternative with the highest priority win."""
    if alternatives.group(ctx, name).automatic:
        return Converged(f"{name} is in automatic mode")
    return Pending(
        {}, lambda: {"result": alternatives.auto(ctx, name)}, f"put {name} in automatic mode"
    )
