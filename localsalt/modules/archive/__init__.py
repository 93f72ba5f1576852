"""Listing, unpacking and making tar and zip archives."""

from localsalt.modules.archive import functions

__all__ = ["functions"]
