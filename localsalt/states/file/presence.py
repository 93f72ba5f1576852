"""States about whether a path exists."""

from __future__ import annotations

import os

from localsalt.context import Context
from localsalt.host import files
from localsalt.modules.file.arguments import absolute
from localsalt.outcome import Converged, Failed, Outcome, Pending
from localsalt.registry import state


@state
def absent(ctx: Context, name: str) -> Outcome:
    """Remove a file, a link, or a folder with all that it holds."""
    path = absolute(name)
    if not os.path.lexists(path):
        return Converged(f"File {path} is not present")
    if files.resolve(path, follow_symlinks=False) == "/":
        return Failed("the root folder will not be removed")
    return Pending({"removed": path}, lambda: files.remove(path), f"remove {path}")


@state
def exists(ctx: Context, name: str) -> Outcome:
    """Fail unless the path exists."""
    if os.path.exists(os.path.expanduser(name)):
        return Converged(f"Path {name} exists")
    return Failed(f"{name} does not exist")


@state
def missing(ctx: Context, name: str) -> Outcome:
    """Fail if the path exists."""
    if os.path.exists(os.path.expanduser(name)):
        return Failed(f"{name} exists")
    return Converged(f"Path {name} is missing")
