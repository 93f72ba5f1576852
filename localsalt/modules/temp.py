"""Temporary files and folders, which are the caller's to remove."""

from __future__ import annotations

import os
import tempfile

from localsalt.core.context import Context
from localsalt.core.registry import function


@function
def dir_(ctx: Context, suffix: str = "", prefix: str = "tmp", parent: str | None = None) -> str:
    """Make an empty private folder, in `parent` or the usual place, and return its path."""
    return tempfile.mkdtemp(str(suffix), str(prefix), parent)


@function
def file(ctx: Context, suffix: str = "", prefix: str = "tmp", parent: str | None = None) -> str:
    """Make an empty private file, in `parent` or the usual place, and return its path."""
    descriptor, path = tempfile.mkstemp(str(suffix), str(prefix), parent)
    os.close(descriptor)
    return path
