"""For a state that cannot look yet, because an earlier state may bring what it needs."""

from __future__ import annotations

from collections.abc import Callable

from localsalt.core.outcome import Applied, Changed, Changes, Converged, Failed, Outcome, Pending
from localsalt.host import accounts


def lacks_user(user: str | None) -> bool:
    return bool(user) and accounts.find_uid(str(user)) is None


def postponed(plan: Callable[[], Outcome], action: str, changes: Changes | None = None) -> Pending:
    """A dry run predicts `changes`; a real run looks, and then acts."""

    def apply() -> Applied:
        outcome = plan()
        if isinstance(outcome, Converged | Failed):
            return outcome
        assert isinstance(outcome, Pending)
        applied = outcome.apply()
        applied = outcome.changes if applied is None else applied
        return Changed(f"Done: {outcome.action}", applied) if isinstance(applied, dict) else applied

    return Pending(changes or {}, apply, action)


def doing(changes: Changes, act: Callable[[], object], action: str) -> Pending:
    """A change that turns out as predicted, whatever the function that makes it returns."""

    def apply() -> None:
        act()

    return Pending(changes, apply, action)
