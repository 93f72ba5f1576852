"""Kernel modules. In an image only the list of those to load at boot is written.

Arguments:
    name: The module.
    mods: A list of modules, in place of `name`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.errors import HostError
from localsalt.core.outcome import Applied, Changes, Converged, Deferred, Failed, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules import kmod


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.AT_BOOT)
def present(ctx: Context, name: str, persist: bool = False, mods: Any = None) -> Outcome:
    """Have kernel modules loaded. One that is built into the kernel counts as loaded.

    Arguments:
        persist: Also load them at boot.
    """
    named = _named(name, mods)
    missing = set(named) - {*kmod.mod_list(ctx), *kmod.built_in()} if ctx.live else set()
    if persist:
        missing |= set(named) - set(kmod.mod_list(ctx, only_persist=True))
    if not missing:
        listed = ", ".join(named)
        return Converged(f"Loaded: {listed}") if ctx.live else Deferred(f"loading {listed}")
    todo = [given for key, given in named.items() if key in missing]
    return _pending(todo, lambda mod: kmod.load(ctx, mod, persist), "load", "loaded")


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.AT_BOOT)
def absent(
    ctx: Context, name: str, persist: bool = False, comment: bool = True, mods: Any = None
) -> Outcome:
    """Have kernel modules unloaded.

    Arguments:
        persist: Also take them off the list of those to load at boot.
        comment: Turn their lines in that list into comments. With False, the lines go.
    """
    named = _named(name, mods)
    found = kmod.mod_list(ctx) + (kmod.mod_list(ctx, only_persist=True) if persist else [])
    todo = [key for key in named if key in found]
    if not todo:
        return Converged(f"Not loaded: {', '.join(named)}")
    return _pending(todo, lambda mod: kmod.remove(ctx, mod, persist, comment), "unload", "removed")


def _named(name: str, mods: Any) -> dict[str, str]:
    return {kmod.canonical(mod): str(mod) for mod in as_list(name if mods is None else mods)}


def _pending(mods: list[str], change: Callable[[str], list[str]], verb: str, done: str) -> Pending:
    def apply() -> Applied:
        changes: Changes = {}
        errors = []
        for mod in mods:
            try:
                changes |= dict.fromkeys(change(mod), done)
            except HostError as error:
                errors.append(str(error))
        return Failed("\n".join(errors), changes) if errors else changes

    return Pending({}, apply, f"{verb} {', '.join(mods)}")
