"""Packages and their repositories, with apt or dnf."""

from localsalt.modules.pkg import changing, queries

__all__ = ["changing", "queries"]
