"""Finds users' own Python. The rest of this package is imported only if there is some."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from localsalt.core.config.settings import files_are_remote
from localsalt.core.context import Context, log
from localsalt.core.errors import LocalsaltError
from localsalt.core.registry import Catalog, Function, Kind
from localsalt.engine.compat.places import SALT_FILES, packages_folder, python_files
from localsalt.fileserver.bundles import holds_a_bundle

if TYPE_CHECKING:
    from localsalt.core.config import Config
    from localsalt.engine.compat.extensions import Extensions
    from localsalt.engine.compat.installed import Installed
    from localsalt.fileserver.snapshot import Snapshot
    from localsalt.fileserver.sources import Sources


class _UserCode:
    """What one state tree, and the configured folders, hold."""

    def __init__(self, ctx: Context, tree: Snapshot | None) -> None:
        packages_folder(ctx, tree)
        self.files = cache(partial(python_files, ctx, tree))
        self.extensions: Extensions | None = None

    def loader(self) -> Extensions:
        if self.extensions is None:
            from localsalt.engine.compat.extensions import Extensions

            self.extensions = Extensions(self.files)
        return self.extensions


class UserCatalog(Catalog):
    """Users' modules over the built-in ones.

    A tree in Git or on a master counts once a run has opened it, or when a name is not built in: a
    call such as `test.ping` fetches nothing. Salt extensions are looked for last, and only for a
    name that nothing else has.
    """

    is_of_this_host = True

    def __init__(self, applied_states: Callable[[Context], Snapshot] | None = None) -> None:
        self._applied_states = applied_states  # for custom grains, before anything is fetched
        self._code: dict[tuple[Snapshot | None, Any], _UserCode] = {}
        self._installed: dict[tuple[str, ...], Installed] = {}  # by Python's path
        # Functions that nothing overrides, each with the config and sources that say so.
        self._settled: dict[tuple[Kind, str], tuple[Function, Config, Sources]] = {}

    def find(self, ctx: Context, kind: Kind, name: str) -> Function | None:
        if not ctx.lazy_sources.loaded:
            return self._search(ctx, kind, name)
        found, config, sources = self._settled.get((kind, name), (None, None, None))
        if config is ctx.config and sources is ctx.sources:
            return found
        found = self._search(ctx, kind, name)
        has_own_code = self._in_use(ctx).files(kind) or ctx.sources.states.packages
        if found and not has_own_code:
            self._settled[kind, name] = (found, ctx.config, ctx.sources)
        return found

    def _search(self, ctx: Context, kind: Kind, name: str) -> Function | None:
        found = super().find(ctx, kind, name)
        if found is None and _is_fetched(ctx) and not ctx.lazy_sources.loaded:
            ctx.lazy_sources.get()
            found = super().find(ctx, kind, name)
        module, _, short = name.partition(".")
        if found is None and self.functions_of(ctx, kind, module):
            # An extension may have more functions than our module of the same name.
            return self._extensions(ctx).functions_of(ctx, kind, module, {}).get(short)
        return found

    def functions_of(self, ctx: Context, kind: Kind, module: str) -> Mapping[str, Function]:
        if _switched_off_by(ctx, kind, module):
            return {}
        found = super().functions_of(ctx, kind, module)
        code = self._in_use(ctx)
        if code.files(kind):
            found = code.loader().functions_of(ctx, kind, module, found)
            if not found and code.loader().why_missing(ctx, kind, module):
                return {}
        if found or (_is_fetched(ctx) and not ctx.lazy_sources.loaded):
            return found
        return self._extensions(ctx).functions_of(ctx, kind, module, {})

    def module_names(self, ctx: Context, kind: Kind) -> list[str]:
        code = self._in_use(ctx)
        own = code.loader().names(ctx, kind) if code.files(kind) else ()
        installed = self._extensions(ctx).names(ctx, kind)
        return sorted({*super().module_names(ctx, kind), *own, *installed})

    def explain_missing(self, ctx: Context, kind: Kind, name: str) -> str:
        code, module = self._in_use(ctx), name.partition(".")[0]
        if option := _switched_off_by(ctx, kind, module):
            return f"{name!r} is switched off by the option {option}"
        if code.files(kind) and (reason := code.loader().why_missing(ctx, kind, module)):
            return f"{name!r} is not available: {reason}"
        if code.files(kind) and code.loader().is_withheld(ctx, kind, name):
            return f"{name!r} is not available: this host lacks what its @depends names"
        if not self.functions_of(ctx, kind, module) and (
            reason := self._extensions(ctx).why_missing(ctx, kind, module)
        ):
            return f"{name!r} is not available: {reason}"
        return super().explain_missing(ctx, kind, name)

    def ext_pillar(self, ctx: Context, name: str) -> Callable[..., Mapping[str, Any]] | None:
        code = self._in_use(ctx)
        return code.loader().ext_pillar(ctx, name) if code.files("pillar") else None

    def plugin(self, ctx: Context, kind: str, name: str) -> Function | None:
        code = self._opened(ctx)
        found = code.loader().function(ctx, kind, name) if code.files(kind) else None
        if found or kind == "runners":  # an extension's runners are written for a master
            return found
        return self._extensions(ctx).function(ctx, kind, name)

    def plugin_functions(self, ctx: Context, kind: str) -> dict[str, Function]:
        loader = self._opened(ctx).loader()
        modules = (loader.functions_of(ctx, kind, it, {}) for it in self.plugin_names(ctx, kind))
        return {entry.name: entry for module in modules for entry in module.values()}

    def plugin_names(self, ctx: Context, kind: str) -> list[str]:
        code = self._opened(ctx)
        return sorted(code.loader().names(ctx, kind)) if code.files(kind) else []

    def renderer(self, ctx: Context, name: str) -> Callable[..., Any] | None:
        if not (found := self.plugin(ctx, "renderers", f"{name}.render")):
            return None
        from localsalt.engine.compat.functions import render_with

        return partial(render_with, ctx, found)

    def returner(
        self, ctx: Context, name: str, fetch: bool = True
    ) -> Callable[[dict[str, Any]], Any] | None:
        if not fetch and not self._in_use(ctx).files("returners"):
            return None
        found = self.plugin(ctx, "returners", f"{name}.returner")
        return partial(found, ctx) if found else None

    def beacon_names(self, ctx: Context) -> list[str]:
        from localsalt.engine.compat.beacons import UsersBeacons

        return UsersBeacons(ctx).names(ctx)

    def validate_beacon(self, ctx: Context, name: str, config: list[Any]) -> None:
        from localsalt.engine.compat.beacons import UsersBeacons

        UsersBeacons(ctx).validate(ctx, name, config)

    def run_python(self, ctx: Context, text: str, origin: str, variables: Mapping[str, Any]) -> Any:
        return self._in_use(ctx).loader().run_python(ctx, text, origin, variables)

    def reload(self) -> None:
        super().reload()
        self._installed.clear()
        self._settled.clear()
        for code in self._code.values():
            code.extensions = None

    def custom_grains(self, ctx: Context) -> Mapping[str, Any]:
        """The grains that `_grains` gives.

        They come from the applied revision, if this run has not opened the tree.
        """
        code = self._in_use(ctx)
        if self._applied_states and _is_fetched(ctx) and not ctx.lazy_sources.loaded:
            try:
                cached = _UserCode(ctx, self._applied_states(ctx))
                cached.files("grains")
                code = cached
            except LocalsaltError as error:
                log.debug("no custom grains from Git yet: %s", error)
        own = code.loader().grains(ctx) if code.files("grains") else {}
        # Every run asks for grains, and a stat costs less than reading the entry points.
        if any(os.path.isdir(f"{folder}/saltext") for folder in sys.path):
            return self._extensions(ctx).grains(ctx) | own
        return own

    def _extensions(self, ctx: Context) -> Installed:
        """The Salt extensions on Python's path, which a revision's `python:` adds to."""
        path = tuple(sys.path)
        if path not in self._installed:
            from localsalt.engine.compat.installed import Installed

            self._installed = {path: Installed(ctx)}
        return self._installed[path]

    def _opened(self, ctx: Context) -> _UserCode:
        """The code in use, once a tree that must be fetched has been."""
        if _is_fetched(ctx):
            _ = ctx.sources
        return self._in_use(ctx)

    def _in_use(self, ctx: Context) -> _UserCode:
        is_open = ctx.lazy_sources.loaded and _is_fetched(ctx)
        key = (ctx.sources.states if is_open else None, ctx.config["saltenv"])
        packages_folder(ctx, key[0])  # each time: this process may have run another revision
        if key not in self._code:
            from localsalt.fileserver.roots import file_roots_snapshot

            tree = key[0] if _is_fetched(ctx) else file_roots_snapshot(ctx.config)
            self._code[key] = _UserCode(ctx, tree)
        return self._code[key]


def _switched_off_by(ctx: Context, kind: Kind, module: str) -> str | None:
    """The option that switches a module off, if any.

    A state goes with the execution module of its name, on which it stands.
    """
    for option in ("disable_modules", f"disable_{kind}"):
        if (names := ctx.config[option]) and _lists(names, module):
            return option
    allowed = ctx.config["whitelist_state_modules"]
    if kind == "states" and allowed and not _lists(allowed, module):
        return "whitelist_state_modules"
    return None


def _lists(names: list[Any], module: str) -> bool:
    return any(SALT_FILES.get(name, name) == module for name in map(str, names))


def _is_fetched(ctx: Context) -> bool:
    """Whether the state tree is in Git, in a bundle or on a master."""
    config = ctx.config
    if config["gitfs_remotes"] or config.settings.repo or files_are_remote(config):
        return True
    return bool(ctx.lazy_sources.loaded and ctx.sources.revision) or holds_a_bundle(config)
