"""Databases."""

from __future__ import annotations

from typing import NamedTuple

from localsalt.core.context import Context
from localsalt.core.registry import function
from localsalt.modules.postgres.client import (
    Connection,
    Row,
    execute,
    identifier,
    literal,
    rows,
    rows_by_name,
)

_DATABASES = """
    SELECT datname AS name, pg_get_userbyid(datdba) AS "Owner",
        pg_encoding_to_char(encoding) AS "Encoding", datcollate AS "Collate", datctype AS "Ctype",
        datacl AS "Access privileges", spcname AS "Tablespace"
    FROM pg_database JOIN pg_tablespace t ON t.oid = dattablespace"""

# Without the parts of extensions, and the sequences of columns, which follow their tables.
_OWNED_OBJECTS = """
    WITH own AS (
        SELECT oid FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname <> 'information_schema')
    SELECT kind || ' ' || name AS target FROM (
        SELECT 'SCHEMA', oid::regnamespace::text, 'pg_namespace'::regclass, oid FROM own
        UNION ALL SELECT 'TABLE', oid::regclass::text, tableoid, oid FROM pg_class
            WHERE relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND relnamespace IN (TABLE own)
        UNION ALL SELECT 'ROUTINE', oid::regprocedure::text, tableoid, oid FROM pg_proc
            WHERE pronamespace IN (TABLE own)
    ) AS objects (kind, name, catalog, id)
    WHERE NOT EXISTS (
        SELECT FROM pg_depend WHERE classid = catalog AND objid = id
        AND (deptype = 'e' OR deptype IN ('a', 'i') AND refobjsubid > 0))"""


class Settings(NamedTuple):
    """What a database is made with.

    Arguments:
        tablespace: Its default tablespace.
        encoding: Its encoding, such as `UTF8`.
        lc_collate: The locale by which it sorts text.
        lc_ctype: The locale by which it classifies characters.
        owner: The role that owns it.
        template: The database of which a new one is a copy.
    """

    tablespace: str | None = None
    encoding: str | None = None
    lc_collate: str | None = None
    lc_ctype: str | None = None
    owner: str | None = None
    template: str | None = None


@function(needs_live=True)
def db_list(ctx: Context, connection: Connection) -> dict[str, Row]:
    """Each database's owner, encoding, locale, privileges and tablespace."""
    return rows_by_name(ctx, connection, _DATABASES)


@function(needs_live=True)
def db_exists(ctx: Context, name: str, connection: Connection) -> bool:
    """Whether there is such a database."""
    return name in db_list(ctx, connection)


@function(needs_live=True)
def db_create(ctx: Context, name: str, connection: Connection, *, settings: Settings) -> bool:
    """Create a database; False if it exists."""
    if db_exists(ctx, name, connection):
        return False
    words = [f"CREATE DATABASE {identifier(name)}"]
    for key, value in settings._asdict().items():
        quote = identifier if key in ("tablespace", "owner", "template") else literal
        if value:
            words.append(f"{key.upper()} = {quote(value)}")
    return execute(ctx, connection, " ".join(words), atomic=False)


@function(needs_live=True)
def db_alter(
    ctx: Context,
    name: str,
    connection: Connection,
    *,
    tablespace: str | None = None,
    owner: str | None = None,
    owner_recurse: bool = False,
) -> bool:
    """Change a database's tablespace or owner; with `owner_recurse`, see `postgres.owner_to`."""
    alter = f"ALTER DATABASE {identifier(name)}"
    if owner and owner_recurse:
        owner_to(ctx, name, owner, connection=connection)
    elif owner:
        execute(ctx, connection, f"{alter} OWNER TO {identifier(owner)}")
    if tablespace:
        execute(ctx, connection, f"{alter} SET TABLESPACE {identifier(tablespace)}", atomic=False)
    return True


@function(needs_live=True)
def owner_to(ctx: Context, dbname: str, ownername: str, *, connection: Connection) -> bool:
    """Give a role a database and its schemas, tables, views, sequences and functions."""
    inside = connection._replace(maintenance_db=dbname)
    targets = [f"DATABASE {identifier(dbname)}"]
    targets += [row["target"] for row in rows(ctx, inside, _OWNED_OBJECTS)]
    owner = identifier(ownername)
    return execute(ctx, inside, *(f"ALTER {target} OWNER TO {owner}" for target in targets))


@function(needs_live=True)
def db_remove(ctx: Context, name: str, connection: Connection) -> bool:
    """End a database's sessions and drop it."""
    drop = f"DROP DATABASE {identifier(name)}"
    major = connection.server_version(ctx).partition(".")[0]
    if major.isdecimal() and int(major) >= 13:
        return execute(ctx, connection, f"{drop} WITH (FORCE)", atomic=False)
    end_sessions = (
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
        f"WHERE datname = {literal(name)} AND pid <> pg_backend_pid()"
    )
    return execute(ctx, connection, end_sessions, drop, atomic=False)
