"""Salt's housekeeping calls. Every run reads its modules, grains and pillar afresh."""

from __future__ import annotations

from typing import Any

from localsalt.context import Context
from localsalt.registry import function

_KINDS = ("modules", "states", "grains", "pillar", "utils")
SYNC_FUNCTIONS = tuple(f"sync_{kind}" for kind in _KINDS)


@function(aliases=("pillar_refresh",))
def refresh_pillar(
    ctx: Context, wait: bool = False, timeout: int = 30, clean_cache: bool = True
) -> bool:
    """Compile the pillar again for the rest of this run. It is done when the call returns."""
    ctx.lazy_pillar.reset()
    _ = ctx.pillar
    return True


@function
def refresh_grains(
    ctx: Context, refresh_pillar: bool = True, clean_pillar_cache: bool = False
) -> bool:
    """Detect the grains again for the rest of this run."""
    ctx.lazy_grains.reset()
    if refresh_pillar:
        ctx.lazy_pillar.reset()
    return True


@function
def refresh_modules(ctx: Context) -> bool:
    """Load users' own modules again."""
    ctx.catalog.reload()
    return True


@function(aliases=SYNC_FUNCTIONS[1:])
def sync_modules(ctx: Context, saltenv: Any = None, refresh: bool = True) -> list[str]:
    """Load users' own modules again. None is ever copied, so the list of changes is empty."""
    if refresh:
        ctx.catalog.reload()
    return []


@function
def sync_all(ctx: Context, saltenv: Any = None, refresh: bool = True) -> dict[str, list[str]]:
    """As `saltutil.sync_modules`, for every kind of module."""
    return {kind: sync_modules(ctx, saltenv, refresh) for kind in _KINDS}


@function
def clear_cache(ctx: Context, days: int = -1) -> bool:
    """Nothing needs removing: caches are keyed by content, and every run fetches afresh.

    The copy of a Git source stays, since an offline host converges from it.
    """
    ctx.catalog.reload()
    ctx.forget_facts()
    return True
