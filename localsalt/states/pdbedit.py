"""Samba's accounts.

Arguments:
    name: The user's name.
"""

from __future__ import annotations

from localsalt.core.context import Context
from localsalt.core.outcome import Applied, Changes, Converged, Failed, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.host import commands
from localsalt.modules import pdbedit
from localsalt.modules.pdbedit import Account, Settings
from localsalt.states.user.password import REDACTED


@state(
    aliases=("present",),
    refuses=pdbedit.REFUSED,
    manages=nothing,
    undo=Undo.IMPOSSIBLE,
    in_image=InImage.RUNS,
)
def managed(ctx: Context, name: str, *, settings: Settings) -> Outcome:
    """Have a Samba account for a user of the system. What is not given is left as it is."""
    before = _account(ctx, name)
    if not before and not settings.password:
        return Failed(f"Samba has no account {name}, and a new one needs a password")
    if not _differs(settings, before):
        return Converged(f"The Samba account {name} is as it should be")

    def apply() -> Applied:
        pdbedit.modify(ctx, name, settings)
        after = _account(ctx, name)
        changes = {name: _compared(before, after) if before else "created"}
        if _differs(settings, after):
            return Failed(f"pdbedit succeeded, but the account {name} still differs", changes)
        return changes

    return Pending({}, apply, f"{'change' if before else 'add'} the Samba account {name}")


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def absent(ctx: Context, name: str) -> Outcome:
    """Have no Samba account of this name. The user of the system stays."""
    if not _account(ctx, name):
        return Converged(f"Samba has no account {name}")
    return Pending({}, lambda: pdbedit.delete(ctx, name), f"remove the Samba account {name}")


def _account(ctx: Context, name: str) -> Account:
    return pdbedit.get_user(ctx, name, hashes=True) if commands.which("pdbedit") else {}


def _differs(settings: Settings, account: Account) -> bool:
    return bool(settings.options(account)) or settings.password_differs(account)


def _compared(before: Account, after: Account) -> Changes:
    return {
        key: dict.fromkeys(("old", "new"), REDACTED)
        if key.endswith(" hash")  # it logs in as well as the password does
        else {"old": before.get(key, ""), "new": value}
        for key, value in after.items()
        if value != before.get(key)
    }
