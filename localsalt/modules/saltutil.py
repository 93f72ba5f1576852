"""Salt's housekeeping calls. Every run reads its modules, grains and pillar afresh."""

from __future__ import annotations

import os
from typing import Any

from localsalt.context import Context
from localsalt.host import doorbell
from localsalt.registry import function

_KINDS = ("modules", "states", "grains", "pillar", "utils", "beacons")
SYNC_FUNCTIONS = tuple(f"sync_{kind}" for kind in _KINDS)


@function(aliases=("pillar_refresh",))
def refresh_pillar(
    ctx: Context, wait: bool = False, timeout: int = 30, clean_cache: bool = True
) -> bool:
    """Compile the pillar again for the rest of this run, and have the agent read it again."""
    ctx.lazy_pillar.reset()
    _ = ctx.pillar
    _refresh_agent(ctx)
    return True


@function
def refresh_beacons(ctx: Context) -> bool:
    """Have the agent read its beacons again, from the config and from the pillar."""
    if ctx.live:
        doorbell.ring(ctx.config, doorbell.EDITED)
    _refresh_agent(ctx)
    return True


@function
def sync_beacons(ctx: Context, saltenv: Any = None, refresh: bool = True) -> list[str]:
    """As `saltutil.refresh_beacons`. Nothing is ever copied, so the list of changes is empty."""
    if refresh:
        ctx.catalog.reload()
        refresh_beacons(ctx)
    return []


def _refresh_agent(ctx: Context) -> None:
    # A pillar that calls this while the agent reads it would have it read for ever.
    if ctx.live and doorbell.READER_VARIABLE not in os.environ:
        doorbell.ring(ctx.config, doorbell.REFRESH)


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


@function(aliases=SYNC_FUNCTIONS[1:-1])
def sync_modules(ctx: Context, saltenv: Any = None, refresh: bool = True) -> list[str]:
    """Load users' own modules again. None is ever copied, so the list of changes is empty."""
    if refresh:
        ctx.catalog.reload()
    return []


@function
def sync_all(ctx: Context, saltenv: Any = None, refresh: bool = True) -> dict[str, list[str]]:
    """As `saltutil.sync_modules`, for every kind of module."""
    sync_beacons(ctx, saltenv, refresh)
    return {kind: sync_modules(ctx, saltenv, refresh) for kind in _KINDS}


@function
def clear_cache(ctx: Context, days: int = -1) -> bool:
    """Nothing needs removing: caches are keyed by content, and every run fetches afresh.

    The copy of a Git source stays, since an offline host converges from it.
    """
    ctx.catalog.reload()
    ctx.forget_facts()
    return True
