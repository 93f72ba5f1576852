"""pkg.held and pkg.unheld."""

from __future__ import annotations

from localsalt.core.context import Context
from localsalt.core.outcome import Converged, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules.pkg.changing import report_holds
from localsalt.modules.pkg.provider import packages
from localsalt.modules.pkg.targets import Selection, expand, parse
from localsalt.states.pkg.common import named


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def held(ctx: Context, name: str, *, selection: Selection, replace: bool = False) -> Outcome:
    """Keep packages at their versions. dnf needs its versionlock plugin for this.

    Arguments:
        version: A hold keeps whatever is installed, so another version only gets a warning.
        replace: Release every other held package.
    """
    manager = packages(ctx)
    names = _chosen(ctx, name, selection, list(manager.listing().installed))
    holds = manager.held()
    others = [each for each in holds if replace and each not in names]
    return _change(ctx, [each for each in names if each not in holds], others)


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def unheld(ctx: Context, name: str, *, selection: Selection, all: bool = False) -> Outcome:
    """Release packages that are held.

    Arguments:
        version: If another version is installed, the state warns and still releases it.
        all: Release every held package.
    """
    manager = packages(ctx)
    holds = manager.held()
    if all:
        return _change(ctx, [], holds)
    names = _chosen(ctx, name, selection, holds)
    return _change(ctx, [], [each for each in names if each in holds])


def _chosen(ctx: Context, name: str, selection: Selection, known: list[str]) -> list[str]:
    manager = packages(ctx)
    targets = expand(parse(manager, name, selection), known)
    for target in targets:
        for version in manager.listing().installed.get(target.name, ()):
            if not target.spec.allows(version, manager.compare):
                ctx.warn(f"the hold on {target} concerns the installed version, {version}")
    return [target.name for target in targets]


def _change(ctx: Context, hold: list[str], release: list[str]) -> Outcome:
    steps = {"hold": hold, "release": release}
    action = " and ".join(f"{verb} {named(names)}" for verb, names in steps.items() if names)
    if not action:
        return Converged("The holds are as they should be")
    return Pending(
        {}, lambda: report_holds(ctx, hold, True) | report_holds(ctx, release, False), action
    )
