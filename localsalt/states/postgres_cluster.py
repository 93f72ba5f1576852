"""PostgreSQL clusters, as Debian's `postgresql-common` keeps them.

Arguments:
    version: The major version of PostgreSQL, such as `15`.
    name: The cluster's name, such as `main`.
"""

from __future__ import annotations

import os
from functools import partial

from localsalt.core.context import Context
from localsalt.core.outcome import Failed, Outcome
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules.postgres import clusters
from localsalt.modules.postgres.clusters import Layout
from localsalt.states._databases import creation, removal


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def present(ctx: Context, version: str, name: str, layout: Layout) -> Outcome:
    """Have a cluster. It is not started.

    One that exists with another `port` or `datadir` fails the state. The other settings are only
    for a new cluster.
    """
    cluster = f"{version}/{name}"
    found = clusters.cluster_list(ctx, verbose=True).get(cluster)
    if found and layout.port and layout.port != str(found["port"]):
        return Failed(f"The cluster {cluster} has the port {found['port']}")
    if found and layout.datadir and os.path.normpath(layout.datadir) != found["datadir"]:
        return Failed(f"The cluster {cluster} keeps its data in {found['datadir']}")
    create = partial(clusters.cluster_create, ctx, version, name, layout=layout)
    return creation("cluster", cluster, found is not None, create)


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def absent(ctx: Context, version: str, name: str) -> Outcome:
    """Have no such cluster. It is stopped, and its data is deleted."""
    remove = partial(clusters.cluster_remove, ctx, version, name, stop=True)
    return removal("cluster", name, clusters.cluster_exists(ctx, version, name), remove)
