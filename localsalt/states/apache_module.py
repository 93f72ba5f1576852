"""Modules of the Apache HTTP server on Debian. Have its service watch these states.

Arguments:
    name: The module, such as `rewrite`.
"""

from __future__ import annotations

from localsalt.core.context import Context
from localsalt.core.outcome import Outcome
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules.apache import MODULE
from localsalt.states._apache import switched


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def enabled(ctx: Context, name: str) -> Outcome:
    """Have a module enabled.

    Example:
        rewrite:
          apache_module.enabled
    """
    return switched(ctx, MODULE, name, on=True)


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def disabled(ctx: Context, name: str) -> Outcome:
    """Have a module disabled."""
    return switched(ctx, MODULE, name, on=False)
