"""Whole copies of revisions, in the state folder. They need neither a remote nor the cache.

`fileserver/git/kept.py` has their layout, since a fetch reads them too.

Copies share packs by hard links, but none with the cache, whose damage they must outlast.
The cache stands in for a copy that is damaged or gone, and the copy is made again from it.
"""

from __future__ import annotations

import contextlib
import logging
import os
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from localsalt.core.config import Config
from localsalt.core.errors import HostError, LocalsaltError, SourceError, describe
from localsalt.fileserver import bundles
from localsalt.fileserver.configured import ConfiguredSources
from localsalt.fileserver.git.kept import FOLDER, RECORD, folder_of, kept_revisions
from localsalt.fileserver.git.mirror import Mirror, cached_mirror
from localsalt.fileserver.git.options import Remote
from localsalt.fileserver.git.refs import Refs
from localsalt.fileserver.git.resolver import Resolver
from localsalt.fileserver.git.store import Store
from localsalt.fileserver.snapshot import Pin
from localsalt.fileserver.sources import Sources, build_sources
from localsalt.gitops.revisions.ledger import Pins, name_of, pins_of
from localsalt.gitops.revisions.occasion import has_channels
from localsalt.gitops.revisions.trust import check_signature
from localsalt.host import files
from localsalt.host.records import RecordError, read_file, read_record, write_record

_ENTRIES = {"remotes/*": ()}
_MASTER = "refs/heads/master"
log = logging.getLogger("localsalt")


def _pack_sizes(folder: str) -> dict[str, int]:
    with os.scandir(os.path.join(folder, "objects", "pack")) as items:
        return {item.name: item.stat().st_size for item in items}


def _names_in(folder: str) -> list[str]:
    return os.listdir(folder) if os.path.isdir(folder) else []


def _copies(config: Config) -> list[str]:
    """The folder of each copy, but for one that is being made."""
    top = os.path.join(config.state_dir, FOLDER)
    return [os.path.join(top, name) for name in sorted(_names_in(top)) if "." not in name]


def is_saved(config: Config, pins: Pins) -> bool:
    """Whether there is a copy of the revision that is not known to be damaged."""
    return _is_sound(os.path.join(config.state_dir, folder_of(pins)))


def _is_sound(folder: str) -> bool:
    try:
        packs = read_file(f"{folder}/{RECORD}", lambda fields: fields["packs"])
        return packs == _pack_sizes(folder) and not os.path.exists(f"{folder}/damaged")
    except (OSError, HostError):
        return False


def _mark_damaged_packs(config: Config) -> set[str]:
    """Mark each copy that shares a damaged pack, and return the paths of those packs."""
    copies = _copies(config)
    suspects = [folder for folder in copies if not _is_sound(folder)]
    if not suspects:
        return set()
    from localsalt.fileserver.git.packing import is_whole, packs_in

    packs = {path: folder for folder in copies for path in packs_in(f"{folder}/objects/pack")}
    at_fault = set()
    for path, folder in packs.items():
        # A copy that cannot be mended stays for long, so its packs are read through only once.
        named = _names_in(f"{folder}/damaged")
        if os.path.basename(path) in named or (
            folder in suspects and not named and not is_whole(path)
        ):
            at_fault.add(os.stat(path).st_ino)
    damaged = {path for path in packs if os.stat(path).st_ino in at_fault}
    for path in damaged:
        with contextlib.suppress(OSError):  # on a full disk, it is found again next time
            os.makedirs(f"{packs[path]}/damaged/{os.path.basename(path)}", exist_ok=True)
    return damaged


def save(config: Config, pins: Pins, revision: Resolver) -> None:
    """Copy a revision out of the stores that `revision` reads, unless there is a sound copy."""
    if is_saved(config, pins):
        return
    from localsalt.fileserver.git.packing import objects_of, write_sharing

    damaged = _mark_damaged_packs(config)
    reuse = [f"{folder}/objects/pack" for folder in _copies(config)]
    staged = f"{folder_of(pins)}.new"
    folder, staging = (os.path.join(config.state_dir, name) for name in (folder_of(pins), staged))
    os.makedirs(config.state_dir, 0o700, exist_ok=True)
    files.remove(staging)
    try:
        os.makedirs(f"{staging}/objects/pack")
        remotes = {}
        for url, (refs, store, _) in revision.mirrors.items():
            commits = [pin.commit for pin in pins if pin.url == url]
            if store and commits:
                needed = objects_of(store, commits)
                write_sharing(store, needed, reuse, f"{staging}/objects/pack", damaged)
            remotes[url] = {"head": refs.head, "has_master": _MASTER in refs.names()}
        fields = {"revision": pins, "remotes": remotes, "packs": _pack_sizes(staging)}
        earlier = f"{folder_of(pins)}/{RECORD}"
        write_record(config, f"{staged}/{RECORD}", fields, _ENTRIES, replaces=earlier)
        with contextlib.suppress(OSError):  # a copy that is mended keeps its place in the order
            copied_at = os.stat(f"{folder}/{RECORD}").st_mtime_ns
            os.utime(f"{staging}/{RECORD}", ns=(copied_at, copied_at))
        files.remove(folder)
        os.rename(staging, folder)
        files.sync_folder(os.path.dirname(folder))
    finally:
        files.remove(staging)


