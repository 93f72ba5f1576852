"""Privileges on objects, and membership of groups."""

from __future__ import annotations

from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.data import split_commas
from localsalt.core.errors import CommandError, UsageError
from localsalt.core.registry import function
from localsalt.modules.postgres.client import Connection, execute, identifier, literal, rows


class _Kind(NamedTuple):
    catalog: str
    prefix: str  # of the catalog's columns
    code: str  # for acldefault()
    privileges: str
    condition: str = "true"
    cast: str | None = None  # the type that spells its name, if it lives in a schema


_ON_TABLES = "SELECT INSERT UPDATE DELETE TRUNCATE REFERENCES TRIGGER MAINTAIN"
_KINDS = {
    "table": _Kind("pg_class", "rel", "r", _ON_TABLES, "relkind = ANY('{r,p,v,m,f}')", "regclass"),
    "sequence": _Kind("pg_class", "rel", "s", "SELECT UPDATE USAGE", "relkind = 'S'", "regclass"),
    "function": _Kind("pg_proc", "pro", "f", "EXECUTE", "prokind <> 'p'", "regprocedure"),
    "schema": _Kind("pg_namespace", "nsp", "n", "USAGE CREATE"),
    "database": _Kind("pg_database", "dat", "d", "CREATE CONNECT TEMPORARY"),
    "tablespace": _Kind("pg_tablespace", "spc", "t", "CREATE"),
    "language": _Kind("pg_language", "lan", "l", "USAGE"),
}
_MEMBER = "MEMBER"  # a group's one privilege


class _Object(NamedTuple):
    owner: str
    possible: set[str]  # what ALL means on this server
    held: dict[str, dict[str, bool]]  # by role, each privilege and whether it may be passed on


class Target(NamedTuple):
    """Which privileges, and on what.

    Arguments:
        object_name: The object. For tables, sequences and functions, `ALL` means each in the
            schema. A function is named like `add(int, int)`, or without its types for all of that
            name.
        object_type: `table`, `sequence`, `function`, `schema`, `database`, `tablespace`, `language`
            or `group`.
        privileges: A list of privileges, such as `SELECT`, or `ALL`. A group takes none: the role
            is its member, or is not.
    """

    object_name: str
    object_type: str
    privileges: Any = None

    @property
    def kind(self) -> str:
        if (kind := str(self.object_type).lower()) not in (*_KINDS, "group"):
            raise UsageError(f"object_type is {', '.join(_KINDS)} or group, not {kind!r}")
        return kind

    def wanted(self) -> set[str]:
        names = {name.upper() for name in split_commas(self.privileges or None)}
        if self.kind == "group":
            if names:
                raise UsageError("a group has members, so it takes no privileges")
            return {_MEMBER}
        names = {{"TEMP": "TEMPORARY", "ALL PRIVILEGES": "ALL"}.get(name, name) for name in names}
        known = [*_KINDS[self.kind].privileges.split(), "ALL"]
        if not names or not names <= set(known):
            raise UsageError(
                f"the privileges of a {self.kind} are {', '.join(known)}, not {self.privileges!r}"
            )
        return {"ALL"} if "ALL" in names else names

    @property
    def is_whole_schema(self) -> bool:
        in_schema = self.kind in ("table", "sequence", "function")
        return in_schema and self.object_name.upper() == "ALL"


def _query(target: Target, schema: str) -> str:
    """A row for each privilege of each role on each object; those of no role are what ALL means."""
    name = literal(target.object_name)
    if target.kind == "group":
        return f"""
            SELECT quote_ident(rolname) AS object, '' AS owner, pg_get_userbyid(member) AS role,
                '{_MEMBER}' AS privilege_type, admin_option AS is_grantable
            FROM pg_roles r LEFT JOIN pg_auth_members ON roleid = r.oid WHERE rolname = {name}"""
    catalog, prefix, code, _, condition, cast = _KINDS[target.kind]
    if cast:
        condition += f" AND {prefix}namespace = to_regnamespace({literal(identifier(schema))})"
    if target.kind == "function" and "(" in target.object_name:
        signature = literal(f"{identifier(schema)}.{target.object_name}")
        condition += f" AND o.oid = to_regprocedure({signature})"
    elif not target.is_whole_schema:
        condition += f" AND {prefix}name = {name}"
    owner = "datdba" if target.kind == "database" else f"{prefix}owner"
    spelling = f"o.oid::{cast}::text" if cast else f"quote_ident({prefix}name)"
    default = f"acldefault('{code}', {owner})"
    return f"""
        SELECT {spelling} AS object, pg_get_userbyid({owner}) AS owner, acl.*
        FROM {catalog} o, LATERAL (
            SELECT CASE grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(grantee) END AS role,
                privilege_type, is_grantable FROM aclexplode(coalesce({prefix}acl, {default}))
            UNION ALL SELECT '', privilege_type, false FROM aclexplode({default})) AS acl
        WHERE {condition}"""


