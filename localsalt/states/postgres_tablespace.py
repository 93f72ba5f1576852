"""PostgreSQL tablespaces.

Arguments:
    name: The tablespace.
    maintenance_db: The database to connect to. The default is `postgres.maintenance_db`, or else
        postgres.
"""

from __future__ import annotations

import os
from functools import partial
from typing import Any

from localsalt.core.context import Context
from localsalt.core.data import as_mapping
from localsalt.core.outcome import Changes, Converged, Failed, Outcome
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules.postgres import tablespaces
from localsalt.modules.postgres.client import Login
from localsalt.states._databases import change, creation, removal, unavailable


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.HOLDS_BACK)
def present(
    ctx: Context,
    name: str,
    directory: str,
    login: Login,
    options: Any = None,
    owner: str | None = None,
    maintenance_db: str | None = None,
) -> Outcome:
    """Have a tablespace.

    Arguments:
        directory: The folder that holds it. One that is elsewhere fails the state.
        options: A mapping of options to set, such as `seq_page_cost`. Others stay.
        owner: The role that owns it.
    """
    server = login.to(maintenance_db)
    if waiting := unavailable(ctx, server):
        return waiting
    if (found := tablespaces.tablespace_list(ctx, server).get(name)) is None:
        create = partial(tablespaces.tablespace_create, ctx, name, directory, options, owner)
        return creation("tablespace", name, False, lambda: create(connection=server))
    if os.path.normpath(found["Location"]) != os.path.normpath(directory):
        return Failed(f"The tablespace {name} is in {found['Location']}, and cannot be moved")
    update: Changes = {"owner": owner} if owner and owner != found["Owner"] else {}
    has = found["Opts"].strip("{}").split(",")
    if unset := {k: v for k, v in as_mapping(options).items() if f"{k}={v}".lower() not in has}:
        update["options"] = unset
    if not update:
        return Converged(f"The tablespace {name} is present")
    return change(
        f"alter the tablespace {name}",
        lambda: tablespaces.tablespace_alter(
            ctx, name, server, new_owner=update.get("owner"), set_option=unset
        ),
        {name: update},
    )


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.HOLDS_BACK)
def absent(ctx: Context, name: str, login: Login, maintenance_db: str | None = None) -> Outcome:
    """Have no such tablespace. One that is not empty fails the state."""
    server = login.to(maintenance_db)
    return unavailable(ctx, server) or removal(
        "tablespace",
        name,
        tablespaces.tablespace_exists(ctx, name, server),
        lambda: tablespaces.tablespace_remove(ctx, name, server),
    )
