"""Packages, with apt or dnf.

Arguments:
    name: The package. It may be a glob, or have an architecture, as in `libc6:i386` or
        `glibc.i686`.
"""

from localsalt.states.pkg import holding, installing, removing, upgrading

__all__ = ["holding", "installing", "removing", "upgrading"]
