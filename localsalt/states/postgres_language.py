"""PostgreSQL's procedural languages.

Arguments:
    name: The language, such as `plpgsql`.
    maintenance_db: The database that the state is about.
"""

from __future__ import annotations

from functools import partial

from localsalt.core.context import Context
from localsalt.core.outcome import Outcome
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules.postgres import languages
from localsalt.modules.postgres.client import Login
from localsalt.states._databases import creation, removal, unavailable


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.HOLDS_BACK)
def present(ctx: Context, name: str, maintenance_db: str, login: Login) -> Outcome:
    """Have a procedural language in a database."""
    database = languages.Database(**login.to(maintenance_db)._asdict())
    create = partial(languages.language_create, ctx, name, database)
    return unavailable(ctx, database.connection) or creation(
        "language", name, languages.language_exists(ctx, name, database), create
    )


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.HOLDS_BACK)
def absent(ctx: Context, name: str, maintenance_db: str, login: Login) -> Outcome:
    """Have no such language in a database. One that is in use fails the state."""
    database = languages.Database(**login.to(maintenance_db)._asdict())
    remove = partial(languages.language_remove, ctx, name, database)
    return unavailable(ctx, database.connection) or removal(
        "language", name, languages.language_exists(ctx, name, database), remove
    )
