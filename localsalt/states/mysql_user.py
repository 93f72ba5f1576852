"""MySQL and MariaDB accounts.

Arguments:
    name: The account's user name.
    host: The account's host, such as `'%'` for any.
"""

from __future__ import annotations

from functools import partial

from localsalt.core.config.liveness import is_bake
from localsalt.core.context import Context
from localsalt.core.outcome import Applied, Converged, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules.mysql import users
from localsalt.modules.mysql.client import Connection
from localsalt.modules.mysql.users import Credentials
from localsalt.states._databases import creation, removal, unavailable


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.HOLDS_BACK)
def present(
    ctx: Context,
    name: str,
    host: str = "localhost",
    *,
    credentials: Credentials,
    connection: Connection,
) -> Outcome:
    """Have an account, which logs in as given.

    It needs one of `password`, `password_hash`, `unix_socket` and `allow_passwordless`. With a
    plugin other than `mysql_native_password`, the password is checked by logging in.

    If the connecting user is `name` and is denied, `password` is tried, so that a state can set
    root's first password.
    """
    credentials.check(host)
    if not is_bake():
        connection = users.after_own_change(ctx, connection, name, credentials.password)
    if waiting := unavailable(ctx, connection):
        return waiting
    found = users.find(ctx, connection, name, host)
    if found is None or users.matches(ctx, connection, found, credentials):
        create = partial(users.user_create, ctx, name, host, credentials, connection=connection)
        return creation("user", name, found is not None, create)

    def update() -> Applied:
        users.user_chpass(ctx, name, host, credentials, connection=connection)
        if credentials.password and credentials.plugin(found) != users.NATIVE:
            # A login from here cannot check an account at another host, but its hash may repeat.
            asking = users.after_own_change(ctx, connection, name, credentials.password)
            if users.find(ctx, asking, name, host) == found:
                return Converged(f"The user {name} is present")
        return {name: "Updated"}

    return Pending({}, update, f"set the credentials of {name}@{host}")


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.HOLDS_BACK)
def absent(ctx: Context, name: str, host: str = "localhost", *, connection: Connection) -> Outcome:
    """Have no such account."""
    return unavailable(ctx, connection) or removal(
        "user",
        name,
        users.find(ctx, connection, name, host) is not None,
        lambda: users.user_remove(ctx, name, host, connection=connection),
    )
