"""User accounts."""

from localsalt.states.user.account import absent, present

__all__ = ["absent", "present"]