def saved_revisions(config: Config) -> list[Pins]:
    """The revisions that there are copies of, the one that was copied last first."""
    return [pins_of(kept.pins) for kept in kept_revisions(config.state_dir)]


def keep_only(config: Config, revisions: Iterable[Pins]) -> None:
    """Remove every other copy, and make again any of these that is damaged or gone.

    The way back from a channel stays. A bundle that the repository has caught up with goes too.
    """
    if has_channels(config):
        from localsalt.gitops.revisions.channels.record import read_channels

        revisions = [*revisions, read_channels(config).home]
    kept = {os.path.basename(folder_of(pins)): pins for pins in revisions if pins}
    top = os.path.join(config.state_dir, FOLDER)
    _mark_damaged_packs(config)  # first: a copy that goes may be the one that showed damage
    for name in set(_names_in(top)) - kept.keys():
        files.remove(os.path.join(top, name))
    if os.path.isdir(os.path.join(config.state_dir, bundles.FOLDER)):
        from localsalt.fileserver.bundles.held import sweep

        sweep(config)
    for pins in kept.values():
        try:
            if not is_saved(config, pins):
                save(config, pins, Resolver(_mirrors_of(config, pins)))
        except (OSError, LocalsaltError) as error:
            log.debug("%s is not copied again: %s", name_of(pins), describe(error))


def keep_only_their_packages(
    config: Config, kept: list[Pins], wanted: Pins, has_failed: bool
) -> None:
    """Remove the Python packages that neither a kept revision nor the `wanted` one names.

    A folder's packages stay if this run has used them, or has failed before it could tell.
    """
    if not os.path.isdir(os.path.join(config.state_dir, "python")):
        return
    from localsalt.engine.compat.packages.store import NO_COMMIT, Store
    from localsalt.engine.compat.packages.using import is_using_packages

    commits = {pin.commit for pins in (wanted, *kept, *saved_revisions(config)) for pin in pins}
    if has_failed or (not wanted and is_using_packages()):
        commits.add(NO_COMMIT)
    Store(config).keep_only(commits)


def open_saved(config: Config, plan: ConfiguredSources, pins: Pins) -> tuple[Sources, Resolver]:
    """Open a kept revision, and check its signatures again: a revoked key takes it along."""

    def choose(pin: Pin, store: Store, asked: str | None) -> Pin:
        if asked is not None:
            check_signature(config, pin, store, passed_before=True)
        return pin

    if has_channels(config):
        from localsalt.gitops.revisions.channels.record import read_channels

        plan = read_channels(config).sources_of(plan, pins)
    absent = "was not among its sources"
    mirrors = {
        remote.url: Mirror(Refs(), None, f"{remote.url} {absent}") for remote in plan.remotes
    }
    revision = _ArchiveResolver(mirrors | _mirrors_of(config, pins), choose)
    revision.saved = pins
    return build_sources(config, plan, revision), revision


def _mirrors_of(config: Config, pins: Pins) -> dict[str, Mirror]:
    """The remotes of a revision, by URL: from its copy, or else from the cache."""
    folder = os.path.join(config.state_dir, folder_of(pins))

    def stand_in(url: str) -> Store:
        with contextlib.suppress(OSError, HostError):  # a full disk must not stop the fallback
            files.make_folders(f"{folder}/damaged")
        # It need not have this commit: a newer one may hold the file that is damaged here.
        cached = cached_mirror(config, url)
        if not (cached and cached.store):
            raise SourceError("the next run that can read this revision replaces it")
        return cached.store

    def parse(fields: dict[str, Any]) -> dict[str, Refs]:
        return {url: _refs(facts) for url, facts in fields["remotes"].items()}

    with contextlib.suppress(RecordError):
        if remotes := read_record(config, f"{folder_of(pins)}/{RECORD}", parse):
            return {
                url: Mirror(refs, Store(url, folder, partial(stand_in, url)))
                for url, refs in remotes.items()
            }
    mirrors = {}
    for url in dict.fromkeys(pin.url for pin in pins):
        cached = _cached(config, pins, url)
        if cached is None:
            raise SourceError(f"this host has no copy of {name_of(pins)}")
        mirrors[url] = cached
    return mirrors


def _cached(config: Config, pins: Pins, url: str) -> Mirror | None:
    """A remote as the cache has it, if that holds the revision's commits."""
    mirror = cached_mirror(config, url)
    if not (mirror and mirror.store):
        return None
    commits = [pin.commit for pin in pins if pin.url == url]
    return mirror if all(map(mirror.store.find_commit, commits)) else None


def _refs(facts: dict[str, Any]) -> Refs:
    return Refs({_MASTER: ""} if facts["has_master"] else {}, {}, facts["head"])


class _ArchiveResolver(Resolver):
    saved: Pins

    def _look_up(self, remote: Remote, name: str, table: Mapping[str, str]) -> str | None:
        return next((pin.commit for pin in self.saved if pin[:2] == (remote.url, name)), None)

    def absence(self, remote: Remote, ref: str) -> str:
        return f"{ref or 'the default branch'} of {remote.url} was not among its sources"
