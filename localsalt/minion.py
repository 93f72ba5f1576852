"""Puts the pieces together for one run. Each is loaded when something first needs it."""

from __future__ import annotations

from collections.abc import MutableMapping
from typing import TYPE_CHECKING, Any

from localsalt.compat.catalog import UserCatalog
from localsalt.config import Config
from localsalt.context import Context, Lazy, Run
from localsalt.redact import Secrets

if TYPE_CHECKING:
    from localsalt.fileserver.sources import Sources


def new_context(
    config: Config, secrets: Secrets, fetch: bool = True, chosen: Sources | None = None
) -> Context:
    """Its revision is `chosen`, or else found by the rule; without `fetch`, the applied one."""
    catalog = UserCatalog()

    def grains() -> MutableMapping[str, Any]:
        from localsalt.grains import load_grains

        loaded = load_grains(config)
        loaded.add_custom_grains(lambda: catalog.custom_grains(ctx))
        return loaded

    def sources() -> Sources:
        from localsalt.revisions.rule import sources_for_a_call

        opened = chosen or sources_for_a_call(
            config, secrets, fetch, lambda other: new_context(config, secrets, chosen=other)
        )
        for pin in opened.revision:
            if pin.stale:
                ctx.warn(pin.stale)
        for warning in opened.warnings:
            ctx.warn(warning)
        if ctx.lazy_grains.loaded and opened.revision:
            # Any custom grains read so far came from the cache, which may be older.
            ctx.grains.add_custom_grains(lambda: catalog.custom_grains(ctx))  # type: ignore[attr-defined]
        return opened

    def pillar() -> dict[str, Any]:
        from localsalt.pillar.compile import compile_pillar

        return compile_pillar(ctx)

    ctx: Context = Context(
        config,
        secrets,
        catalog,
        Run(in_cycle=chosen is not None),
        lazy_grains=Lazy(grains),
        lazy_pillar=Lazy(pillar),
        lazy_sources=Lazy(sources),
        lazy_files=Lazy(lambda: ctx.sources.states),
        saltenv=str(config["saltenv"] or "base"),
    )
    return ctx
