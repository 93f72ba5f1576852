"""Opens every state and pillar source of a run, and freezes them together."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from localsalt.core import old_names
from localsalt.core.config import Config
from localsalt.core.data import as_list
from localsalt.core.errors import ConfigError, SourceError
from localsalt.core.redact import Secrets
from localsalt.core.tuples import NamedTuple
from localsalt.fileserver.configured import ConfiguredSources, configured_sources
from localsalt.fileserver.manifest import Layout, Manifest, read_manifest
from localsalt.fileserver.repo import (
    Content,
    OnDisk,
    formula_folder,
    layout_of,
    pillar_layers,
    places_of_a_lost_pillar,
    require_roots,
    served_folders,
    state_layers,
)
from localsalt.fileserver.roots import file_roots_snapshot, roots_snapshot
from localsalt.fileserver.snapshot import Pin, Snapshot, Tree, stacked

if TYPE_CHECKING:
    from localsalt.bus.master.failover import Masters
    from localsalt.fileserver.git.options import Remote
    from localsalt.fileserver.git.resolver import Choose, Resolver
    from localsalt.fileserver.git.tree import Commit
    from localsalt.fileserver.salt_master.files import MasterFiles
    from localsalt.fileserver.submodules import Submodules

__all__ = ["Pin", "Sources", "build_sources", "master_sources", "open_resolver", "open_sources"]


class Sources(NamedTuple):
    states: Snapshot
    pillar_roots: Snapshot  # the `repo`'s pillar, then `pillar_roots`
    # For the index of a `git` entry in `ext_pillar`, and a pillarenv: its trees, in order. Each
    # has its own top file, in its one environment. Raises if any of them cannot be read.
    git_pillar: Callable[[int, str | None], list[Snapshot]]
    revision: list[Pin]  # grows when an environment that is not configured is asked for by name
    manifest: Manifest = Manifest()  # from `repo`, or else from the first gitfs remote
    warnings: Sequence[str] = ()
    master: MasterFiles | None = None  # `states` again, if they and the pillar are a master's
    top: Tree | None = None  # the whole of the repository that holds the manifest
    gaps: Sequence[str] = ()  # the parts that could not be had


def open_sources(config: Config, secrets: Secrets, fetch: bool = True) -> Sources:
    """The tips as they are, with no check of trust. Runs get theirs from `gitops.revisions`."""
    configured = configured_sources(config, secrets)
    in_git = configured.remotes or configured.folder
    return build_sources(
        config, configured, open_resolver(config, secrets, configured, fetch) if in_git else None
    )


def open_resolver(
    config: Config,
    secrets: Secrets,
    plan: ConfiguredSources,
    fetch: bool,
    choose: Choose | None = None,
    patient: bool = False,
) -> Resolver:
    """Fetch the followed refs of each remote (or, without `fetch`, read the cache alone).

    If `patient`, a download is waited for as long as it makes progress.
    """
    from localsalt.fileserver.git.mirror import Mirror, open_mirrors
    from localsalt.fileserver.git.resolver import Resolver

    def open_more(remotes: Sequence[Remote], fetch_these: bool) -> dict[str, Mirror]:
        return open_mirrors(remotes, config, secrets, fetch and fetch_these, patient)

    if plan.bundle:
        from localsalt.fileserver.bundles.standing_in import open_with

        mirrors, open_pinned = open_with(config, plan.bundle, plan.remotes, open_more, fetch)
        return Resolver(mirrors, choose, open_pinned)
    return Resolver(open_more(plan.remotes, True), choose, open_more)


def build_sources(config: Config, plan: ConfiguredSources, revision: Resolver | None) -> Sources:
    """Lay out the commits that `revision` picks. It may be None if the plan has no remotes."""
    if plan.from_master:
        return master_sources(config, plan)
    warnings = list(plan.warnings)
    states, pillars = [], []
    base: Content | None = None
    manifest = Manifest()
    submodules = None
    if revision:
        from localsalt.fileserver.submodules import Submodules

        submodules = Submodules(config, plan.secrets, revision, plan.remotes)
    if plan.repo or plan.folder:
        base, manifest, repo_states, repo_pillar = _repo(config, plan, revision, submodules)
        states, pillars = [repo_states], [repo_pillar]
        warnings += _unused_pillar(config, plan, base, manifest.layout)
    git_pillar: Callable[[int, str | None], list[Snapshot]] = _no_git_pillar
    backends = {"roots": file_roots_snapshot(config)}
    if revision and (plan.gitfs or plan.git_pillar):
        from localsalt.fileserver.git_pillar import GitPillar
        from localsalt.fileserver.gitfs import commit_for, gitfs_snapshot

        saltenv = str(config["saltenv"] or "base")
        backends["gitfs"] = gitfs_snapshot(plan.gitfs, revision, saltenv, warnings, submodules)
        git_pillar = GitPillar(plan.git_pillar, revision, config, submodules)
        if plan.gitfs and base is None:
            base = commit_for(plan.gitfs[0], "base", revision, submodules)
            manifest = read_manifest(base.tree() if base else None)
            warnings += _layout_unused_by(plan.gitfs[0], manifest)
    top = base.tree() if base else None
    others = [backends[name] for name in plan.backends if name in backends]
    if revision and submodules and manifest.formulas:
        own = states or others
        trees = _formulas(config, plan, revision, manifest, submodules)
        own.append(_beside(stacked(list(own)), trees))
    left_out = submodules.left_out() if submodules else []
    for origin, problem in left_out:
        warnings.append(f"{origin}: this submodule is left out: {problem}")
    tree = stacked([*states, *others])
    pin = getattr(base, "pin", None)  # a folder has none
    tree.packages = manifest.packages(top, pin.commit if pin else "")
    return Sources(
        tree,
        stacked([*pillars, roots_snapshot(config["pillar_roots"])]),
        git_pillar,
        revision.pins if revision else [],
        manifest,
        list(dict.fromkeys(warnings)),
        top=top,
        gaps=[f"the submodule {origin} is left out" for origin, _ in left_out],
    )


def _unused_pillar(
    config: Config, plan: ConfiguredSources, content: Content, layout: Layout
) -> list[str]:
    """A warning if the repository has a pillar that neither its layout nor the config names."""
    top_file = config["state_top"].removeprefix("salt://")
    places = places_of_a_lost_pillar(content, top_file, layout)
    if not places:
        return []
    from localsalt.fileserver.unused_tops import pillar_advice, pillars_among

    folders = pillars_among(content, places, top_file)
    if not folders:
        return []
    in_git = [remote.root for entry in plan.git_pillar.values() for remote in entry]
    roots = [root for listed in config["pillar_roots"].values() for root in as_list(listed)]
    on_disk = {os.path.realpath(root) for root in roots}
    for folder in folders:
        path = os.path.realpath(os.path.join(plan.folder, folder)) if plan.folder else None
        if folder in in_git or path in on_disk:
            return []
    return [f"{folders[0]}/{top_file}: {pillar_advice(folders)}"]


def _layout_unused_by(gitfs: Remote, manifest: Manifest) -> list[str]:
    """With gitfs, the host's own options name the roots."""
    layout = manifest.layout
    if layout == Layout() or gitfs.root in (layout.states or ()):
        return []
    cause = "layout is not used with gitfs_remotes; name the repository as `repo` under localsalt:"
    return [str(manifest.error(cause, "layout"))]


