"""Puts a new container in the place of another, or leaves the other running."""

from __future__ import annotations

from localsalt.core.context import Context
from localsalt.core.errors import LocalsaltError
from localsalt.modules.docker import _earlier as earlier
from localsalt.modules.docker import _lifecycle as lifecycle
from localsalt.modules.docker._client import EngineError, engine
from localsalt.modules.docker._lifecycle import Container, name_of
from localsalt.modules.docker._settings import Settings


def replace(
    ctx: Context, old: Container, image: str, settings: Settings, start: bool, timeout: int | None
) -> str:
    """Returns the new container's id. `timeout` is how long the old one may take to stop."""
    name = name_of(old)
    # It is made first, so that settings which the engine refuses interrupt nothing.
    draft = f"{name}.localsalt-new"
    lifecycle.remove(ctx, draft)  # a run that was cut short may have left one
    try:
        new = lifecycle.create(ctx, draft, image, settings)
    except EngineError as error:
        raise EngineError(f"cannot create the new {name}, so the old one stays: {error}") from None

    try:
        earlier.set_aside(ctx, old, timeout)
        with engine(ctx) as api:
            api.rename(new, name)
        if start:
            lifecycle.start(ctx, new)
    except LocalsaltError as error:
        outcome = _go_back(ctx, old, new)
        raise EngineError(f"cannot start the new {name}: {error}; {outcome}") from None
    earlier.let_go(ctx, old)
    return new


def _go_back(ctx: Context, old: Container, new: str) -> str:
    try:
        lifecycle.remove(ctx, new)
        earlier.bring_back(ctx, old)
    except EngineError as error:
        return f"the old one cannot be brought back either: {error}"
    return "the old one is back"
