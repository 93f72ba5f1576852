"""Locales."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from localsalt.core.context import Context
from localsalt.core.outcome import Changes, Converged, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules import locale


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def system(ctx: Context, name: str) -> Outcome:
    """Set the system's `LANG`.

    Arguments:
        name: The locale, such as `en_US.UTF-8`.
    """
    if locale.get_locale(ctx) == name:
        return Converged(f"The system's locale is {name}")
    return _pending(ctx, name, locale.set_locale, f"set the system's locale to {name}")


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def present(ctx: Context, name: str) -> Outcome:
    """Have a locale compiled.

    Arguments:
        name: The locale. A character map may follow its name, as in `de_DE@euro ISO-8859-15`.
    """
    if locale.avail(ctx, name):
        return Converged(f"The locale {name} is compiled")
    return _pending(ctx, name, locale.gen_locale, f"compile the locale {name}")


def _pending(
    ctx: Context, name: str, change: Callable[[Context, str], Any], action: str
) -> Pending:
    def apply() -> Changes:
        change(ctx, name)
        return {"locale": name}

    return Pending({}, apply, action)
