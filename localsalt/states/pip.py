"""Python packages."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import CommandError, UsageError
from localsalt.core.outcome import Applied, Changes, Converged, Failed, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules import _installers
from localsalt.modules.pip import client, functions
from localsalt.modules.pip.client import Dropped, Index, Installing, Pip, Place
from localsalt.modules.pip.requirements import Requirement, normalise, parse
from localsalt.states._postponing import lacks_user, postponed

_PRESENT = Converged("The packages are installed")


def _planned(pip: Pip, plan: Callable[[], Outcome], action: str) -> Outcome:
    ready = pip.command() and os.path.isdir(pip.place.cwd or "/") and not lacks_user(pip.place.user)
    return plan() if ready else postponed(plan, action)


@state(
    refuses={"repo": "give the URL as the name, or in `editable`"},
    manages=nothing,
    undo=Undo.IMPOSSIBLE,
    in_image=InImage.RUNS,
)
def installed(
    ctx: Context,
    name: str,
    pkgs: Any = None,
    pip_bin: str | None = None,
    *,
    how: Installing,
    place: Place,
    index: Index,
    dropped: Dropped,
) -> Outcome:
    """Install Python packages that are missing or at the wrong version.

    Arguments:
        name: A requirement such as `django >= 4, < 5`, a path or a URL.
        pkgs: A list of those, in place of `name`.
        pip_bin: An older name for `bin_env`.

    Example:
        shop-libraries:
          pip.installed:
            - pkgs:
              - jinja2 >= 3.1
            - bin_env: /opt/shop/venv
    """
    client.refuse_dropped(dropped._asdict())
    if pkgs and not isinstance(pkgs, list):
        raise UsageError("`pkgs` must be a list")
    pip = Pip(ctx, place._replace(bin_env=place.bin_env or pip_bin), index)
    if how.requirements or how.editable:
        if pkgs:
            ctx.warn(
                f"state {ctx.state_id!r}: `pkgs` has no effect beside requirements or editable"
            )
        return Pending({}, lambda: _install_listed(pip, how), "install what is required")
    if pkgs == []:
        return Converged("No packages are named")
    wanted = [parse(text) for text in client.package_list(pkgs or [name])]
    return _planned(pip, lambda: _plan(pip, wanted, how), f"install {_listed(wanted)}")


def _listed(wanted: list[Requirement]) -> str:
    return ", ".join(want.text for want in wanted)


def _plan(pip: Pip, wanted: list[Requirement], how: Installing) -> Outcome:
    have = pip.versions(how.target)
    lacking = [want for want in wanted if not want.allows(have.get(want.name))]
    forced = how.force_reinstall or how.ignore_installed
    due = wanted if forced or how.upgrade else lacking
    if not due:
        return _PRESENT

    def apply() -> Applied:
        done = pip.change(["install", *how.arguments()], None, [want.text for want in due])
        _installers.output("pip install", done)
        now, fresh = pip.versions(how.target), client.reported(done)
        changes: Changes = {}
        for want in due:
            renewed = want.name in fresh and (forced or want.name not in now)
            if renewed or now.get(want.name) != have.get(want.name) or (fresh and not want.name):
                changes[f"{want.name or want.text}=={now.get(want.name, '???')}"] = "Installed"
        return changes or _PRESENT

    def predict() -> Applied:
        newest = not (forced or lacking) and all(_is_newest(pip, one, have) for one in wanted)
        return _PRESENT if newest else None

    return Pending({}, apply, f"install {_listed(due)}", predict)


def _is_newest(pip: Pip, want: Requirement, have: dict[str, str]) -> bool:
    try:
        offered = [version for version in pip.available(want.name) if want.allows(version)]
    except CommandError:
        return False
    return not offered or offered[-1] == have[want.name]


def _install_listed(pip: Pip, how: Installing) -> Applied:
    have = pip.versions(how.target)
    done = pip.change(["install", *how.arguments()], how.requirements, [])
    _installers.output("pip install", done)
    changed = client.reported(done) or pip.versions(how.target) != have
    changes = {key: True for key in ("requirements", "editable") if getattr(how, key)}
    return changes if changed else _PRESENT


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def removed(
    ctx: Context, name: str, requirements: Any = None, *, place: Place, index: Index
) -> Outcome:
    """Remove a Python package, if it is installed.

    Arguments:
        name: The package. With a version, as in `django < 4`, it is removed only if that fits.
        requirements: Files of requirements, whose packages are removed with it.
    """
    pip, want = Pip(ctx, place, index), parse(name)
    if not pip.command():
        return Converged(f"There is no pip at {place.bin_env or 'hand'}, and so no {name}")

    def apply() -> Applied:
        done = pip.change(["uninstall", "--yes"], requirements, [want.name])
        _installers.output("pip uninstall", done)
        if want.name in pip.versions():
            return Failed(f"{name} is still installed: {done.stdout.strip()} {done.stderr.strip()}")
        return {name: "Removed"}

    def plan() -> Outcome:
        if not want.allows(pip.versions().get(want.name)):
            return Converged(f"{name} is not installed")
        return Pending({}, apply, f"remove {name}")

    return _planned(pip, plan, f"remove {name}")


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def uptodate(ctx: Context, name: str, place: Place) -> Outcome:
    """Upgrade every package that is out of date.

    Arguments:
        name: Only a label.
    """

    def apply() -> Applied:
        upgraded = functions.upgrade(ctx, place)
        return upgraded if upgraded["changes"] else Converged("pip holds the other upgrades back")

    def plan() -> Outcome:
        if outdated := functions.list_upgrades(ctx, place):
            return Pending({}, apply, f"upgrade {', '.join(map(normalise, outdated))}")
        return Converged("Every package is up to date")

    return _planned(Pip(ctx, place), plan, "upgrade every package")
