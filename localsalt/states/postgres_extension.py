"""PostgreSQL extensions.

Arguments:
    name: The extension.
    maintenance_db: The database that the state is about. The default is `postgres.maintenance_db`,
        or else postgres.
"""

from __future__ import annotations

from localsalt.core.context import Context
from localsalt.core.outcome import Converged, Outcome
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules.postgres import extensions
from localsalt.modules.postgres.client import Login
from localsalt.states._databases import change, removal, unavailable


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.HOLDS_BACK)
def present(
    ctx: Context,
    name: str,
    login: Login,
    if_not_exists: bool | None = None,
    schema: str | None = None,
    ext_version: str | None = None,
    from_version: str | None = None,
    maintenance_db: str | None = None,
) -> Outcome:
    """Have an extension in a database.

    Arguments:
        if_not_exists: With False, leave `IF NOT EXISTS` out of the statement.
        schema: The schema that holds its objects.
        ext_version: The oldest version to accept. An older one is upgraded to it.
        from_version: On a server older than 13, adopt the objects of this unpackaged version.
    """
    server = login.to(maintenance_db)
    if waiting := unavailable(ctx, server):
        return waiting
    needs = extensions.create_metadata(ctx, name, ext_version, schema, connection=server)
    if needs == [extensions.INSTALLED]:
        return Converged(f"The extension {name} is present")
    is_new = extensions.NOT_INSTALLED in needs
    return change(
        f"{'install' if is_new else 'upgrade or move'} the extension {name}",
        lambda: extensions.create_extension(
            ctx, name, if_not_exists, schema, ext_version, from_version, connection=server
        ),
        {name: "Installed" if is_new else "Upgraded"},
    )


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.HOLDS_BACK)
def absent(
    ctx: Context,
    name: str,
    login: Login,
    if_exists: bool | None = None,
    restrict: bool | None = None,
    cascade: bool | None = None,
    maintenance_db: str | None = None,
) -> Outcome:
    """Have no such extension in a database.

    Arguments:
        if_exists: Add `IF EXISTS` to the statement.
        restrict: Fail if anything depends on the extension.
        cascade: Also drop what depends on it. That is done unless this is False or `restrict` is
            set.
    """
    server = login.to(maintenance_db)
    return unavailable(ctx, server) or removal(
        "extension",
        name,
        extensions.is_installed_extension(ctx, name, server),
        lambda: extensions.drop_extension(
            ctx, name, if_exists, restrict, cascade, connection=server
        ),
    )
