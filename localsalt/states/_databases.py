"""What the states of the database servers share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from localsalt.core.config.liveness import is_bake
from localsalt.core.context import Context
from localsalt.core.outcome import Changes, Converged, Deferred, Failed, Outcome, Pending
from localsalt.modules._databases import DeniedError, UnreachableError


class Server(Protocol):
    def server_version(self, ctx: Context) -> str:
        """Raises `UnreachableError` if the server does not answer."""


def unavailable(ctx: Context, server: Server) -> Outcome | None:
    """The outcome of any state whose server cannot be asked; None if it can."""
    if is_bake():
        return Deferred("the database server is not running")
    try:
        server.server_version(ctx)
    except UnreachableError as error:
        if not ctx.live and not isinstance(error, DeniedError):
            return Deferred(f"the database server does not answer ({error})")
        failure = Failed(str(error))
        return Pending({}, lambda: failure, f"ask the server, once it answers ({error})")
    return None


def change(action: str, make: Callable[[], object], changes: Changes) -> Pending:
    """As in Salt, a dry run names the action and reports no `changes`."""

    def apply() -> Changes:
        make()
        return changes

    return Pending({}, apply, action)


def creation(kind: str, name: str, exists: bool, create: Callable[[], object]) -> Outcome:
    if exists:
        return Converged(f"The {kind} {name} is present")
    return change(f"create the {kind} {name}", create, {name: "Present"})


def removal(kind: str, name: str, exists: bool, remove: Callable[[], object]) -> Outcome:
    if not exists:
        return Converged(f"The {kind} {name} is absent")
    return change(f"remove the {kind} {name}", remove, {name: "Absent"})
