"""PostgreSQL schemas.

Arguments:
    dbname: The database.
    name: The schema.
"""

from __future__ import annotations

from functools import partial

from localsalt.core.context import Context
from localsalt.core.outcome import Outcome
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules.postgres import schemas
from localsalt.modules.postgres.client import Login
from localsalt.states._databases import creation, removal, unavailable


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.HOLDS_BACK)
def present(
    ctx: Context, dbname: str, name: str, login: Login, owner: str | None = None
) -> Outcome:
    """Have a schema in a database.

    Arguments:
        owner: The owner of a new schema. One that exists with another owner only gets a warning.
    """
    if waiting := unavailable(ctx, login.to(dbname)):
        return waiting
    found = schemas.schema_get(ctx, dbname, name, login)
    if found and owner and found["owner"] != owner:
        ctx.warn(f"the schema {name} in {dbname} stays with {found['owner']}, not {owner}")
    create = partial(schemas.schema_create, ctx, dbname, name, owner, login=login)
    return creation("schema", name, found is not None, create)


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.HOLDS_BACK)
def absent(ctx: Context, dbname: str, name: str, login: Login) -> Outcome:
    """Have no such schema in a database. One that is not empty fails the state."""
    return unavailable(ctx, login.to(dbname)) or removal(
        "schema",
        name,
        schemas.schema_exists(ctx, dbname, name, login),
        lambda: schemas.schema_remove(ctx, dbname, name, login),
    )
