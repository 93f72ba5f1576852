"""States for the cache of sources."""

from __future__ import annotations

import os

from localsalt.core.context import Context
from localsalt.core.outcome import Applied, Converged, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Text, Undo, nothing
from localsalt.host import files
from localsalt.modules import _sources
from localsalt.modules._checksums import digest_of
from localsalt.modules._sources import Fetching, Sourced


def _source(ctx: Context, name: str, fetching: Fetching) -> Sourced[Text]:
    return _sources.text_from(ctx, os.path.expanduser(name), fetching)


@state(manages=nothing, undo=Undo.FILES, in_image=InImage.RUNS, content=_source)
def cached(ctx: Context, name: str, *, fetching: Fetching) -> Outcome:
    """Keep a copy of the source `name` in the cache; `cp.is_cached` gives its path.

    Arguments:
        name: The URL of the source.
    """
    fetching.check_signing(name)
    source = _source(ctx, name, fetching)
    if not _sources.is_cacheable(name):
        return Converged(f"File {source.find(ctx).file.origin} is on this host")
    _sources.require_verification(name, fetching)
    path = _sources.cache_path(ctx, name)
    converged = Converged(f"The file is cached at {path}")
    expected = _sources.expected_checksum(ctx, name, fetching) if fetching.source_hash else None
    kind = expected.kind if expected else ctx.config["hash_type"]
    old = digest_of(files.read_chunks(path), kind) if os.path.isfile(path) else None
    if not _sources.is_remote(name):
        if _sources.holds(path, source.find(ctx).file):
            return converged
    elif expected and old == expected.digest:
        if fetching.signature:
            source.find(ctx)  # which checks it
        return converged

    def apply() -> Applied:
        copy = _sources.cache(ctx, source.find(ctx))
        new = digest_of(files.read_chunks(copy), kind)
        return converged if new == old else {"hash": {"old": old, "new": new}}

    return Pending({}, apply, f"fetch the file to {path}")


@state(manages=nothing, undo=Undo.FILES, in_image=InImage.RUNS)
def not_cached(ctx: Context, name: str) -> Outcome:
    """Remove the cache's copy of the source `name`. A path on this host is left alone.

    Arguments:
        name: The URL of the source.
    """
    if not _sources.is_cacheable(name) or not os.path.isfile(
        path := _sources.cache_path(ctx, name)
    ):
        return Converged("The file is not cached")
    return Pending({"deleted": True}, lambda: _sources.drop_cached(ctx, name), f"remove {path}")
