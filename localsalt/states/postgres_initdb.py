"""PostgreSQL data folders."""

from __future__ import annotations

from functools import partial

from localsalt.core.context import Context
from localsalt.core.outcome import Outcome
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules.postgres import clusters
from localsalt.modules.postgres.clusters import Initdb
from localsalt.states._databases import creation


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def present(ctx: Context, name: str, options: Initdb) -> Outcome:
    """Run `initdb` on a folder, unless that has been done.

    Arguments:
        name: The path of the folder.
    """
    create = partial(clusters.datadir_init, ctx, name, options)
    return creation("data folder", name, clusters.datadir_exists(ctx, name), create)
