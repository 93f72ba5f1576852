"""Quotes SQL and sends it to `psql` on its standard input."""

from __future__ import annotations

import csv
import io
import os
import re
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.errors import CommandError, UsageError
from localsalt.core.registry import function
from localsalt.host import accounts, commands
from localsalt.modules import config
from localsalt.modules._databases import DeniedError, no_answer, or_else, sql_text

Row = dict[str, str]

SYSTEM_USER = "postgres"
_LONGEST_NAME = 63  # bytes; the server cuts a longer one short, so it would never be found again
_NO_CONNECTION = 2  # psql's exit status
_DENIAL = re.compile(r"FATAL: |no password supplied")  # only a server that answers leads to these
_QUOTED_SQL = re.compile(r"^LINE \d+:.*\n *\^\n?", re.MULTILINE)  # it may show a password's hash


class Connection(NamedTuple):
    user: str | None = None
    host: str | None = None
    port: str | None = None
    maintenance_db: str | None = None
    password: str | None = None
    runas: str | None = None

    def server_version(self, ctx: Context) -> str:
        return _remembered(ctx, self, "SELECT current_setting('server_version') AS v")[0]["v"]


class Login(NamedTuple):
    """A connection, by the names that states and the schema functions give its parts.

    Arguments:
        user: The system user who runs psql. For a local socket, the default is postgres.
        db_user: The role to connect as. The default is `postgres.user` in the config or pillar.
        db_password: That role's password. The default is `postgres.pass`.
        db_host: The server's host. The default is `postgres.host`, or else the local socket.
        db_port: The server's port. The default is `postgres.port`.
    """

    user: str | None = None  # the system user who runs psql
    db_user: str | None = None
    db_password: str | None = None
    db_host: str | None = None
    db_port: str | None = None

    def to(self, database: str | None) -> Connection:
        return Connection(
            self.db_user, self.db_host, self.db_port, database, self.db_password, self.user
        )


def identifier(name: Any) -> str:
    text = sql_text(name)
    if len(text.encode(errors=commands.ERRORS)) > _LONGEST_NAME:
        raise UsageError(f"the name {text!r} is longer than PostgreSQL's {_LONGEST_NAME} bytes")
    return '"' + text.replace('"', '""') + '"'


def literal(value: Any) -> str:
    """Reads the same whatever `standard_conforming_strings` is."""
    return "E'" + sql_text(value).replace("\\", "\\\\").replace("'", "''") + "'"


def setting(ctx: Context, key: str) -> Any:
    return config.option(ctx, f"postgres.{key}", omit=config.Omit())


def timeout(ctx: Context) -> float | None:
    given = setting(ctx, "timeout")
    try:
        return float(given or 0) or None
    except (TypeError, ValueError):
        raise UsageError(f"postgres.timeout is a number of seconds, not {given!r}") from None


def program(ctx: Context, name: str) -> str | None:
    folder = setting(ctx, "bins_dir")
    return (commands.which(os.path.join(folder, name)) if folder else None) or commands.which(name)


def _environment(ctx: Context, connection: Connection) -> dict[str, str]:
    # In PGDATABASE, unlike in --dbname, a name that holds `=` is still a name.
    given = {
        "PGUSER": connection.user or setting(ctx, "user"),
        "PGHOST": connection.host or setting(ctx, "host"),
        "PGPORT": connection.port or setting(ctx, "port"),
        "PGDATABASE": connection.maintenance_db or setting(ctx, "maintenance_db") or "postgres",
        "PGPASSWORD": connection.password or setting(ctx, "pass"),
        "PGCLIENTENCODING": "UTF8",
        "PGDATESTYLE": "ISO",
        "PATH": commands.search_path(),
        "LC_ALL": "C",
    }
    return {key: str(value) for key, value in given.items() if value}


def _send(ctx: Context, connection: Connection, script: str) -> str:
    env = _environment(ctx, connection)
    is_local = env.get("PGHOST", "/").startswith("/")
    runas = connection.runas or (SYSTEM_USER if is_local else None)
    if (psql := program(ctx, "psql")) is None:
        raise no_answer(ctx, "psql is not installed, or not in postgres.bins_dir")
    if runas and accounts.find_uid(runas) is None:
        raise no_answer(ctx, f"there is no user {runas!r} to run psql")
    argv = [psql, "--no-psqlrc", "--no-password", "--quiet", "--set=ON_ERROR_STOP=1"]
    limit = timeout(ctx)
    done = commands.run(
        argv, stdin=script, env=env, inherit_env=False, cwd="/", runas=runas, timeout=limit
    )
    if done.timed_out:
        raise CommandError(f"psql did not finish in {limit:g} s (postgres.timeout)")
    if not done.retcode:
        return done.stdout
    cause = f"PostgreSQL: {_QUOTED_SQL.sub('', done.stderr).strip()}"
    # Debian's wrapper exits with 1 while it has no client to start.
    if done.retcode not in (1, _NO_CONNECTION):
        raise CommandError(cause)
    raise DeniedError(cause) if _DENIAL.search(cause) else no_answer(ctx, cause)


def execute(ctx: Context, connection: Connection, *statements: str, atomic: bool = True) -> bool:
    """Run statements up to the first error, in one transaction if `atomic`."""
    script = ["BEGIN", *statements, "COMMIT"] if atomic else statements
    try:
        _send(ctx, connection, "".join(f"{statement};\n" for statement in script))
    finally:
        ctx.forget_facts()
    return True


def _select(ctx: Context, connection: Connection, query: str, write: bool = False) -> list[Row]:
    statement = f"COPY ({query.strip().rstrip(';')}\n) TO STDOUT WITH CSV HEADER"
    # \gexec hands the text to the server as it is, so psql finds no command of its own in it.
    script = f"SELECT {literal(statement)} \\gexec\n"
    if write:
        script = f"START TRANSACTION READ WRITE;\n{script}COMMIT;\n"
    output = _send(ctx, connection, script)
    csv.field_size_limit(max(len(output), csv.field_size_limit()))
    lines = csv.reader(io.StringIO(output, newline=""))
    header = next(lines, [])
    return [dict(zip(header, line or [""], strict=False)) for line in lines]  # a lone NULL is blank


def _remembered(ctx: Context, connection: Connection, query: str) -> list[Row]:
    return ctx.fact(("postgres", connection, query), lambda: _select(ctx, connection, query))


def rows(ctx: Context, connection: Connection, query: str) -> list[Row]:
    """The answer to a query of the catalog, asked once until something changes."""
    found: list[Row] = or_else(ctx, lambda: _remembered(ctx, connection, query), [])
    return [dict(row) for row in found]


def rows_by_name(ctx: Context, connection: Connection, query: str) -> dict[str, Row]:
    """Rows by their column `name`, which is taken out."""
    return {row.pop("name"): row for row in rows(ctx, connection, query)}


@function(needs_live=True)
def psql_query(ctx: Context, query: str, connection: Connection, write: bool = False) -> list[Row]:
    """The rows of a query, each a mapping of text. With `write`, in a read-write transaction.

    The query is anything that `COPY (...)` takes: a SELECT, or a change with RETURNING.
    """
    if not write:
        return or_else(ctx, lambda: _select(ctx, connection, query), [])
    ctx.forget_facts()
    return _select(ctx, connection, query, write=True)


@function(needs_live=True)
def version(ctx: Context, connection: Connection) -> str:
    """The server's version."""
    return or_else(ctx, lambda: connection.server_version(ctx), "")