def _objects(
    ctx: Context, connection: Connection, target: Target, schema: str
) -> dict[str, _Object]:
    """By their names as the server quotes them."""
    found: dict[str, _Object] = {}
    for row in rows(ctx, connection, _query(target, schema or "public")):
        entry = found.setdefault(row["object"], _Object(row["owner"], set(), {}))
        privilege = row["privilege_type"]
        if not row["role"]:
            entry.possible.add(privilege)
            continue
        held = entry.held.setdefault(row["role"], {})
        held[privilege] = held.get(privilege, False) or row["is_grantable"] == "t"
    return found


def _role(name: str) -> str:
    return "public" if name.lower() == "public" else name


def _holds(entry: _Object, name: str, wanted: set[str], grant_option: Any = False) -> bool:
    held = entry.held.get(_role(name), {})
    passes_on = grant_option and name != entry.owner  # an owner always may
    needed = entry.possible if "ALL" in wanted else wanted
    return all(each in held and (held[each] or not passes_on) for each in needed)


def revocable(
    ctx: Context, name: str, target: Target, schema: str, connection: Connection
) -> list[str]:
    """The objects on which a role has any of the named privileges, or every one of ALL."""
    wanted = target.wanted()
    objects = _objects(ctx, connection, target, schema).items()
    return [key for key, entry in objects if any(_holds(entry, name, {each}) for each in wanted)]


def _clause(target: Target, objects: list[str]) -> str:
    if target.kind == "group":
        return objects[0]
    return f"{', '.join(sorted(target.wanted()))} ON {target.kind.upper()} {', '.join(objects)}"


@function(needs_live=True)
def privileges_list(
    ctx: Context, name: str, object_type: str, prepend: str = "public", *, connection: Connection
) -> dict[str, Any]:
    """By role, its privileges on an object and whether it may pass each on.

    For a group: its members, and whether each may add others. `prepend` is the object's schema.
    """
    target = Target(name, object_type)
    objects = _objects(ctx, connection, target, prepend).values()
    held = {role: each for entry in objects for role, each in entry.held.items()}
    return {role: each[_MEMBER] for role, each in held.items()} if target.kind == "group" else held


@function(needs_live=True)
def has_privileges(
    ctx: Context,
    name: str,
    target: Target,
    grant_option: bool | None = None,
    prepend: str = "public",
    *,
    connection: Connection,
) -> bool:
    """Whether a role has been given all these privileges; see `postgres_privileges.present`."""
    wanted = target.wanted()
    objects = _objects(ctx, connection, target, prepend).values()
    if not objects and target.is_whole_schema:
        query = f"SELECT nspname FROM pg_namespace WHERE nspname = {literal(prepend or 'public')}"
        return bool(rows(ctx, connection, query))
    return bool(objects) and all(_holds(each, name, wanted, grant_option) for each in objects)


@function(needs_live=True)
def privileges_grant(
    ctx: Context,
    name: str,
    target: Target,
    grant_option: bool | None = None,
    prepend: str = "public",
    *,
    connection: Connection,
) -> bool:
    """Grant privileges to a role; False if it has them."""
    if has_privileges(ctx, name, target, grant_option, prepend, connection=connection):
        return False
    if not (objects := list(_objects(ctx, connection, target, prepend))):
        missing = f"schema {prepend!r}" if target.is_whole_schema else None
        raise CommandError(f"there is no {missing or f'{target.kind} {target.object_name!r}'}")
    option = (
        f" WITH {'ADMIN' if target.kind == 'group' else 'GRANT'} OPTION" if grant_option else ""
    )
    execute(
        ctx, connection, f"GRANT {_clause(target, objects)} TO {identifier(_role(name))}{option}"
    )
    # A user who may not grant them gets only a warning from the server.
    if not has_privileges(ctx, name, target, grant_option, prepend, connection=connection):
        raise CommandError(f"the connecting user may not grant these privileges to {name}")
    return True


@function(needs_live=True)
def privileges_revoke(
    ctx: Context, name: str, target: Target, prepend: str = "public", *, connection: Connection
) -> bool:
    """Take privileges from a role; False if it does not have them."""
    if not (objects := revocable(ctx, name, target, prepend, connection)):
        return False
    execute(ctx, connection, f"REVOKE {_clause(target, objects)} FROM {identifier(_role(name))}")
    if revocable(ctx, name, target, prepend, connection):
        raise CommandError(f"{name} still has these privileges, which another role granted")
    return True
