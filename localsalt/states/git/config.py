"""Git's settings.

Arguments:
    name: The key, such as `user.email`.
    value: Its value.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.outcome import Changes, Converged, Failed, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.host import commands
from localsalt.modules.git.client import REFUSES
from localsalt.modules.git.config import Settings, wanted_values
from localsalt.states._postponing import lacks_user, postponed
from localsalt.states.git.common import Acting


class Scope(NamedTuple):
    """Whose settings they are.

    Arguments:
        repo: The path of the repository whose settings they are.
        global: Change the settings of `user`, and not those of a repository.
    """

    repo: str | None = None
    global_: bool = False


def _planned(
    ctx: Context, scope: Scope, acting: Acting, plan: Callable[[Settings], Outcome], action: str
) -> Outcome:
    settings = Settings(ctx, scope.repo, scope.global_, acting.running)
    has_place = scope.global_ or os.path.isdir(scope.repo or "")
    if has_place and commands.which("git") and not lacks_user(acting.user):
        return plan(settings)
    return postponed(lambda: plan(settings), action)


@state(refuses=REFUSES, manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def config_set(
    ctx: Context,
    name: str,
    value: str | None = None,
    multivar: Any = None,
    *,
    scope: Scope,
    acting: Acting,
) -> Outcome:
    """Set one of Git's settings.

    Arguments:
        multivar: A list of values, in place of `value`.
    """
    values = wanted_values(value, multivar)

    def plan(settings: Settings) -> Outcome:
        if (old := settings.values(name)) == values:
            return Converged(f"{name} is set")
        change = {"old": old, "new": values}

        def apply() -> Changes:
            settings.write(name, values)
            return {name: change}

        return Pending(change, apply, f"set {name}")

    return _planned(ctx, scope, acting, plan, f"set {name}")


@state(refuses=REFUSES, manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def config(
    ctx: Context, name: str, value: str, is_global: bool = False, *, scope: Scope, acting: Acting
) -> Outcome:
    """The old name of `git.config_set`.

    Arguments:
        is_global: Another name for `global`.
    """
    scope = scope._replace(global_=scope.global_ or is_global)
    return config_set(ctx, name, value, scope=scope, acting=acting)


@state(refuses=REFUSES, manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def config_unset(
    ctx: Context,
    name: str,
    value_regex: str | None = None,
    *,
    all_: bool = False,
    scope: Scope,
    acting: Acting,
) -> Outcome:
    """Remove some of Git's settings.

    Arguments:
        name: A regular expression that must match the whole key.
        value_regex: Remove only the values that this regular expression matches.
        all: Allow several values of one key to be removed.
    """

    def plan(settings: Settings) -> Outcome:
        found = settings.matching(f"^{name.lstrip('^').rstrip('$')}$", value_regex)
        if not found:
            return Converged(f"{name} is not set")
        several = [key for key, values in found.items() if len(values) > 1]
        if several and not all_:
            return Failed(f"{', '.join(several)}: several values match; set `all` to remove them")

        def apply() -> None:
            for key in found:
                settings.unset(key, value_regex, all_)

        return Pending(dict(found), apply, f"unset {', '.join(found)}")

    return _planned(ctx, scope, acting, plan, f"unset {name}")
