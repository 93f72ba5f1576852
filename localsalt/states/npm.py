"""Node's packages: those of the project in `dir`, or else the global ones.

Arguments:
    dir: The absolute path of the project. Without it, the packages are the global ones.
    user: The user who runs npm.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.errors import UsageError
from localsalt.core.outcome import Applied, Converged, Failed, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.host import commands
from localsalt.modules import _installers, npm
from localsalt.modules.npm import Place
from localsalt.states._postponing import lacks_user, postponed


def _planned(place: Place, plan: Callable[[], Outcome], action: str) -> Outcome:
    if place.dir and not os.path.isabs(place.dir):
        raise UsageError(f"{place.dir!r} is not an absolute path")
    ready = (
        commands.which("npm") and os.path.isdir(place.dir or "/") and not lacks_user(place.runas)
    )
    return plan() if ready else postponed(plan, action)


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def installed(
    ctx: Context,
    name: str,
    pkgs: Any = None,
    dir: str | None = None,
    user: str | None = None,
    force_reinstall: bool = False,
    registry: str | None = None,
    env: Any = None,
) -> Outcome:
    """Install packages that are missing or at the wrong version.

    Arguments:
        name: `package`, `package@version`, `package@range`, a path or a URL.
        pkgs: A list of those, in place of `name`.
        force_reinstall: Install them again in every run.
        registry: The URL of the registry, in place of npm's usual one.
        env: Variables for npm's environment.
    """
    place = Place(dir, user, env)
    wanted = _installers.names([name] if pkgs is None else as_list(pkgs))
    present = Converged("The packages are installed")

    def plan() -> Outcome:
        before = npm.list_(ctx, place=place)
        due = [spec for spec in wanted if force_reinstall or not npm.has(ctx, spec, place)]

        def apply() -> Applied:
            npm.install(ctx, pkgs=due, place=place, registry=registry)
            return None if force_reinstall or npm.list_(ctx, place=place) != before else present

        changes = {"old": [], "new": due}
        return Pending(changes, apply, f"install {', '.join(due)}") if due else present

    return _planned(place, plan, f"install {', '.join(wanted)}")


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def removed(ctx: Context, name: str, dir: str | None = None, user: str | None = None) -> Outcome:
    """Remove a package.

    Arguments:
        name: The package.
    """
    place, absent = Place(dir, user), Converged(f"{name} is not installed")
    if not commands.which("npm") or not os.path.isdir(dir or "/"):
        return absent

    def apply() -> Applied:
        npm.uninstall(ctx, name[0] + name[1:].partition("@")[0], place)
        if npm.has(ctx, name, place):
            return Failed(f"npm did not remove {name}")
        return {name: "Removed"}

    def plan() -> Outcome:
        return Pending({}, apply, f"remove {name}") if npm.has(ctx, name, place) else absent

    return _planned(place, plan, f"remove {name}")


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def bootstrap(ctx: Context, name: str, user: str | None = None, silent: bool = True) -> Outcome:
    """Install what the package.json in the folder `name` depends on.

    Arguments:
        name: The absolute path of the project.
        silent: Keep npm's warnings out of an error message.
    """
    place, done = Place(name, user), Converged(f"{name} has all that it depends on")

    def changes_any() -> bool:
        if not os.path.isfile(os.path.join(name, "package.json")):
            raise UsageError(f"{name} has no package.json")
        report = npm.install(ctx, place=place, silent=silent)
        return any(report.get(key) for key in ("added", "removed", "changed"))

    def predict() -> Applied:
        return done if os.path.isdir(f"{name}/node_modules") and npm.is_whole(ctx, place) else None

    def plan() -> Outcome:
        return Pending(
            {}, lambda: {name: "Bootstrapped"} if changes_any() else done, action, predict
        )

    action = f"install what {name} depends on"
    return _planned(place, plan, action)


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def cache_cleaned(
    ctx: Context, name: str | None = None, user: str | None = None, force: bool = False
) -> Outcome:
    """Drop a package from npm's cache, or empty the cache.

    Arguments:
        name: The package. An empty name means everything.
        force: Allow the whole cache to be emptied.
    """
    action = f"drop {name or 'everything'} from npm's cache"

    def apply() -> Applied:
        npm.cache_clean(ctx, name or None, user, force=force)
        return {name or "cache": "Removed"}

    def plan() -> Outcome:
        if npm.cache_list(ctx, name or None, user):
            return Pending({}, apply, action)
        return Converged(f"No need to {action}")

    return _planned(Place(runas=user), plan, action)
