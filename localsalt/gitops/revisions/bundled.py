"""Takes a bundle in, for `apply FILE`. One that is refused leaves no trace."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from localsalt.core.config import Config
from localsalt.core.errors import Location, SourceError, TrustError, UsageError
from localsalt.core.redact import Secrets
from localsalt.fileserver.bundles import held
from localsalt.fileserver.bundles.file import unpack_bundle
from localsalt.fileserver.bundles.held import NO_REPO, Bundle
from localsalt.fileserver.bundles.standing_in import mirror_of
from localsalt.fileserver.configured import ConfiguredSources, configured_sources
from localsalt.fileserver.git.mirror import cached_mirror
from localsalt.fileserver.git.options import Remote
from localsalt.fileserver.git.packing import objects_of
from localsalt.fileserver.git.resolver import Resolver
from localsalt.fileserver.git.store import Store
from localsalt.fileserver.snapshot import Pin
from localsalt.gitops.revisions.trust import TrustCheck, has_floor


@contextlib.contextmanager
def taken(
    config: Config, secrets: Secrets, path: str, test: bool, accept_rewrite: bool
) -> Iterator[Bundle]:
    """Check a bundle, and make it what the host follows; with `test`, only within the block.

    The caller holds the run lock.
    """
    configured = configured_sources(config, secrets)
    remote = _stood_in_for(configured, path)
    try:
        folder = held.new_folder(config)
        bundle = Bundle(
            remote.url, remote.base, folder, unpack_bundle(path, f"{folder}/objects/pack")
        )
        _check_objects(bundle, path)
        bundle = _on_the_followed_ref(config, configured, remote, bundle, path)

        def accepts(pin: Pin) -> bool:
            if not accept_rewrite:
                raise _not_newer(pin, path)
            return True

        pins = _pin_all(bundle, remote, TrustCheck(config, accepts, raises_floors=False))
        if not (accept_rewrite or has_floor(config, remote.url)):
            # Its bundles may have come before its config named the repository.
            check = TrustCheck(config, accepts, raises_floors=False)
            _pin_all(bundle._replace(url=NO_REPO.url), NO_REPO, check)
        if not test:
            # In this order, so that no floor is ever ahead of all that the host can read.
            held.hold(config, bundle)
            _pin_all(bundle, remote, TrustCheck(config, accepts))
        yield bundle._replace(checked=tuple(pin[:3] for pin in pins))
    finally:
        held.sweep(config)


def _stood_in_for(configured: ConfiguredSources, path: str) -> Remote:
    if configured.from_master or configured.folder:
        source = "a master" if configured.from_master else f"the folder {configured.folder}"
        cause = f"a bundle stands in for a Git repository, but this host's states are from {source}"
        raise UsageError(cause, Location(path))
    return configured.main or NO_REPO


def _check_objects(bundle: Bundle, path: str) -> None:
    """Read every file, and each commit of their history, which checks each against its id."""
    store = Store(bundle.url, bundle.folder)
    try:
        commits = bundle.contents.commits
        for oid in (*objects_of(store, commits), *store.ancestors_here(commits)):
            store.read(oid)
    except (SourceError, ValueError):
        cause = "this bundle lacks files of its commits, or they are altered; make it again"
        raise SourceError(cause, Location(path)) from None


def _on_the_followed_ref(
    config: Config, configured: ConfiguredSources, remote: Remote, bundle: Bundle, path: str
) -> Bundle:
    """The bundle with the ref that this host follows as its own, which it must hold."""
    followed = remote.base or _default_branch(config, configured, remote) or bundle.contents.ref
    tip = Resolver({remote.url: mirror_of(bundle)}).tip(remote, followed)
    if tip is None or tip.commit not in bundle.contents.commits:
        cause = f"this bundle holds {bundle.contents.ref!r}, but this host follows {followed!r}"
        raise SourceError(f"{cause}; make it with `--ref {followed}`", Location(path))
    return bundle._replace(contents=bundle.contents._replace(ref=followed))


def _default_branch(config: Config, configured: ConfiguredSources, remote: Remote) -> str:
    """The repository's default branch, as this host saw it last; empty if it never has."""
    if remote.url == NO_REPO.url:
        return ""
    if configured.bundle:
        return configured.bundle.contents.ref
    cached = cached_mirror(config, remote.url)
    with contextlib.suppress(SourceError):
        if cached and (tip := Resolver({remote.url: cached}).tip(remote, "")):
            return tip.ref
    return ""


def _pin_all(bundle: Bundle, remote: Remote, trust: TrustCheck) -> list[Pin]:
    """Put the bundle's ref, and those of its other environments, through the trust check."""
    revision = Resolver({remote.url: mirror_of(bundle)}, trust)
    for ref in (remote.base, *(name.split("/", 2)[-1] for name in bundle.contents.refs)):
        if tip := revision.tip(remote, ref):
            revision.pin(remote, tip)
    return revision.pins


def _not_newer(pin: Pin, path: str) -> TrustError:
    return TrustError(
        f"refused {pin.commit[:10]} ({pin.ref}): it does not descend from the newest trusted "
        "commit, so it is older, or of another repository; if the history was rewritten on "
        "purpose, add `--accept-rewrite`",
        Location(path),
    )
