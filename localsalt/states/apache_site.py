"""Sites of the Apache HTTP server on Debian. Have its service watch these states.

Arguments:
    name: The name of a file in /etc/apache2/sites-available, without `.conf`.
"""

from __future__ import annotations

from localsalt.core.context import Context
from localsalt.core.outcome import Outcome
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules.apache import SITE
from localsalt.states._apache import switched


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def enabled(ctx: Context, name: str) -> Outcome:
    """Have a site of sites-available enabled."""
    return switched(ctx, SITE, name, on=True)


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def disabled(ctx: Context, name: str) -> Outcome:
    """Have a site of sites-available disabled."""
    return switched(ctx, SITE, name, on=False)
