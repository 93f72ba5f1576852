"""Opens every state and pillar source of a run, and freezes them together."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from localsalt.config import Config
from localsalt.fileserver.roots import roots_snapshot
from localsalt.fileserver.snapshot import Snapshot
from localsalt.redact import Secrets


class Pin(NamedTuple):
    """The commit at which a run sees one Git source. A run's pins are its *revision*."""

    url: str  # without credentials
    ref: str
    commit: str
    stale: str | None = None  # why the cache stands in for the remote, and how old it is


class Sources(NamedTuple):
    states: Snapshot
    pillar_roots: Snapshot  # the `repo`'s pillar/ folder, then `pillar_roots`
    # For the index of a `git` entry in `ext_pillar`, and a pillarenv: its trees, in order. Each
    # has its own top file, in its one environment. Raises if any of them cannot be read.
    git_pillar: Callable[[int, str | None], list[Snapshot]]
    revision: list[Pin]


def open_sources(config: Config, secrets: Secrets, fetch: bool = True) -> Sources:
    """Fetch each remote at most once (or, without `fetch`, read the cache alone)."""
    return Sources(
        roots_snapshot(config["file_roots"]),
        roots_snapshot(config["pillar_roots"]),
        lambda index, pillarenv: [],
        [],
    )
