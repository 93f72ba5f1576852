"""Writes a commit of a clone, with all that it pins, as a bundle."""

from __future__ import annotations

import logging
import os
import tempfile
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from localsalt.core.config import Config
from localsalt.core.errors import Location, SourceError, UsageError
from localsalt.core.redact import Secrets
from localsalt.fileserver.bundles.contents import Contents
from localsalt.fileserver.bundles.file import write_bundle
from localsalt.fileserver.configured import ConfiguredSources
from localsalt.fileserver.git.library import load_pygit2
from localsalt.fileserver.git.mirror import Mirror, open_mirrors
from localsalt.fileserver.git.options import Remote, RemoteReader
from localsalt.fileserver.git.packing import objects_of, write_sharing
from localsalt.fileserver.git.refs import Refs
from localsalt.fileserver.git.resolver import Resolver
from localsalt.fileserver.git.store import Store
from localsalt.fileserver.snapshot import PackageList, Pin
from localsalt.fileserver.sources import build_sources
from localsalt.tools.enroll.probe import leaving_no_trace
from localsalt.tools.review.repository import Repository, common_folder

if TYPE_CHECKING:
    import pygit2

log = logging.getLogger("localsalt")


class _Named(NamedTuple):
    """A ref of the clone, under the name that it has on the server."""

    name: str
    full_name: str  # empty for a commit that is named by its id
    commit: str


def make_bundle(
    config: Config, secrets: Secrets, folder: str, path: str, ref: str | None, also: Sequence[str]
) -> list[Pin]:
    """Write the bundle of `ref`, or else of the current branch. Returns what it holds."""
    clone = _open_clone(folder)
    named = [_look_up(clone, name, folder) for name in (ref or _branch(clone, folder), *also)]
    refs = {one.full_name: one.commit for one in named if one.full_name}
    with leaving_no_trace(config) as config, tempfile.TemporaryDirectory() as scratch:
        # With the server's URL, since that of a submodule may be relative to it.
        origin = Repository(os.path.realpath(clone.workdir or clone.path)).origin()
        remote = RemoteReader(config, secrets, []).repo(origin, named[0].name)
        store = Store(remote.url, common_folder(clone.path))
        revision = _pin_all(config, secrets, remote, Mirror(Refs(refs), store), named[1:])

        packs = os.path.join(scratch, "pack")
        os.mkdir(packs)
        for url, mirror in revision.mirrors.items():
            if mirror.store:
                pinned = [pin.commit for pin in revision.pins if pin.url == url]
                needed = objects_of(mirror.store, pinned)
                if url == remote.url:
                    needed.update(_history(clone, [one.commit for one in named]))
                write_sharing(mirror.store, needed, [], packs)
        commits = sorted({pin.commit for pin in revision.pins})
        write_bundle(path, Contents(named[0].name, refs, commits), packs)
    return revision.pins


def _pin_all(
    config: Config, secrets: Secrets, remote: Remote, mirror: Mirror, also: Sequence[_Named]
) -> Resolver:
    """Open the clone as a host opens its repository, which fetches all that the commits pin."""

    def open_pinned(remotes: Sequence[Remote], fetch: bool) -> dict[str, Mirror]:
        return open_mirrors(remotes, config, secrets, fetch, patient=True)

    revision = Resolver({remote.url: mirror}, None, open_pinned)
    sources = build_sources(config, ConfiguredSources([], [], [], {}, secrets, remote), revision)
    for other in also:
        sources.states.layers(other.name)
        sources.pillar_roots.layers(other.name)
    for warning in sources.warnings:
        log.warning("%s", secrets.mask(warning))
    if sources.states.packages:
        _warn_of_missing_wheels(sources.states.packages, secrets)
    return revision


def _warn_of_missing_wheels(listed: PackageList, secrets: Secrets) -> None:
    """It is no error: the site may have an index of its own, or its hosts have the packages."""
    from localsalt.engine.compat.packages.requirements import Requirements
    from localsalt.engine.compat.packages.wheels import not_committed

    if missing := not_committed(Requirements(listed, secrets)):
        log.warning(
            "the bundle has no wheel of %s, so a host that lacks one must download it; "
            "commit the wheels, and name their folder with --find-links in %s",
            ", ".join(package.pin for package in missing),
            listed.path,
        )


def has_uncommitted_changes(folder: str) -> bool:
    clone = _open_clone(folder)
    return not clone.is_bare and bool(clone.status(untracked_files="no"))


def _open_clone(folder: str) -> pygit2.Repository:
    load_pygit2()
    import pygit2

    where = Location(os.path.abspath(folder))
    if not os.path.isdir(folder):
        raise UsageError("there is no such folder", where)
    try:
        clone = pygit2.Repository(folder)
    except pygit2.GitError:
        raise UsageError("this is not in a Git repository", where) from None
    if clone.is_shallow:
        cause = "this clone is shallow, but a host needs the history to tell that a bundle is new"
        raise UsageError(f"{cause}; run `git fetch --unshallow`", where)
    return clone


def _branch(clone: pygit2.Repository, folder: str) -> str:
    if clone.head_is_unborn:
        raise UsageError("this repository has no commit yet", Location(os.path.abspath(folder)))
    if clone.head_is_detached:
        raise UsageError("no branch is checked out; name the one that hosts follow with --ref")
    return clone.head.shorthand


def _look_up(clone: pygit2.Repository, name: str, folder: str) -> _Named:
    """A branch, here or on a remote, a tag or a commit."""
    import pygit2

    for spelling in (name, f"origin/{name}"):
        try:
            target, reference = clone.revparse_ext(spelling)
            commit = str(target.peel(pygit2.Commit).id)
        except (KeyError, ValueError, pygit2.GitError):
            continue
        full_name = reference.resolve().name if reference else ""
        if full_name.startswith("refs/remotes/"):
            full_name = f"refs/heads/{full_name.split('/', 3)[-1]}"
        if full_name.startswith(("refs/heads/", "refs/tags/")):
            return _Named(full_name.split("/", 2)[-1], full_name, commit)
        return _Named(commit, "", commit)
    where = Location(os.path.abspath(folder))
    raise SourceError(f"there is no branch, tag or commit {name!r}", where)


def _history(clone: pygit2.Repository, commits: list[str]) -> Iterator[str]:
    walker = clone.walk(commits[0])
    for commit in commits[1:]:
        walker.push(commit)
    return (str(commit.id) for commit in walker)
