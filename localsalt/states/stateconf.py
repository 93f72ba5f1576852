"""Parameters of an SLS file that the `stateconf` renderer reads."""

from __future__ import annotations

from typing import Any

from localsalt.core.context import Context
from localsalt.core.outcome import Converged, Outcome
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing


@state(aliases=("context",), manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def set_(ctx: Context, name: str, **parameters: Any) -> Outcome:
    """Hold values for the template of a `#!stateconf` file. It changes nothing.

    Arguments:
        name: Only a label.
        ...: Each argument is a value for the template.
    """
    return Converged("Its values were used in rendering")
