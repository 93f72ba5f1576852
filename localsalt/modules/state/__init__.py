"""Applies states, and shows what would be applied."""

from localsalt.modules.state import applying, control, requests, showing

__all__ = ["applying", "control", "requests", "showing"]
