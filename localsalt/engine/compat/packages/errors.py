"""How the download of a tree's packages can fail."""

from __future__ import annotations

from localsalt.core.errors import CommandError, CompileError


class DownloadError(CommandError):
    """One try for one wheel has failed."""

    def __init__(self, cause: str, *, is_costly: bool = False, is_passing: bool = False) -> None:
        super().__init__(cause)
        self.is_costly = is_costly  # some or all of the wheel has come, and is of no use
        self.is_passing = is_passing  # the line or the server is at fault, and not the commit


class NotYetError(CompileError):
    """A wheel has yet to arrive, which says nothing about the commit."""
