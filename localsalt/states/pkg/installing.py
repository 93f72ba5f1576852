"""pkg.installed and pkg.latest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.errors import CommandError, HostError, SourceError
from localsalt.core.outcome import Applied, Changed, Changes, Converged, Failed, Outcome, Pending
from localsalt.core.registry import FOR_OTHER_SYSTEMS, on_watch, state
from localsalt.core.traits import Asset, InImage, Makes, Undo, nothing
from localsalt.core.tuples import NamedTuple
from localsalt.modules.pkg import lists, transactions
from localsalt.modules.pkg.provider import Offer, Options, packages
from localsalt.modules.pkg.targets import Selection, Target, expand, is_glob, parse
from localsalt.states.pkg.common import keeping_changes, named

_WINDOWS = {"report_reboot_exit_codes": FOR_OTHER_SYSTEMS}


class Policy(NamedTuple):
    """When packages are installed, and what becomes of their holds.

    Arguments:
        refresh: True fetches the lists of packages before installing, and False does so only if
            there are none. By default they are fetched before the run's first installation.
        hold: True holds the packages at their versions, and False releases them.
        update_holds: Whether a held package may change. By default it may on apt, and may not on
            dnf.
        allow_updates: Accept an installed version that is later than `version`.
        reinstall: Install the packages again in every run.
        pkg_verify: Install a package again if its files have been altered. Give True, or a list
            that holds `ignore_types` and `verify_options`.
        ignore_types: Kinds of file that `pkg_verify` overlooks, such as `config` and `doc`.
        verify_options: Options of `rpm --verify` for `pkg_verify`, such as `nodeps`.
        skip_suggestions: Passed over: similar names are never searched for.
        resolve_capabilities: Passed over: virtual names are always resolved.
    """

    refresh: bool | None = None
    hold: bool | None = None
    update_holds: bool | None = None
    allow_updates: bool = False
    reinstall: bool = False
    pkg_verify: Any = False
    ignore_types: Any = None
    verify_options: Any = None
    # Both ask for what happens anyway: no search for similar names, and virtual names resolved.
    skip_suggestions: bool = False
    resolve_capabilities: bool = False


def _named_packages(
    ctx: Context, name: str, selection: Selection, sources: Any = None
) -> list[Asset]:
    """The installed packages that it names: outright, by a glob or by a virtual name."""
    manager = packages(ctx)
    listing = manager.listing()
    present = listing.installed | listing.unfinished
    names: list[str] = []
    for target in expand(parse(manager, name, selection, sources), present):
        names += [target.name] if target.name in present else manager.providers(target.name)
    marks = ["there", "from a file"] if sources else ["there"]
    return [Asset("package", each, marks) for each in names]


def _chosen_packages(ctx: Context, name: str, selection: Selection) -> list[Asset]:
    return _named_packages(ctx, name, selection)


@state(
    refuses=_WINDOWS,
    manages=nothing,
    undo=Undo.IMPOSSIBLE,
    in_image=InImage.RUNS,
    makes=Makes.PACKAGES,
    assets=_named_packages,
)
def installed(
    ctx: Context,
    name: str,
    *,
    selection: Selection,
    sources: Any = None,
    policy: Policy,
    options: Options,
) -> Outcome:
    """Install packages that are missing or at the wrong version.

    The packages of one state are installed in one transaction. A name may be that of a virtual
    package.

    Arguments:
        version: The version of `name`, such as `1.2-3`, `1.2*`, `'>=1.2,<2'` or `latest`.
        sources: A list of package files, in place of `name`. Each is `name: location`, with a
            `salt://` URL, another URL or a path.

    Example:
        nginx:
          pkg.installed

        tools:
          pkg.installed:
            - pkgs: [tree, unzip]
            - install_recommends: false
    """
    if selection.version and (selection.pkgs or sources):
        ctx.warn(f"{name}: version has no effect beside pkgs or sources")
    wanted = parse(packages(ctx), name, selection, sources)
    return _Installation(ctx, wanted, policy, options, show_old=False).outcome()


@state(
    refuses=_WINDOWS
    | {"watch_flags": FOR_OTHER_SYSTEMS, "sources": "a file has one version; use pkg.installed"},
    manages=nothing,
    undo=Undo.IMPOSSIBLE,
    in_image=InImage.RUNS,
    makes=Makes.PACKAGES,
    assets=_chosen_packages,
)
def latest(
    ctx: Context, name: str, *, selection: Selection, policy: Policy, options: Options
) -> Outcome:
    """Install packages, or upgrade them to the newest version on offer.

    The lists of packages are fetched once in each run, even in a dry run.

    Arguments:
        version: Passed over, with a warning: the newest version is taken.
        allow_updates: Passed over: only the newest version is accepted.

    Example:
        openssh-server:
          pkg.latest:
            - cache_valid_time: 3600
    """
    chosen = parse(packages(ctx), name, selection)
    for target in chosen:
        if target.spec.conditions:
            ctx.warn(f"pkg.latest takes the newest {target.name}, not version {target.version}")
    wanted = [Target(target.name, target.spelling, "latest") for target in chosen]
    return _Installation(ctx, wanted, policy, options, show_old=True).outcome()


# As in Salt, a watch or listen only makes the state look again.
on_watch(installed)(installed)
on_watch(latest)(latest)


class _Installation:
    def __init__(
        self, ctx: Context, wanted: list[Target], policy: Policy, options: Options, show_old: bool
    ) -> None:
        self.ctx = ctx
        self.manager = packages(ctx)
        self.policy = policy
        self.options = options
        self.show_old = show_old
        if any(target.wants_latest for target in wanted):
            lists.prepare(ctx, policy.refresh, options)
            self.policy = policy._replace(refresh=False)
        self.wanted = transactions.expand_offered(self.manager, wanted, options)

    def outcome(self) -> Outcome:
        try:
            missing = self._unmet(self.wanted)
        except CommandError:
            if not self.options.fromrepo:
                raise
            missing = self.wanted  # an earlier state may bring the repository
        again = [each for each in self.wanted if each not in missing and self._reinstalls(each)]
        if missing or again:
            apply = keeping_changes(lambda: self._install(missing, again))
            action = f"install {named(missing + again)}"
            return Pending({}, apply, action, lambda: self._predict(missing, again))
        if holds := self._wrong_holds():
            held = bool(self.policy.hold)
            action = f"{'hold' if held else 'release'} {named(holds)}"
            return Pending({}, lambda: transactions.set_held(self.ctx, holds, held), action)
        if not self.wanted:
            return Converged("No packages are named")
        return Converged(f"Already installed: {named(self.wanted)}")

    def _unmet(self, targets: Sequence[Target]) -> list[Target]:
        newest = self._offers([target for target in targets if target.wants_latest])
        return [target for target in targets if not self._is_met(target, newest)]

    def _is_met(self, target: Target, newest: Mapping[str, Offer]) -> bool:
        have = self.manager.listing().installed.get(target.name)
        if not have:
            return self.options.only_upgrade or self._is_us(target) or self._is_provided(target)
        if target.source:
            try:
                path = transactions.source_path(self.ctx, target)
            except (SourceError, FileNotFoundError):  # an earlier state may bring the file
                return False
            return self.manager.identify(path)[1] in have
        if target.wants_latest:
            return not transactions.newer_version(self.manager, target.name, newest)
        compare, or_newer = self.manager.compare, self.policy.allow_updates
        return any(target.spec.allows(version, compare, or_newer) for version in have)

    def _is_us(self, target: Target) -> bool:
        """Salt's own package would remove ours, and with it the agent that runs this state."""
        if target.name != "salt-minion" or target.source:
            return False
        is_us = "localsalt" in self.manager.providers(target.name)
        if is_us and target.spec.conditions:
            self.ctx.warn(f"localsalt stands in for {target}, since that would remove it")
        return is_us

    def _is_provided(self, target: Target) -> bool:
        """A provider stands in only for a name that no real package has."""
        if target.source or target.spec.conditions or not self.manager.providers(target.name):
            return False
        candidate = self._offers([target]).get(target.name)
        return not (candidate and candidate.candidate)

    def _offers(self, targets: Sequence[Target]) -> dict[str, Offer]:
        return self.manager.offers([target.name for target in targets], self.options)

    def _reinstalls(self, target: Target) -> bool:
        if target.name not in self.manager.listing().installed:
            return False
        return bool(self.policy.reinstall or self._altered(target))

    def _altered(self, target: Target) -> list[str]:
        if not self.policy.pkg_verify:
            return []
        settings = self.policy._asdict()
        for item in as_list(self.policy.pkg_verify):
            settings.update(item if isinstance(item, Mapping) else {})
        ignored, flags = (as_list(settings[key]) for key in ("ignore_types", "verify_options"))
        return self.manager.altered(target.name, ignored, flags)

    def _wrong_holds(self) -> list[str]:
        if self.policy.hold is None:
            return []
        held, present = self.manager.held(), self.manager.listing().installed
        names = [target.name for target in self.wanted if target.name in present]
        return [name for name in names if (name in held) != bool(self.policy.hold)]

    def _predict(self, missing: list[Target], again: list[Target]) -> Changes:
        try:
            offers = self._offers([target for target in missing if not target.source])
        except HostError:  # an earlier state may bring the repository
            offers = {}
        have = self.manager.listing().installed if self.show_old else {}
        changes = {target.name: {"new": "installed", "old": ""} for target in missing + again}
        for target in missing:
            changes[target.name]["old"] = ",".join(have.get(target.name, ()))
            if target.spec.is_equality or not target.spec.conditions:
                version = transactions.best_version(self.manager, target, offers)
                changes[target.name]["new"] = version or "installed"
        return changes

    def _install(self, missing: list[Target], again: list[Target]) -> Applied:
        policy = self.policy
        if any(is_glob(target.name) for target in missing):
            lists.prepare(self.ctx, policy.refresh, self.options)
            missing = transactions.expand_offered(self.manager, missing, self.options)
        manner = transactions.Manner(policy.refresh, bool(again), policy.update_holds)
        changes = transactions.install(self.ctx, missing + again, manner, self.options)
        if unmet := self._unmet(missing):
            return Failed(self._explain(unmet), changes)
        if altered := [path for target in again for path in self._altered(target)]:
            return Failed(f"Still altered after reinstalling: {named(altered)}", changes)
        holds = transactions.set_held(self.ctx, self._wrong_holds(), bool(policy.hold))
        for name, hold in holds.items():
            changes[name] = _with_hold(changes.get(name), hold)
        return Changed(f"Installed {named(missing + again)}", changes)

    def _explain(self, unmet: list[Target]) -> str:
        lines = [f"The package manager reported success, but this is missing: {named(unmet)}"]
        for target in unmet:
            if target.source:
                name, _ = self.manager.identify(transactions.source_path(self.ctx, target))
                lines.append(f"{target.source} holds the package {name}")
        return "\n".join(lines)


def _with_hold(change: dict[str, str] | None, hold: dict[str, str]) -> dict[str, str]:
    if change is None:
        return {"new": hold["new"]}
    return {key: f"{change[key]}\n{hold[key]}" if change[key] else hold[key] for key in change}
