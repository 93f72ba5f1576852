"""MySQL and MariaDB databases.

Arguments:
    name: The database.
"""

from __future__ import annotations

import re
from functools import partial

from localsalt.core.context import Context
from localsalt.core.outcome import Changes, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules.mysql import databases
from localsalt.modules.mysql.client import Connection
from localsalt.states._databases import creation, removal, unavailable


def _differs(has: str, wanted: str | None) -> bool:
    """Newer servers show utf8 as utf8mb3."""
    names = {re.sub(r"^utf8(?=_|$)", "utf8mb3", name.lower()) for name in (has, wanted or has)}
    return len(names) > 1


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.HOLDS_BACK)
def present(
    ctx: Context,
    name: str,
    character_set: str | None = None,
    collate: str | None = None,
    *,
    connection: Connection,
) -> Outcome:
    """Have a database.

    Arguments:
        character_set: The character set of its new tables.
        collate: The collation of its new tables.
    """
    if waiting := unavailable(ctx, connection):
        return waiting
    found = databases.db_get(ctx, name, connection=connection)
    wanted = {"character_set": character_set, "collate": collate}
    if not any(_differs(has, wanted[key]) for key, has in found.items()):
        create = partial(databases.db_create, ctx, name, character_set, collate)
        return creation("database", name, bool(found), lambda: create(connection=connection))

    def alter() -> Changes:
        databases.alter_db(ctx, name, character_set, collate, connection=connection)
        now = databases.db_get(ctx, name, connection=connection)
        return {
            key: {"before": found[key], "now": now[key]} for key in now if now[key] != found[key]
        }

    return Pending({}, alter, f"alter the database {name}")


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.HOLDS_BACK)
def absent(ctx: Context, name: str, *, connection: Connection) -> Outcome:
    """Have no such database. Its data is lost."""
    return unavailable(ctx, connection) or removal(
        "database",
        name,
        databases.db_exists(ctx, name, connection=connection),
        lambda: databases.db_remove(ctx, name, connection=connection),
    )
