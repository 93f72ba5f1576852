"""Set environment variables for the states that follow."""

from __future__ import annotations

import os
from typing import Any

from localsalt.core.context import Context
from localsalt.core.outcome import Converged, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules import environ


@state(manages=nothing, undo=Undo.NEEDLESS, in_image=InImage.RUNS)
def setenv(
    ctx: Context,
    name: str,
    value: Any,
    false_unsets: bool = False,
    clear_all: bool = False,
    update_minion: bool = False,
    permanent: Any = False,
) -> Outcome:
    """Set variables in the environment, until this run ends.

    Arguments:
        name: The variable.
        value: Its value, as text, or False to empty it. A mapping sets several variables, and
            `name` is then only a label.
        false_unsets: Have False remove a variable, and not empty it.
        clear_all: Give every other variable the value False.
        update_minion: Passed over: the change always holds for the whole run.
        permanent: Passed over: it is for other systems.
    """
    given = value if isinstance(value, dict) else {name: value}
    wanted = environ.wanted(given, false_unsets, clear_all)
    changes = {key: new for key, new in wanted.items() if os.environ.get(key) != new}
    if not changes:
        return Converged("The environment has those values")
    return Pending(
        changes,
        lambda: environ.setenv(ctx, given, false_unsets, clear_all, update_minion, permanent),
        f"set {', '.join(changes)}",
    )
