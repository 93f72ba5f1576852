"""Password files for HTTP basic authentication. Hashes come from Apache's `htpasswd`."""

from __future__ import annotations

import os
import re
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import CommandError, UsageError
from localsalt.core.registry import function
from localsalt.host import accounts, commands, files
from localsalt.modules import _lines

_HASH_OPTIONS = re.compile(r"[mBdsp25]*")
_WRONG_PASSWORD = 3  # a status of htpasswd


def _user(user: str) -> str:
    text = _lines.one_line("a user name", user)
    if not text or ":" in text or text.startswith(("-", "#")):
        raise UsageError(f"{user!r} is not a valid user name")
    return text


def _typed(password: str) -> str:
    if any(character in password for character in "\n\r\0"):
        raise UsageError("a password must be a single line")
    return f"{password}\n"


def _indexes(lines: list[str], user: str) -> list[int]:
    start = f"{_user(user)}:"
    return [index for index, line in enumerate(lines) if line.startswith(start)]


def hash_flags(options: str | None) -> list[str]:
    letters = (options or "").removeprefix("-")
    if not _HASH_OPTIONS.fullmatch(letters):
        raise UsageError(f"the options are htpasswd's m, B, d, s, p, 2 or 5, not {options!r}")
    return [f"-{letter}" for letter in letters]


def has_user(pwfile: str, user: str) -> bool:
    return bool(_indexes(_lines.read(pwfile), user))


@function
def useradd(
    ctx: Context, pwfile: str, user: str, password: str, opts: str = "", runas: str | None = None
) -> dict[str, Any]:
    """Add a user, or change their password. A new file belongs to `runas`.

    `opts` chooses the hash, by htpasswd's letter: `B` is bcrypt, and the default is `m`.
    """
    argv = ["htpasswd", "-n", "-i", *hash_flags(opts), _user(user)]
    entry = commands.check(argv, stdin=_typed(password)).strip("\n")
    lines = _lines.read(pwfile)
    known = _indexes(lines, user)
    owner = files.KEEP
    if runas and not os.path.exists(pwfile):
        account = accounts.user(runas)
        owner = files.Attributes(account.pw_uid, account.pw_gid)
    _lines.write(ctx, pwfile, _lines.replaced(lines, known, [entry]), owner)
    said = f"{'Changed the password of' if known else 'Added'} {user}"
    return {"retcode": 0, "stdout": "", "stderr": said}


@function
def userdel(
    ctx: Context, pwfile: str, user: str, runas: str | None = None, all_results: bool = False
) -> dict[str, Any] | list[str]:
    """Remove a user. The file keeps its owner, whoever `runas` is."""
    lines = _lines.read(pwfile)
    if known := _indexes(lines, user):
        _lines.write(ctx, pwfile, _lines.replaced(lines, known, []))
    said = f"Removed {user}" if known else f"{pwfile} has no user {user}"
    return {"retcode": 0, "stdout": "", "stderr": said} if all_results else [said]


@function
def verify(
    ctx: Context, pwfile: str, user: str, password: str, opts: str = "", runas: str | None = None
) -> bool:
    """Whether this is the user's password. With `opts: p`, the file holds it as plain text."""
    lines = _lines.read(pwfile)
    if not (known := _indexes(lines, user)):
        return False
    if "-p" in hash_flags(opts):
        return lines[known[0]].partition(":")[2] == password
    argv = ["htpasswd", "-v", "-i", os.path.abspath(pwfile), _user(user)]
    done = commands.run(argv, stdin=_typed(password), runas=runas)
    if done.retcode not in (0, _WRONG_PASSWORD):
        raise CommandError(f"htpasswd cannot check {pwfile}: {done.stderr.strip()}")
    return done.retcode == 0
