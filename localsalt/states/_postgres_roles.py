"""What `postgres_user` and `postgres_group` share."""

from __future__ import annotations

from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.data import split_commas
from localsalt.core.outcome import Changes, Converged, Outcome, Pending
from localsalt.modules.postgres import passwords, roles
from localsalt.modules.postgres.client import Connection
from localsalt.modules.postgres.roles import Abilities, Details
from localsalt.states._databases import change, creation, removal, unavailable


class Password(NamedTuple):
    """A role's password.

    Arguments:
        password: Plain text, an md5 or SCRAM hash, or False for none. It is compared with the
            stored hash, which takes a superuser.
        encrypted: How plain text is hashed: `md5` (the default) or `scram-sha-256`.
        refresh_password: Set the password in every run, rather than compare it.
    """

    password: str | None = None
    encrypted: Any = None
    refresh_password: bool | None = None


class Role(NamedTuple):
    kind: str
    name: str
    abilities: Abilities
    secret: Password
    groups: Any
    valid_until: str | None = None
    default_password: str | None = None


def present(ctx: Context, server: Connection, role: Role) -> Outcome:
    if waiting := unavailable(ctx, server):
        return waiting
    if (found := roles.role_get(ctx, role.name, server)) is None:
        return _created(ctx, server, role)
    update = _differences(ctx, server, role, found)
    if not update:
        return Converged(f"The {role.kind} {role.name} is present")
    password: Any = (role.secret.password or False) if "password" in update else None
    details = Details(
        password, role.secret.encrypted, update.get("valid_until"), groups=update.get("groups")
    )
    pending: Pending = change(
        f"update the {role.kind} {role.name}",
        lambda: roles.user_update(
            ctx, role.name, server, abilities=role.abilities, details=details
        ),
        {role.name: update},
    )
    return pending._replace(changes={role.name: update})


def _created(ctx: Context, server: Connection, role: Role) -> Outcome:
    given, encrypted, _ = role.secret
    password = role.default_password if given is None else given
    hashed = passwords.verifier(role.name, password, encrypted)
    details = Details(hashed, valid_until=role.valid_until, groups=role.groups)
    abilities = Abilities(**role.abilities.given())
    create = roles.user_create if role.kind == "user" else roles.group_create
    return creation(
        role.kind,
        role.name,
        False,
        lambda: create(ctx, role.name, server, abilities=abilities, details=details),
    )


def _differences(ctx: Context, server: Connection, role: Role, found: dict[str, Any]) -> Changes:
    given = role.abilities.given().items()
    update: Changes = {key: on for key, on in given if found[roles.SWITCHES[key][1]] != on}
    if _password_differs(ctx, server, role):
        update["password"] = True
    until = role.valid_until
    if until and roles.expiry_time(ctx, server, until) != found["expiry time"]:
        update["valid_until"] = until
    if missing := [g for g in split_commas(role.groups or None) if g not in found["groups"]]:
        update["groups"] = missing
    return update


def _password_differs(ctx: Context, server: Connection, role: Role) -> bool:
    password, encrypted, refresh = role.secret
    if password is None or refresh:
        return password is not None
    stored: str = roles.user_list(ctx, server, return_password=True)[role.name]["password"]
    return passwords.verifier(role.name, password, encrypted, stored) != stored


def absent(ctx: Context, server: Connection, kind: str, name: str) -> Outcome:
    return unavailable(ctx, server) or removal(
        kind,
        name,
        roles.user_exists(ctx, name, server),
        lambda: roles.user_remove(ctx, name, server),
    )
