"""Accounts: a user's name at a host."""

from __future__ import annotations

from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.registry import function
from localsalt.host.commands import ERRORS
from localsalt.modules._databases import UnreachableError
from localsalt.modules._switches import switch
from localsalt.modules.mysql.client import (
    Connection,
    Row,
    account,
    execute,
    identifier,
    literal,
    rows,
    select,
)
from localsalt.modules.mysql.server import is_mariadb

NATIVE = "mysql_native_password"
_SOCKET_PLUGINS = ("unix_socket", "auth_socket")  # MariaDB's name, and MySQL's


class Credentials(NamedTuple):
    """A password comes before a hash, a hash before the socket, and that before no password.

    Arguments:
        password: The password, as plain text.
        password_hash: The hash of the password, in place of `password`.
        allow_passwordless: Allow an account with no password.
        unix_socket: Have it log in as the system user of the same name, if it has no password.
        password_column: The column of `mysql.user` that holds the hash, if it is not the usual one.
        auth_plugin: The plugin that checks the password. By default it is the account's own, or
            else `mysql_native_password`.
    """

    password: str | None = None
    password_hash: str | None = None
    allow_passwordless: Any = False
    unix_socket: Any = False
    password_column: str | None = None
    auth_plugin: str | None = None

    @property
    def by_socket(self) -> bool:
        return not (self.password or self.password_hash) and _on("unix_socket", self.unix_socket)

    def check(self, host: str) -> None:
        if self.password is True:  # type: ignore[comparison-overlap]
            raise UsageError("a password is text; quote a word such as `yes`")
        if self.by_socket and host != "localhost":
            raise UsageError(f"unix_socket is for the host localhost, not {host!r}")
        passwordless = _on("allow_passwordless", self.allow_passwordless)
        if not (self.password or self.password_hash or self.by_socket or passwordless):
            raise UsageError("give password, password_hash, unix_socket or allow_passwordless")

    def plugin(self, found: Row | None) -> str:
        """Unless one is named, a password stays with the plugin that holds it."""
        current = found and found["plugin"]
        return self.auth_plugin or (
            current if current and current not in _SOCKET_PLUGINS else NATIVE
        )


def _on(argument: str, value: Any) -> bool:
    return bool(switch(argument, value))


def _native_hash(password: str) -> str:
    from hashlib import sha1

    return "*" + sha1(sha1(password.encode(errors=ERRORS)).digest()).hexdigest().upper()


def _accounts(ctx: Context, connection: Connection) -> list[Row]:
    return rows(ctx, connection, "SELECT * FROM mysql.user")


def find(ctx: Context, connection: Connection, user: str, host: str) -> Row | None:
    wanted = (user, host.lower())  # the server stores hosts in lower case
    accounts = _accounts(ctx, connection)
    return next((row for row in accounts if (row["User"], row["Host"].lower()) == wanted), None)


def stored_hash(found: Row, column: str | None = None) -> str:
    if not column:
        return str(found.get("authentication_string") or found.get("Password") or "")
    for key, value in found.items():
        if key.lower() == column.lower():
            return str(value or "")
    raise UsageError(f"password_column: mysql.user has no column {column!r}")


def matches(ctx: Context, connection: Connection, found: Row, credentials: Credentials) -> bool:
    """Whether an account is known to have these credentials."""
    stored, plugin = stored_hash(found, credentials.password_column), found["plugin"] or NATIVE
    if credentials.by_socket:
        return plugin in _SOCKET_PLUGINS
    if not (credentials.password or credentials.password_hash):
        return not stored
    if plugin != credentials.plugin(found):
        return False
    if not credentials.password:
        return stored == credentials.password_hash
    if plugin == NATIVE:
        return stored == _native_hash(credentials.password)
    # Only the server can check the other plugins' hashes.
    logged_in = _log_in(ctx, connection, found["User"], credentials.password)
    return bool(stored) and logged_in == f"{found['User']}@{found['Host']}"


def _log_in(ctx: Context, connection: Connection, user: str, password: str | None) -> str | None:
    """The account that the server takes this user for."""
    as_user = connection._replace(connection_user=user, connection_pass=password or "")
    try:
        return str(select(ctx, as_user, "SELECT CURRENT_USER() AS account")[0]["account"])
    except UnreachableError:
        return None


