"""MySQL and MariaDB privileges.

Arguments:
    name: Only a label.
"""

from __future__ import annotations

from typing import Any

from localsalt.core.context import Context
from localsalt.core.outcome import Converged, Outcome
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules.mysql import grants
from localsalt.modules.mysql.client import Connection
from localsalt.modules.mysql.grant_syntax import privileges_sql
from localsalt.modules.mysql.grants import Grant
from localsalt.states._databases import change, unavailable


def _described(grant: Grant) -> str:
    return f"{privileges_sql(grant.privileges) or 'USAGE'} on {grant.scope.sql}"


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.HOLDS_BACK)
def present(
    ctx: Context,
    name: str,
    grant: Grant,
    revoke_first: bool = False,
    ssl_option: Any = False,
    *,
    connection: Connection,
) -> Outcome:
    """Give an account privileges. It keeps those that it has.

    Arguments:
        revoke_first: If the account lacks the very privileges named, first take away its others on
            `database`.
        ssl_option: A list of what the account must connect with: `SSL: True`, `X509: True`, or any
            of `SUBJECT`, `ISSUER` and `CIPHER`.
    """
    what = _described(grant)
    if waiting := unavailable(ctx, connection):
        return waiting
    granted = grants.is_granted(ctx, connection, grant, literally=revoke_first)
    if grants.meets_requirements(ctx, connection, grant, ssl_option) and granted:
        return Converged(f"{grant.account} has {what}")
    return change(
        f"grant {what} to {grant.account}",
        lambda: grants.grant_add(
            ctx, grant, ssl_option, connection=connection, revoke_first=revoke_first and not granted
        ),
        {name: "Present"},
    )


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.HOLDS_BACK)
def absent(ctx: Context, name: str, grant: Grant, *, connection: Connection) -> Outcome:
    """Take privileges from an account.

    `all privileges` is revoked only from an account that has them all.
    """
    what = _described(grant)
    if waiting := unavailable(ctx, connection):
        return waiting
    if not grants.revocations(ctx, connection, grant):
        return Converged(f"{grant.account} does not have {what}")
    return change(
        f"revoke {what} from {grant.account}",
        lambda: grants.grant_revoke(ctx, grant, connection=connection),
        {name: "Absent"},
    )
