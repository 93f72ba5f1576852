"""Mail aliases in /etc/aliases, or in the file that the option `aliases.file` names.

Arguments:
    name: The alias.
"""

from __future__ import annotations

from typing import Any

from localsalt.core.context import Context
from localsalt.core.outcome import Changes, Converged, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules import aliases


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def present(ctx: Context, name: str, target: Any) -> Outcome:
    """Have the mail for an alias go to other addresses.

    Arguments:
        target: The address, or a list of them.
    """
    if aliases.has_target(ctx, name, target):
        return Converged(f"{name} is an alias of {aliases.get_target(ctx, name)}")

    def apply() -> Changes:
        aliases.set_target(ctx, name, target)
        return {"alias": name}

    return Pending({}, apply, f"make {name} an alias of {target}")


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def absent(ctx: Context, name: str) -> Outcome:
    """Have no alias `name`."""
    if name not in aliases.list_aliases(ctx):
        return Converged(f"There is no alias {name}")

    def apply() -> Changes:
        aliases.rm_alias(ctx, name)
        return {"alias": name}

    return Pending({}, apply, f"remove the alias {name}")
