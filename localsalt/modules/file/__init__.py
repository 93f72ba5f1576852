"""Reads and changes files. The `file` states are built on the same parts."""

from localsalt.modules.file import backups, changing, editing, finding, flags, patching, reading

__all__ = ["backups", "changing", "editing", "finding", "flags", "patching", "reading"]