def master_sources(
    config: Config, plan: ConfiguredSources, channel: Masters | None = None
) -> Sources:
    from localsalt.bus.master.failover import Masters
    from localsalt.fileserver.salt_master.files import MasterFiles

    files = MasterFiles(config, channel or Masters(config))
    no_roots = Snapshot(["base"], lambda saltenv: [])
    return Sources(files, no_roots, _no_git_pillar, [], warnings=plan.warnings, master=files)


def _formulas(
    config: Config,
    configured: ConfiguredSources,
    revision: Resolver,
    manifest: Manifest,
    submodules: Submodules,
) -> list[Tree]:
    """The pinned formulas."""
    from localsalt.fileserver.git.options import RemoteReader
    from localsalt.fileserver.pins import pin_all

    reader, wanted = RemoteReader(config, configured.secrets, []), []
    lenders = [remote.access for remote in configured.remotes[:1]]
    for name, url, commit, _ in manifest.formulas:
        try:
            wanted.append(reader.pinned(url, commit, lenders))
        except ConfigError as error:
            raise manifest.error(error.cause.removeprefix("repo: "), "formulas", name) from None
    trees: list[Tree] = []
    outcomes = pin_all(revision, wanted, configured.remotes)
    for formula, outcome in zip(manifest.formulas, outcomes, strict=True):
        if isinstance(outcome, SourceError):
            raise outcome
        content = submodules.attach(*outcome)
        try:
            folder = formula_folder(content, formula.name, formula.path)
        except SourceError as error:
            raise manifest.error(error.cause, "formulas", formula.name) from None
        submodules.fetch_for(content, [folder])
        trees.append(content.tree(folder))
    return trees


def _beside(own: Snapshot, trees: list[Tree]) -> Snapshot:
    """`trees`, in each environment that `own` serves."""
    return Snapshot([], lambda saltenv: trees if own.layers(saltenv) else [])


def _no_git_pillar(index: int, pillarenv: str | None) -> list[Snapshot]:
    return []


def _repo(
    config: Config,
    configured: ConfiguredSources,
    revision: Resolver | None,
    submodules: Submodules | None,
) -> tuple[Content, Manifest, Snapshot, Snapshot]:
    """The content of `repo` at its ref, its manifest, states and pillar.

    Other branches go by name, each with its own layout.
    """
    folder = OnDisk.checkout(configured.folder) if configured.folder else None

    def content(saltenv: str) -> Commit | OnDisk | None:
        if not (configured.repo and revision and submodules):
            return folder if saltenv == "base" else None
        ref = configured.repo.base if saltenv == "base" else saltenv
        tip = revision.tip(configured.repo, ref)
        if tip is None and saltenv == "base":
            raise SourceError(revision.absence(configured.repo, ref))
        if tip is None:
            return None
        return submodules.attach(revision.pin(configured.repo, tip), configured.repo.access)

    base = content("base")
    assert base is not None
    manifest, top_file = read_manifest(base.tree()), config["state_top"]

    def laid_out(saltenv: str) -> tuple[Content, Layout] | None:
        found = content(saltenv)
        if found is None:
            return None
        layout = manifest.layout if saltenv == "base" else layout_of(found)
        if submodules and not isinstance(found, OnDisk) and found.submodules:
            submodules.fetch_for(found, served_folders(found, top_file, layout))
        return found, layout

    def snapshot(option: str, layers: Callable[[Content, Layout], list[Tree]]) -> Snapshot:
        named = dict.fromkeys(["base", str(config[option] or "base")])
        return Snapshot(
            [saltenv for saltenv in named if laid_out(saltenv)],
            lambda saltenv: layers(*found) if (found := laid_out(saltenv)) else [],
        )

    states = snapshot("saltenv", lambda found, layout: state_layers(found, top_file, layout))
    require_roots(base, manifest)
    return base, manifest, states, snapshot("pillarenv", pillar_layers)


if not TYPE_CHECKING:  # with it, mypy would let any name pass
    __getattr__ = old_names.fallback_for(__name__)
