"""The engine's volumes."""

from __future__ import annotations

from typing import Any

from localsalt.core.context import Context
from localsalt.core.registry import function
from localsalt.modules.docker import _keeping as keeping
from localsalt.modules.docker import _values as values
from localsalt.modules.docker._client import engine
from localsalt.modules.docker._settings import converted


@function(needs_live=True)
def volumes(ctx: Context, filters: Any = None) -> dict[str, Any]:
    """The engine's list of `Volumes`."""
    with engine(ctx) as api:
        return dict(api.volumes(filters))


@function(needs_live=True)
def inspect_volume(ctx: Context, name: str) -> dict[str, Any]:
    """All that the engine says of a volume."""
    with engine(ctx) as api:
        return dict(api.inspect_volume(name))


@function(needs_live=True)
def create_volume(
    ctx: Context, name: str, driver: str | None = None, driver_opts: Any = None
) -> dict[str, Any]:
    """Make a volume."""
    options = converted("driver_opts", values.pairs, driver_opts)
    with engine(ctx) as api:
        return dict(api.create_volume(name, driver, options or None))


@function(needs_live=True)
def remove_volume(ctx: Context, name: str) -> bool:
    """Remove a volume that no container uses, and all that it holds."""
    keeping.release(ctx, volume=name)
    with engine(ctx) as api:
        api.remove_volume(name)
    return True
