"""PostgreSQL users.

Arguments:
    name: The user.
    maintenance_db: The database to connect to. The default is `postgres.maintenance_db`, or else
        postgres.
"""

from __future__ import annotations

from typing import Any

from localsalt.core.context import Context
from localsalt.core.outcome import Outcome
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules.postgres.client import Login
from localsalt.modules.postgres.roles import Abilities
from localsalt.states import _postgres_roles
from localsalt.states._postgres_roles import Password, Role


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.HOLDS_BACK)
def present(
    ctx: Context,
    name: str,
    abilities: Abilities,
    secret: Password,
    access: Login,
    default_password: str | None = None,
    valid_until: str | None = None,
    groups: Any = None,
    maintenance_db: str | None = None,
) -> Outcome:
    """Have a user. An ability that is not given is left as it is.

    Arguments:
        default_password: The password of a new user, if `password` is not given.
        valid_until: The date and time at which the password expires, or `infinity`.
        groups: Groups of which the user must be a member. They stay in any others.
    """
    role = Role("user", name, abilities, secret, groups, valid_until, default_password)
    return _postgres_roles.present(ctx, access.to(maintenance_db), role)


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.HOLDS_BACK)
def absent(ctx: Context, name: str, login: Login, maintenance_db: str | None = None) -> Outcome:
    """Have no such user. One who still owns something fails the state."""
    return _postgres_roles.absent(ctx, login.to(maintenance_db), "user", name)
