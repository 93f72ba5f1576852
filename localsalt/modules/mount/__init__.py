"""Mounts, swap and /etc/fstab."""

from localsalt.modules.mount import running, table

__all__ = ["running", "table"]
