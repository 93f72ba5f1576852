"""Users and groups, which are both roles to the server."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.data import split_commas
from localsalt.core.errors import UsageError
from localsalt.core.registry import function
from localsalt.modules._switches import switch
from localsalt.modules.postgres import passwords
from localsalt.modules.postgres.client import (
    Connection,
    Row,
    execute,
    identifier,
    literal,
    rows,
    rows_by_name,
)

# Each switch's keyword in SQL, and its key in `user_list`.
SWITCHES = {
    "createdb": ("CREATEDB", "can create databases"),
    "inherit": ("INHERIT", "inherits privileges"),
    "login": ("LOGIN", "can login"),
    "createroles": ("CREATEROLE", "can create roles"),
    "replication": ("REPLICATION", "replication"),
    "superuser": ("SUPERUSER", "superuser"),
}

_ROLES = """
    SELECT rolname AS name, rolsuper AS superuser, rolinherit AS "inherits privileges",
        rolcreaterole AS "can create roles", rolcreatedb AS "can create databases",
        rolcanlogin AS "can login", rolreplication AS replication, rolconnlimit AS connections,
        rolvaliduntil::timestamp(0) AS "expiry time", rolconfig AS "defaults variables",
        to_json(ARRAY(SELECT pg_get_userbyid(roleid) FROM pg_auth_members WHERE member = r.oid))
            AS groups
    FROM pg_roles r"""
_PASSWORDS = "SELECT rolname AS name, rolpassword FROM pg_authid"  # only a superuser may read it


class Abilities(NamedTuple):
    """What a role may do. None leaves an ability as it is.

    Arguments:
        createdb: Whether it may create databases.
        createroles: Whether it may create roles.
        superuser: Whether it is a superuser.
        replication: Whether it may start replication.
        inherit: Whether it has the privileges of its groups.
        login: Whether it may log in.
    """

    createdb: Any = None
    createroles: Any = None
    superuser: Any = None
    replication: Any = None
    inherit: Any = None
    login: Any = None

    def given(self) -> dict[str, bool]:
        values = {key: switch(key, value) for key, value in self._asdict().items()}
        return {key: value for key, value in values.items() if value is not None}


class Details(NamedTuple):
    rolepassword: str | None = None
    encrypted: Any = None
    valid_until: str | None = None
    connlimit: str | None = None
    groups: Any = None


def _described(row: Row) -> dict[str, Any]:
    return {
        **row,
        **{key: row[key] == "t" for _, key in SWITCHES.values()},
        "can update system catalogs": None,
        "connections": int(row["connections"]),
        "expiry time": _finite(row["expiry time"]),
        "groups": json.loads(row["groups"]),
    }


def _finite(moment: str) -> str | None:
    return None if moment in ("", "infinity") else moment


def expiry_time(ctx: Context, connection: Connection, valid_until: str) -> str | None:
    """`valid_until` as `user_list` would show it."""
    query = f"SELECT {literal(valid_until)}::timestamptz::timestamp(0) AS moment"
    return _finite(rows(ctx, connection, query)[0]["moment"])


@function(needs_live=True)
def user_list(
    ctx: Context, connection: Connection, return_password: bool = False
) -> dict[str, dict[str, Any]]:
    """Every role's abilities, expiry and groups; with `return_password`, its hash too."""
    found = {name: _described(row) for name, row in rows_by_name(ctx, connection, _ROLES).items()}
    if return_password:
        hashes = rows_by_name(ctx, connection, _PASSWORDS)
        for name, role in found.items():
            role["password"] = hashes.get(name, {}).get("rolpassword", "")
    return found


@function(needs_live=True)
def role_get(
    ctx: Context, name: str, connection: Connection, return_password: bool = False
) -> dict[str, Any] | None:
    """One role, as in `postgres.user_list`, or None."""
    return user_list(ctx, connection, return_password).get(name)


@function(needs_live=True)
def user_exists(ctx: Context, name: str, connection: Connection) -> bool:
    """Whether there is such a role."""
    return name in user_list(ctx, connection)


def _statements(verb: str, name: str, abilities: dict[str, bool], details: Details) -> list[str]:
    words = [f"{verb} ROLE {identifier(name)}"]
    words += [("" if on else "NO") + SWITCHES[key][0] for key, on in abilities.items()]
    if details.connlimit is not None:
        if not str(details.connlimit).removeprefix("-").isdecimal():
            raise UsageError(f"connlimit is a whole number, not {details.connlimit!r}")
        words.append(f"CONNECTION LIMIT {details.connlimit}")
    if details.rolepassword not in (None, ""):
        hashed = passwords.verifier(name, details.rolepassword, details.encrypted)
        words.append(f"PASSWORD {literal(hashed) if hashed else 'NULL'}")
    if details.valid_until:
        words.append(f"VALID UNTIL {literal(details.valid_until)}")
    groups = split_commas(details.groups or None)
    return [" ".join(words), *(f"GRANT {identifier(g)} TO {identifier(name)}" for g in groups)]


@function(needs_live=True)
def user_create(
    ctx: Context, username: str, connection: Connection, *, abilities: Abilities, details: Details
) -> bool:
    """Create a role that can log in; False if it exists.

    `rolepassword` is its password or a hash, and `encrypted` is md5 (default) or scram-sha-256.
    """
    if user_exists(ctx, username, connection):
        return False
    given = {"login": True} | abilities.given()
    return execute(ctx, connection, *_statements("CREATE", username, given, details))


@function(needs_live=True)
def group_create(
    ctx: Context, groupname: str, connection: Connection, *, abilities: Abilities, details: Details
) -> bool:
    """Create a role that cannot log in, unless `login` is set; see `postgres.user_create`."""
    abilities = abilities._replace(login=abilities.login or False)
    return user_create(ctx, groupname, connection, abilities=abilities, details=details)


@function(needs_live=True)
def user_update(
    ctx: Context, username: str, connection: Connection, *, abilities: Abilities, details: Details
) -> bool:
    """Change a role and add it to `groups`; False if there is none.

    A `rolepassword` of False removes the password.
    """
    if (role := role_get(ctx, username, connection)) is None:
        return False
    # Even to repeat some of them takes a superuser.
    differing = {key: on for key, on in abilities.given().items() if role[SWITCHES[key][1]] != on}
    return execute(ctx, connection, *_statements("ALTER", username, differing, details))


@function(needs_live=True)
def group_update(
    ctx: Context, groupname: str, connection: Connection, *, abilities: Abilities, details: Details
) -> bool:
    """See `postgres.user_update`."""
    return user_update(ctx, groupname, connection, abilities=abilities, details=details)


@function(needs_live=True)
def user_remove(ctx: Context, username: str, connection: Connection) -> bool:
    """Drop a role that owns nothing; False if there is none."""
    if not user_exists(ctx, username, connection):
        return False
    return execute(ctx, connection, f"DROP ROLE {identifier(username)}")


@function(needs_live=True)
def group_remove(ctx: Context, groupname: str, connection: Connection) -> bool:
    """See `postgres.user_remove`."""
    return user_remove(ctx, groupname, connection)
