"""pkg.removed and pkg.purged."""

from __future__ import annotations

from localsalt.core.context import Context
from localsalt.core.outcome import Applied, Converged, Failed, Outcome, Pending
from localsalt.core.registry import on_watch, state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules.pkg import transactions
from localsalt.modules.pkg.provider import Options, packages
from localsalt.modules.pkg.targets import Selection, parse
from localsalt.states.pkg.common import keeping_changes, named


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def removed(ctx: Context, name: str, *, selection: Selection, options: Options) -> Outcome:
    """Remove packages, and those that depend on them.

    Arguments:
        version: Remove the package only if its version fits this, such as `1.2*` or `'<2'`.
        debconf, only_upgrade, cache_valid_time: Passed over: they are for installing.

    Example:
        unwanted-packages:
          pkg.removed:
            - pkgs: [hello, telnet]
    """
    return _absent(ctx, name, selection, options, purge=False)


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def purged(ctx: Context, name: str, *, selection: Selection, options: Options) -> Outcome:
    """Remove packages as `pkg.removed` does and, on apt, their configuration files too.

    Arguments:
        version: Remove the package only if its version fits this, such as `1.2*` or `'<2'`.
        debconf, only_upgrade, cache_valid_time: Passed over: they are for installing.
    """
    return _absent(ctx, name, selection, options, purge=True)


on_watch(removed)(removed)
on_watch(purged)(purged)


def _absent(
    ctx: Context, name: str, selection: Selection, options: Options, purge: bool
) -> Outcome:
    manager = packages(ctx)
    targets = parse(manager, name, selection)
    doomed = transactions.present(manager, targets, purge)
    if not doomed:
        return Converged(f"Not installed: {named(targets)}" if targets else "No packages are named")

    def apply() -> Applied:
        changes = transactions.remove(ctx, doomed, options, purge)
        if left := transactions.present(manager, targets, purge):
            return Failed(f"Still there after removal: {named(left)}", changes)
        return changes

    verb = "purge" if purge else "remove"
    predicted = {each: {"new": f"{verb}d", "old": ""} for each in doomed}
    return Pending(predicted, keeping_changes(apply), f"{verb} {named(doomed)}")
