"""pkg.held and pkg.unheld."""

from __future__ import annotations

from localsalt.context import Context
from localsalt.modules.pkg.changing import report_holds
from localsalt.modules.pkg.provider import packages
from localsalt.modules.pkg.targets import Selection, expand, parse
from localsalt.outcome import Converged, Outcome, Pending
from localsalt.registry import state
from localsalt.states.pkg.common import named

_NO_VERSION = {"version": "a hold keeps what is installed; give pkg.installed a version and hold"}


@state(refuses=_NO_VERSION)
def held(ctx: Context, name: str, *, selection: Selection, replace: bool = False) -> Outcome:
    """Keep packages at their versions. dnf needs its versionlock plugin for this.

    pkgs: several names or globs.
    replace: release every other held package.
    """
    manager = packages(ctx)
    chosen = expand(parse(manager, name, selection), manager.listing().installed)
    names = [target.name for target in chosen]
    holds = manager.held()
    others = [each for each in holds if replace and each not in names]
    return _change(ctx, [each for each in names if each not in holds], others)


@state(refuses=_NO_VERSION)
def unheld(ctx: Context, name: str, *, selection: Selection, all: bool = False) -> Outcome:
    """Release held packages: `name`, those in `pkgs`, or `all` of them."""
    manager = packages(ctx)
    holds = manager.held()
    if all:
        return _change(ctx, [], holds)
    names = [target.name for target in expand(parse(manager, name, selection), holds)]
    return _change(ctx, [], [each for each in names if each in holds])


def _change(ctx: Context, hold: list[str], release: list[str]) -> Outcome:
    steps = {"hold": hold, "release": release}
    action = " and ".join(f"{verb} {named(names)}" for verb, names in steps.items() if names)
    if not action:
        return Converged("The holds are as they should be")
    return Pending(
        {}, lambda: report_holds(ctx, hold, True) | report_holds(ctx, release, False), action
    )
