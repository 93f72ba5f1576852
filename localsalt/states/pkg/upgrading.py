"""pkg.uptodate, pkg.downloaded and pkg.group_installed.

Arguments:
    refresh: Fetch the lists of packages first.
"""

from __future__ import annotations

from typing import Any

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.errors import HostError, UsageError
from localsalt.core.outcome import Applied, Changed, Converged, Failed, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules.pkg import lists, queries, transactions
from localsalt.modules.pkg.provider import Options, family, packages
from localsalt.modules.pkg.targets import Selection, Target, checked_name, parse
from localsalt.states.pkg.common import keeping_changes, named

_ZYPPER = {"resolve_capabilities": "it is for zypper"}


@state(refuses=_ZYPPER, manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def uptodate(
    ctx: Context,
    name: str,
    *,
    refresh: bool = False,
    pkgs: Any = None,
    dist_upgrade: bool = False,
    options: Options,
) -> Outcome:
    """Upgrade every package, or those in `pkgs`.

    Arguments:
        name: Only a label.
        pkgs: A list of the packages to upgrade.
        dist_upgrade: Let apt add and remove packages in order to upgrade others.
    """
    manager = packages(ctx)
    lists.prepare(ctx, bool(refresh), options)
    upgrades = manager.upgrades(options, dist_upgrade or bool(pkgs))
    if pkgs is not None:
        names = [target.name for target in parse(manager, name, Selection(pkgs=pkgs))]
        upgrades = {each: upgrades[each] for each in names if each in upgrades}
    if not upgrades:
        return Converged("There is nothing to upgrade")

    def apply() -> Applied:
        only = list(upgrades) if pkgs else []
        changes = transactions.recorded(
            ctx, lambda: manager.upgrade(only, options, dist_upgrade, download_only=False)
        )
        if left := [each for each in only if each not in changes]:
            return Failed(f"Not upgraded: {named(left)}", changes)
        return changes

    have = manager.listing().installed
    predicted = {
        each: {"new": version, "old": ",".join(have.get(each, ()))}
        for each, version in upgrades.items()
    }
    return Pending(predicted, keeping_changes(apply), f"upgrade {named(upgrades)}")


@state(refuses=_ZYPPER, manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def downloaded(
    ctx: Context, name: str, *, selection: Selection, refresh: bool = False, options: Options
) -> Outcome:
    """Fetch packages into the package manager's cache, without installing them."""
    manager = packages(ctx)
    wanted = parse(manager, name, selection)

    def lacking() -> list[Target]:
        cached = queries.list_downloaded(ctx)
        return [
            target
            for target in wanted
            if not any(target.spec.allows(v, manager.compare) for v in cached.get(target.name, ()))
        ]

    if not (missing := lacking()):
        return Converged(f"Already downloaded: {named(wanted)}")

    def apply() -> Applied:
        # As a reinstallation, so that a version which the host already has is fetched too.
        manner = transactions.Manner(bool(refresh), reinstall=True, download_only=True)
        transactions.install(ctx, missing, manner, options)
        if left := lacking():
            return Failed(f"Not in the cache, as with any file: repository: {named(left)}")
        return Changed(f"Downloaded {named(missing)}", {})

    return Pending({}, apply, f"download {named(missing)}")


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def group_installed(
    ctx: Context, name: str, skip: Any = None, include: Any = None, *, options: Options
) -> Outcome:
    """Install the mandatory and default packages of a dnf group.

    Arguments:
        name: The group.
        skip: A list of default packages to leave out.
        include: A list of optional packages to add.
    """
    manager = packages(ctx)
    skipped = [checked_name(each) for each in as_list(skip)]

    def lacking() -> list[Target]:
        members = queries.group_info(ctx, name, options=options)
        if needed := [each for each in skipped if each in members["mandatory"]]:
            raise UsageError(f"mandatory packages cannot be skipped: {named(needed)}")
        names = [*members["mandatory"], *members["default"], *map(checked_name, as_list(include))]
        have = manager.listing().installed
        return [Target(each, each) for each in names if each not in have and each not in skipped]

    def apply() -> Applied:
        missing = lacking()
        return transactions.install(ctx, missing, transactions.Manner(), options) if missing else {}

    try:
        if not lacking():
            return Converged(f"The group {name} is installed")
    except HostError:  # an earlier state may bring the repository that has the group
        if family(ctx) != "RedHat":
            raise
    return Pending({}, keeping_changes(apply), f"install the group {name}")
