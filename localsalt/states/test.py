"""States with a chosen outcome, for trying out requisites."""

from __future__ import annotations

from typing import Any

from localsalt.context import Context
from localsalt.data import MISSING, as_list, traverse
from localsalt.outcome import Changed, Converged, Failed, Outcome, Pending
from localsalt.registry import on_watch, state

_PRETEND = "pretend to change something"
_TYPES = {"boolean": bool, "integer": int, "string": str, "listing": list, "dictionary": dict}


def _pretended() -> dict[str, Any]:
    return {"testing": {"old": "Unchanged", "new": "Something pretended to change"}}


@state
def nop(ctx: Context, name: str, **ignored: Any) -> Outcome:
    """Do nothing, whatever the arguments."""
    return Converged("Success!")


@state
def succeed_without_changes(ctx: Context, name: str, comment: str = "Success!") -> Outcome:
    """Succeed and change nothing."""
    return Converged(comment)


@state
def fail_without_changes(ctx: Context, name: str, comment: str = "Failure!") -> Outcome:
    """Fail and change nothing."""
    return Failed(comment)


@state
def succeed_with_changes(ctx: Context, name: str, comment: str = "Success!") -> Outcome:
    """Succeed and report a change."""
    return Pending(_pretended(), lambda: Changed(comment, _pretended()), _PRETEND)


@state
def fail_with_changes(ctx: Context, name: str, comment: str = "Failure!") -> Outcome:
    """Fail and report a change."""
    return Pending(_pretended(), lambda: Failed(comment, _pretended()), _PRETEND)


@state
def show_notification(ctx: Context, name: str, text: str) -> Outcome:
    """Show `text` as the comment."""
    return Converged(text)
