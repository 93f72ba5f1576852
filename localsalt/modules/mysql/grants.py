"""Privileges."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.errors import CommandError
from localsalt.core.registry import function
from localsalt.modules._switches import switch
from localsalt.modules.mysql import grant_syntax, users
from localsalt.modules.mysql.client import Connection, account, column, execute
from localsalt.modules.mysql.grant_syntax import ALL, GRANT_OPTION, Privilege, Scope, privileges_sql
from localsalt.modules.mysql.server import is_mariadb

_USAGE = Privilege("USAGE")  # no privilege at all
_PASS_ON = Privilege(GRANT_OPTION)
_CREDENTIALS = re.compile(r" IDENTIFIED (?:BY|VIA|WITH) .*?(?= REQUIRE | WITH |$)")


class Grant(NamedTuple):
    """Which privileges, on what, and whose.

    Arguments:
        grant: The privileges, like `select, update (price)` or `all privileges`.
        database: What they are on, like `shop.*`, `shop.orders` or `*.*`.
        user: The account's user name.
        host: The account's host.
        grant_option: Include the right to pass them on.
        escape: With False, the names in `database` may be in backticks, and `_` is a wildcard.
    """

    grant: Any
    database: str
    user: str
    host: str = "localhost"
    grant_option: Any = False
    escape: Any = True

    @property
    def scope(self) -> Scope:
        return grant_syntax.parse_scope(self.database, bool(switch("escape", self.escape)))

    @property
    def privileges(self) -> set[Privilege]:
        option = {_PASS_ON} if switch("grant_option", self.grant_option) else set()
        return (grant_syntax.parse_privileges(self.grant) | option) - {_USAGE}

    @property
    def account(self) -> str:
        return account(self.user, self.host)


@function(needs_live=True, lenient=True)
def user_grants(ctx: Context, user: str, host: str = "localhost", *, connection: Connection) -> Any:
    """An account's GRANT statements, without its credentials; False if there is no account."""
    if users.find(ctx, connection, user, host) is None:
        return False
    shown = column(ctx, connection, f"SHOW GRANTS FOR {account(user, host)}")
    return [_CREDENTIALS.sub("", line) for line in shown]


def _held(ctx: Context, connection: Connection, grant: Grant) -> dict[Scope, set[Privilege]]:
    """What the account has in the grant's scope, by each spelling of that scope."""
    held: dict[Scope, set[Privilege]] = {}
    for line in user_grants(ctx, grant.user, grant.host, connection=connection) or []:
        if (shown := grant_syntax.parse_shown(line)) and shown[0].is_like(grant.scope):
            held.setdefault(shown[0], set()).update(shown[1] - {_USAGE})
    everywhere = held.get(Scope("*", "*"))
    if everywhere and not is_mariadb(ctx, connection):
        # MySQL 8 shows a global ALL as the list of what it means.
        known = {Privilege(name.upper()) for name in column(ctx, connection, "SHOW PRIVILEGES")}
        if known - {_USAGE, _PASS_ON, Privilege("PROXY")} <= everywhere:
            everywhere.add(Privilege(ALL))
    return held


def _covers(held: set[Privilege], privilege: Privilege) -> bool:
    by_all = Privilege(ALL) in held and privilege != _PASS_ON
    return by_all or privilege in held or Privilege(privilege.name) in held


def is_granted(ctx: Context, connection: Connection, grant: Grant, literally: bool = False) -> bool:
    """If `literally`, a wider privilege does not stand in for one that is named."""
    wanted, held = grant.privileges, set[Privilege]().union(*_held(ctx, connection, grant).values())
    if users.find(ctx, connection, grant.user, grant.host) is None:
        return False
    return wanted <= held if literally else all(_covers(held, each) for each in wanted)


def revocations(ctx: Context, connection: Connection, grant: Grant) -> list[str]:
    """The statements that take away those of the privileges that the account has."""
    statements = []
    for scope, held in _held(ctx, connection, grant).items():
        found = {
            each
            for each in grant.privileges
            if each in held or (not each.column and _covers(held, each))
        }
        statements += _revoking(found, scope, grant)
    return statements


def _revoking(privileges: set[Privilege], scope: Scope, grant: Grant) -> list[str]:
    # ALL must stand alone in its statement.
    rest = {Privilege(ALL)} if Privilege(ALL) in privileges else privileges - {_PASS_ON}
    parts = filter(None, (rest, privileges & {_PASS_ON}))
    return [f"REVOKE {privileges_sql(part)} ON {scope.sql} FROM {grant.account}" for part in parts]


def meets_requirements(ctx: Context, connection: Connection, grant: Grant, ssl_option: Any) -> bool:
    found = users.find(ctx, connection, grant.user, grant.host) or {}
    columns = grant_syntax.parse_requirements(ssl_option)[1]
    return all(found.get(key) == value for key, value in columns.items())


@function(needs_live=True, lenient=True)
def grant_exists(ctx: Context, grant: Grant, *, connection: Connection) -> bool:
    """Whether an account has all these privileges; see `mysql_grants.present`."""
    return is_granted(ctx, connection, grant)


@function(needs_live=True, lenient=True)
def grant_add(
    ctx: Context,
    grant: Grant,
    ssl_option: Any = False,
    *,
    connection: Connection,
    revoke_first: bool = False,
) -> bool:
    """Grant privileges; see `mysql_grants.present`."""
    privileges = privileges_sql(grant.privileges - {_PASS_ON} or {_USAGE})
    option = " WITH GRANT OPTION" if _PASS_ON in grant.privileges else ""
    statements = [f"GRANT {privileges} ON {grant.scope.sql} TO {grant.account}{option}"]
    connection.server_version(ctx)  # no answer is an error here, and not a missing account
    # In some modes the server would create the account, without a password.
    if users.find(ctx, connection, grant.user, grant.host) is None:
        raise CommandError(f"there is no account {grant.account}")
    if revoke_first:
        # Granted before too, so that nothing is taken away for a grant that the server refuses.
        held = _held(ctx, connection, grant).items()
        revoking = [each for scope, had in held for each in _revoking(had, scope, grant)]
        statements = [*statements, *revoking, *statements]
    if requirement := grant_syntax.parse_requirements(ssl_option)[0]:
        statements.append(f"ALTER USER {grant.account} REQUIRE {requirement}")
    return execute(ctx, connection, *statements)


@function(needs_live=True, lenient=True)
def grant_revoke(ctx: Context, grant: Grant, *, connection: Connection) -> bool:
    """Take privileges away; False if the account has none of them."""
    statements = revocations(ctx, connection, grant)
    return bool(statements) and execute(ctx, connection, *statements)
