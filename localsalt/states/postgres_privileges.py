"""PostgreSQL privileges.

Arguments:
    name: The role, or `public`.
    prepend: The schema of a table, sequence or function.
    maintenance_db: The database that holds the object. The default is `postgres.maintenance_db`, or
        else postgres.
"""

from __future__ import annotations

from localsalt.core.context import Context
from localsalt.core.outcome import Converged, Outcome
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules.postgres import privileges
from localsalt.modules.postgres.client import Login
from localsalt.modules.postgres.privileges import Target
from localsalt.states._databases import change, unavailable


def _described(target: Target) -> str:
    return f"{', '.join(sorted(target.wanted()))} on the {target.kind} {target.object_name}"


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.HOLDS_BACK)
def present(
    ctx: Context,
    name: str,
    target: Target,
    login: Login,
    grant_option: bool | None = None,
    prepend: str = "public",
    maintenance_db: str | None = None,
) -> Outcome:
    """Give a role privileges on an object. It keeps those that it has.

    Arguments:
        grant_option: Include the right to pass them on.
    """
    what, server = _described(target), login.to(maintenance_db)
    if waiting := unavailable(ctx, server):
        return waiting
    arguments = (ctx, name, target, grant_option, prepend)
    if privileges.has_privileges(*arguments, connection=server):
        return Converged(f"{name} has {what}")
    return change(
        f"grant {what} to {name}",
        lambda: privileges.privileges_grant(*arguments, connection=server),
        {name: "Present"},
    )


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.HOLDS_BACK)
def absent(
    ctx: Context,
    name: str,
    target: Target,
    login: Login,
    prepend: str = "public",
    maintenance_db: str | None = None,
) -> Outcome:
    """Take privileges on an object from a role.

    `ALL` is revoked only where the role has every privilege.
    """
    what, server = _described(target), login.to(maintenance_db)
    if waiting := unavailable(ctx, server):
        return waiting
    if not privileges.revocable(ctx, name, target, prepend, server):
        return Converged(f"{name} does not have {what}")
    return change(
        f"revoke {what} from {name}",
        lambda: privileges.privileges_revoke(ctx, name, target, prepend, connection=server),
        {name: "Absent"},
    )
