"""PostgreSQL groups.

Arguments:
    name: The group.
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
    groups: Any = None,
    maintenance_db: str | None = None,
) -> Outcome:
    """Have a group, which is a role that by default cannot log in.

    Arguments:
        groups: Groups of which it must be a member. It stays in any others.
    """
    role = Role("group", name, abilities, secret, groups)
    return _postgres_roles.present(ctx, access.to(maintenance_db), role)


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.HOLDS_BACK)
def absent(ctx: Context, name: str, login: Login, maintenance_db: str | None = None) -> Outcome:
    """Have no such group."""
    return _postgres_roles.absent(ctx, login.to(maintenance_db), "group", name)
