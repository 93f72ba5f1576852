"""Turns what users write for paths, modes and owners into what the host needs."""

from __future__ import annotations

import os
import stat
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.outcome import Changes
from localsalt.core.tuples import NamedTuple
from localsalt.host import accounts
from localsalt.host.files import Attributes

Account = str | int | None


def absolute(path: Any) -> str:
    """`path` with `~` expanded; it must be absolute."""
    expanded = os.path.expanduser(path) if isinstance(path, str) else ""
    if not expanded.startswith("/") or "\0" in expanded:
        raise UsageError(f"{path!r} is not an absolute path")
    return expanded


def parse_mode(value: Any) -> int | None:
    """The digits are octal however they were written: `644`, `0644`, `'0644'` or `0o644`."""
    if value is None or value is False or value == "":
        return None
    digits = str(value).strip("\"'").removeprefix("0o")
    if not digits or digits.strip("01234567") or int(digits, 8) > 0o7777:
        raise UsageError(f"{value!r} is not a mode: write up to four octal digits, such as '0644'")
    return int(digits, 8)


def mode_text(mode: int) -> str:
    return f"{stat.S_IMODE(mode):04o}"


def words(options: Any) -> list[str]:
    """The options of a program, given as a list or as a shell would split them."""
    import shlex

    try:
        return list(
            map(str, options if isinstance(options, list) else shlex.split(str(options or "")))
        )
    except ValueError as error:
        raise UsageError(f"{options!r} cannot be split into words: {error}") from None


def umask() -> int:
    current = os.umask(0o077)
    os.umask(current)
    return current


def _account(value: Any) -> Account:
    if value is None or value is False or value == "":
        return None
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise UsageError(f"{value!r} is not the name or number of a user or group")
    return value


class Permissions(NamedTuple):
    """An owner and mode that are asked for; None is whatever the file has."""

    user: Account = None
    group: Account = None
    mode: int | None = None

    @classmethod
    def given(cls, user: Any = None, group: Any = None, mode: Any = None) -> Permissions:
        return cls(_account(user), _account(group), parse_mode(mode))

    def differences(self, ctx: Context, status: os.stat_result) -> Changes:
        """In Salt's form. An account that does not exist yet differs from any."""
        user, group, mode = self
        found: Changes = {}
        if user is not None and status.st_uid != ctx.fact(
            ("uid", user), lambda: accounts.find_uid(user)
        ):
            found["user"] = user
        if group is not None and status.st_gid != ctx.fact(
            ("gid", group), lambda: accounts.find_gid(group)
        ):
            found["group"] = group
        if mode not in (None, stat.S_IMODE(status.st_mode)) and not stat.S_ISLNK(status.st_mode):
            found["mode"] = mode_text(mode or 0)
        return found

    def attributes(self) -> Attributes:
        """Raises if an account does not exist."""
        uid = None if self.user is None else accounts.uid(self.user)
        return Attributes(uid, None if self.group is None else accounts.gid(self.group), self.mode)


class Owner(NamedTuple):
    """The arguments that name an owner.

    Arguments:
        user: The owner, by name or number.
        group: The group, by name or number.
        owner: An older name for `user`.
    """

    user: Account = None
    group: Account = None
    owner: Account = None

    def with_mode(self, mode: Any = None) -> Permissions:
        user = self.owner if _account(self.user) is None else self.user
        return Permissions.given(user, self.group, mode)
