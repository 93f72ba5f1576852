"""Finds in the revision what a tree names by the path that it had on a disk.

A tree that Salt served from /srv may say `/srv/pillar/networks.yaml`. Once it comes from Git, that
file is in the revision, and a copy in /srv is at best out of date.
"""

from __future__ import annotations

import posixpath
from collections.abc import Iterator

from localsalt.core.context import Context
from localsalt.core.tuples import NamedTuple
from localsalt.fileserver.roots import disk_file, is_root
from localsalt.fileserver.snapshot import Snapshot, SourceFile, Tree


class Place(NamedTuple):
    """A file of the revision, and where it is."""

    tree: Tree
    path: str
    file: SourceFile


def in_revision(ctx: Context, path: str) -> Place | None:
    """The file that stands for an absolute path; None if the disk should be asked."""
    path = posixpath.normpath(path)
    if not path.startswith("/srv/") or ctx.sources.master:
        return None
    if usual := _first(_in_salts_roots(ctx, path)):
        return usual
    guessed = _first(_in_checkout(ctx, path))
    # Other things live in /srv too, so a file that is really there comes before a guess.
    on_disk = disk_file(path) if guessed and not ctx.run.modes.placeholders else None
    if guessed and on_disk and on_disk.read() != guessed.file.read():
        ctx.warn(f"{path} is read from this host, and differs from {guessed.file.origin}")
        return None
    return guessed


def _first(candidates: Iterator[tuple[Tree, str]]) -> Place | None:
    for tree, path in candidates:
        if file := tree.find(path):
            return Place(tree, path, file)
    return None


def _in_salts_roots(ctx: Context, path: str) -> Iterator[tuple[Tree, str]]:
    for root, snapshots in (("/srv/salt/", [ctx.sources.states]), ("/srv/pillar/", _pillars(ctx))):
        for snapshot in snapshots if path.startswith(root) else ():
            layers = snapshot.layers(ctx.saltenv) or snapshot.layers("base")
            yield from ((it, path.removeprefix(root)) for it in layers if not is_root(it))


def _pillars(ctx: Context) -> Iterator[Snapshot]:
    yield ctx.sources.pillar_roots
    pillarenv = ctx.config["pillarenv"] and str(ctx.config["pillarenv"])
    for index in range(len(ctx.config["ext_pillar"])):
        yield from ctx.sources.git_pillar(index, pillarenv)


def _in_checkout(ctx: Context, path: str) -> Iterator[tuple[Tree, str]]:
    """As if the repository had been checked out at /srv, or in a folder of /srv."""
    if top := ctx.sources.top:
        below_srv = path.removeprefix("/srv/")
        yield top, below_srv
        if inner := below_srv.partition("/")[2]:
            yield top, inner
