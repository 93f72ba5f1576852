"""Salt's states that copy a tree's own modules to the host. Here they run from the tree."""

from __future__ import annotations

from typing import Any

from localsalt.core.context import Context
from localsalt.core.outcome import Converged, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules.saltutil import SYNC_FUNCTIONS


@state(aliases=SYNC_FUNCTIONS, manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def sync_all(ctx: Context, name: str, saltenv: Any = None, refresh: bool = True) -> Outcome:
    """Load users' own modules again. Nothing is copied, so there is never a change.

    Arguments:
        name: Only a label.
        refresh: With False, nothing is loaded again.
        saltenv: Passed over: there is nothing to copy from it.
    """

    def reload() -> Converged:
        ctx.call("saltutil.sync_all", refresh=refresh)
        return Converged("Modules run straight from the tree")

    return Pending({}, reload, "load the tree's own modules again")
