"""Reads and changes files. The `file` states are built on the same parts."""

from localsalt.core.registry import parts_on_demand

# These are imported on demand, since the states need only a few of them.
__all__ = [
    "backups",
    "changing",
    "editing",
    "finding",
    "flags",
    "labelling",
    "managing",
    "patching",
    "reading",
]
__getattr__ = parts_on_demand(__name__, __all__)
