"""Ruby's gems, and the servers that they come from.

Arguments:
    name: The gem.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from localsalt.core.context import Context
from localsalt.core.outcome import Applied, Converged, Failed, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.host import commands
from localsalt.modules import gem
from localsalt.modules.gem import REFUSES, Installing, Ruby
from localsalt.states._postponing import lacks_user, postponed


class Acting(NamedTuple):
    """Which gem program is run, and by whom.

    Arguments:
        user: The user who runs gem.
        gem_bin: The path of the gem program. By default it is the one on `PATH`.
    """

    user: str | None = None
    gem_bin: str | None = None


def _ensure(
    acting: Acting,
    holds: Callable[[Ruby], bool],
    act: Callable[[Ruby], str],
    action: str,
    changes: dict[str, str],
) -> Outcome:
    on = Ruby(acting.user, acting.gem_bin)

    def apply() -> Applied:
        said = act(on)  # gem often ends well without having done it
        return changes if holds(on) else Failed(f"gem did not {action}: {said}")

    def plan() -> Outcome:
        return Converged(f"No need to {action}") if holds(on) else Pending({}, apply, action)

    ready = commands.which(acting.gem_bin or "gem") and not lacks_user(acting.user)
    return plan() if ready else postponed(plan, action)


@state(refuses=REFUSES, manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def installed(ctx: Context, name: str, *, acting: Acting, how: Installing) -> Outcome:
    """Install a gem.

    Arguments:
        name: The gem, or the path of a file `NAME-VERSION.gem`.
    """
    known, version = name, how.version
    if name.endswith(".gem"):
        known, version = gem.named_by_file(name)
    return _ensure(
        acting,
        lambda on: gem.has(ctx, known, version, on),
        lambda on: gem.install(ctx, [name], on=on, how=how),
        f"install {name}",
        {name: "Installed"},
    )


@state(refuses=REFUSES, manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def removed(ctx: Context, name: str, *, acting: Acting) -> Outcome:
    """Remove every version of a gem."""
    if not commands.which(acting.gem_bin or "gem"):
        return Converged(f"There is no gem program, and so no {name}")
    return _ensure(
        acting,
        lambda on: not gem.has(ctx, name, None, on),
        lambda on: gem.uninstall(ctx, [name], on=on),
        f"remove {name}",
        {name: "Removed"},
    )


def _as_listed(ctx: Context, url: str, on: Ruby) -> str | None:
    listed = gem.sources_list(ctx, on=on)
    return next((source for source in listed if source.rstrip("/") == url.rstrip("/")), None)


@state(refuses=REFUSES, manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def sources_add(ctx: Context, name: str, *, acting: Acting) -> Outcome:
    """Add the server at the URL `name`, which must answer.

    Arguments:
        name: The server's URL.
    """
    return _ensure(
        acting,
        lambda on: bool(_as_listed(ctx, name, on)),
        lambda on: gem.sources_add(ctx, name, on=on),
        f"add the source {name}",
        {name: "Installed"},
    )


@state(refuses=REFUSES, manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def sources_remove(ctx: Context, name: str, *, acting: Acting) -> Outcome:
    """Remove the server at the URL `name`.

    Arguments:
        name: The server's URL.
    """
    return _ensure(
        acting,
        lambda on: not _as_listed(ctx, name, on),
        lambda on: gem.sources_remove(ctx, _as_listed(ctx, name, on) or name, on=on),
        f"remove the source {name}",
        {name: "Removed"},
    )
