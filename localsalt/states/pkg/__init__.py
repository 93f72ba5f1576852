"""Packages, with apt or dnf."""

from localsalt.states.pkg import holding, installing, removing, upgrading

__all__ = ["holding", "installing", "removing", "upgrading"]
