"""PostgreSQL databases.

Arguments:
    name: The database.
    maintenance_db: The database to connect to. The default is `postgres.maintenance_db`, or else
        postgres.
"""

from __future__ import annotations

from functools import partial

from localsalt.core.context import Context
from localsalt.core.outcome import Failed, Outcome
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules.postgres import databases
from localsalt.modules.postgres.client import Login, Row, literal, rows
from localsalt.modules.postgres.databases import Settings
from localsalt.states._databases import change, creation, removal, unavailable


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.HOLDS_BACK)
def present(
    ctx: Context,
    name: str,
    settings: Settings,
    login: Login,
    owner_recurse: bool = False,
    maintenance_db: str | None = None,
) -> Outcome:
    """Have a database.

    Its `owner` and `tablespace` are mended. One with another `encoding`, `lc_collate` or `lc_ctype`
    fails the state.

    Arguments:
        owner_recurse: Also give a new owner the objects in the database.
    """
    server = login.to(maintenance_db)
    if waiting := unavailable(ctx, server):
        return waiting
    found = databases.db_list(ctx, server).get(name)
    if found and settings.encoding and settings.encoding.upper() != found["Encoding"]:
        # The server has many names for one encoding, such as utf-8 and unicode.
        query = f"SELECT pg_encoding_to_char(pg_char_to_encoding({literal(settings.encoding)})) e"
        settings = settings._replace(encoding=rows(ctx, server, query)[0]["e"] or settings.encoding)
    if found and (fixed := _fixed_differences(found, settings)):
        return Failed(f"The database {name} has {fixed}, which only creating it anew can change")
    owner = settings.owner if found and settings.owner != found["Owner"] else None
    tablespace = (
        settings.tablespace if found and settings.tablespace != found["Tablespace"] else None
    )
    if not (owner or tablespace):
        create = partial(databases.db_create, ctx, name, server, settings=settings)
        return creation("database", name, found is not None, create)
    return change(
        f"alter the database {name}",
        lambda: databases.db_alter(
            ctx, name, server, tablespace=tablespace, owner=owner, owner_recurse=owner_recurse
        ),
        {name: "Parameters changed"},
    )


def _fixed_differences(found: Row, settings: Settings) -> str:
    compared = (
        ("encoding", found["Encoding"], settings.encoding and settings.encoding.upper()),
        ("lc_collate", found["Collate"], settings.lc_collate),
        ("lc_ctype", found["Ctype"], settings.lc_ctype),
    )
    return ", ".join(
        f"the {key} {has}" for key, has, wanted in compared if wanted and wanted != has
    )


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.HOLDS_BACK)
def absent(ctx: Context, name: str, login: Login, maintenance_db: str | None = None) -> Outcome:
    """Have no such database. Its sessions are ended first, and its data is lost."""
    server = login.to(maintenance_db)
    return unavailable(ctx, server) or removal(
        "database",
        name,
        databases.db_exists(ctx, name, server),
        lambda: databases.db_remove(ctx, name, server),
    )