def after_own_change(
    ctx: Context, connection: Connection, user: str, password: str | None
) -> Connection:
    """The connection to use: an earlier run may have set the connecting user's own password."""
    try:
        connection.server_version(ctx)
    except UnreachableError as error:
        if password and f"Access denied for user '{user}'@" in str(error):
            return connection._replace(connection_pass=password)
    return connection


def _identified(
    ctx: Context, connection: Connection, credentials: Credentials, found: Row | None
) -> str:
    mariadb = is_mariadb(ctx, connection)
    if credentials.by_socket:
        return f"IDENTIFIED WITH {_SOCKET_PLUGINS[0 if mariadb else 1]}"
    plugin, password = credentials.plugin(found), credentials.password
    start = f"IDENTIFIED WITH {identifier(plugin)}"
    if not password:
        return f"{start} AS {literal(credentials.password_hash or '')}"
    if plugin == NATIVE:
        return f"{start} AS {literal(_native_hash(password))}"
    return (
        f"{start} AS PASSWORD({literal(password)})"
        if mariadb
        else f"{start} BY {literal(password)}"
    )


@function(needs_live=True, lenient=True)
def user_list(ctx: Context, *, connection: Connection) -> list[Row]:
    """The `User` and `Host` of each account."""
    return [{"User": row["User"], "Host": row["Host"]} for row in _accounts(ctx, connection)]


@function(needs_live=True, lenient=True)
def user_info(
    ctx: Context, user: str, host: str = "localhost", *, connection: Connection
) -> Row | None:
    """An account's row of `mysql.user`, or None."""
    return find(ctx, connection, user, host)


@function(needs_live=True, lenient=True)
def user_exists(
    ctx: Context,
    user: str,
    host: str = "localhost",
    password: str | None = None,
    password_hash: str | None = None,
    passwordless: bool = False,
    unix_socket: bool = False,
    password_column: str | None = None,
    *,
    connection: Connection,
) -> bool:
    """Whether there is such an account, with the password or hash if one is given.

    With `passwordless`, whether it has no password, or with `unix_socket` too, uses the socket.
    """
    connection = after_own_change(ctx, connection, user, password)
    found = find(ctx, connection, user, host)
    if found is None or not (password or password_hash or passwordless):
        return found is not None
    credentials = Credentials(password, password_hash, passwordless, unix_socket, password_column)
    return matches(ctx, connection, found, credentials)


@function(needs_live=True, lenient=True)
def user_create(
    ctx: Context,
    user: str,
    host: str = "localhost",
    credentials: Credentials = Credentials(),  # noqa: B008 - it is immutable
    *,
    connection: Connection,
) -> bool:
    """Create an account; False if it exists. See `mysql_user.present`."""
    credentials.check(host)
    if find(ctx, connection, user, host):
        return False
    identified = _identified(ctx, connection, credentials, None)
    return execute(ctx, connection, f"CREATE USER {account(user, host)} {identified}")


@function(needs_live=True, lenient=True)
def user_chpass(
    ctx: Context,
    user: str,
    host: str = "localhost",
    credentials: Credentials = Credentials(),  # noqa: B008 - it is immutable
    *,
    connection: Connection,
) -> bool:
    """Replace the way in which an account logs in; False if there is no such account."""
    credentials.check(host)
    connection = after_own_change(ctx, connection, user, credentials.password)
    if (found := find(ctx, connection, user, host)) is None:
        return False
    identified = _identified(ctx, connection, credentials, found)
    return execute(ctx, connection, f"ALTER USER {account(user, host)} {identified}")


@function(needs_live=True, lenient=True)
def user_remove(
    ctx: Context, user: str, host: str = "localhost", *, connection: Connection
) -> bool:
    """Drop an account; False if there is none."""
    if find(ctx, connection, user, host) is None:
        return False
    return execute(ctx, connection, f"DROP USER {account(user, host)}")


@function(needs_live=True, lenient=True)
def verify_login(
    ctx: Context, user: str, password: str | None = None, *, connection: Connection
) -> bool:
    """Whether a user can log in with this password."""
    return _log_in(ctx, connection, user, password) is not None
