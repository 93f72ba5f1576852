"""A time counts only if the run did the work."""

import hashlib
import os
import re
import stat
from pathlib import Path


class Invalid(Exception):
    """A run did something other than what its row measures."""


def require(condition, problem):
    if not condition:
        raise Invalid(problem)


def listing(top):
    """Type, mode, owner and content of everything below `top`."""
    return {str(path.relative_to(top)): _describe(path) for path in Path(top).rglob("*")}


def _describe(path):
    status = path.lstat()
    content = os.readlink(path) if path.is_symlink() else None
    if stat.S_ISREG(status.st_mode):
        with open(path, "rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
    return stat.filemode(status.st_mode), status.st_uid, status.st_gid, content


def stamps(top):
    """These differ after a file is written, even with the content that it had."""
    found = {str(path.relative_to(top)): path.lstat() for path in Path(top).rglob("*")}
    return {
        name: (status.st_ino, status.st_mtime_ns, status.st_mode, status.st_uid, status.st_gid)
        for name, status in found.items()
    }


def require_same(one, other, problem):
    require(one or other, f"{problem}: there is nothing to compare")
    differing = sorted(name for name in one | other if one.get(name) != other.get(name))
    shown = [f"{name}: {one.get(name)} against {other.get(name)}" for name in differing[:5]]
    require(not differing, "\n  ".join([f"{problem}, {len(differing)} in all:", *shown]))


def require_summary(output, states, changes):
    """The run's own summary: all of `states` succeeded, with or without `changes`."""
    found = re.search(r"^Succeeded: +(\d+)( \(changed=\d+\))?\nFailed: +0$", output, re.MULTILINE)
    wanted = f"{states} good states and {'some' if changes else 'no'} changes"
    as_wanted = found and (int(found[1]), bool(found[2])) == (states, changes)
    require(as_wanted, f"expected {wanted}, but the output ends:\n{output[-1500:]}")
