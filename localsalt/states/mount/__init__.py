"""Mounts, swap and /etc/fstab. In an image only the table is written."""

from localsalt.states.mount import entries, mounting

__all__ = ["entries", "mounting"]
