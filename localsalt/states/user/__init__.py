"""User accounts.

Arguments:
    name: The user's name.
    local: Refused if true.
"""

from localsalt.states.user.account import absent, present

__all__ = ["absent", "present"]
