"""The one door through which a file on the host changes."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Iterable
from typing import NamedTuple

from localsalt.errors import HostError


class Attributes(NamedTuple):
    """None keeps what the file has, or gives a new one the usual default."""

    uid: int | None = None
    gid: int | None = None
    mode: int | None = None


KEEP = Attributes()


def read_text(path: str) -> str | None:
    """None if there is no such file. `write` restores any bytes that were not UTF-8."""
    try:
        with open(path, encoding="utf-8", errors="surrogateescape", newline="") as stream:
            return stream.read()
    except (FileNotFoundError, NotADirectoryError):
        return None


def write(path: str, content: str | bytes | Iterable[bytes], attributes: Attributes = KEEP) -> None:
    """Replace the file, or what it links to, so that no reader sees half of it."""
    if isinstance(content, str):
        content = content.encode(errors="surrogateescape")
    target = os.path.realpath(path)
    folder, name = os.path.split(target)
    staged = os.path.join(folder, f".{name[:100]}.{os.urandom(4).hex()}.localsalt")
    try:
        _stage(staged, [content] if isinstance(content, bytes) else content, target, attributes)
        try:
            os.replace(staged, target)
        except OSError as error:
            if error.errno != errno.EBUSY:  # a bind mount, such as /etc/hosts in a container
                raise
            _overwrite(target, staged, attributes)
    except OSError as error:
        raise HostError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with contextlib.suppress(OSError):
            os.unlink(staged)


def set_attributes(path: str, attributes: Attributes, follow_symlinks: bool = True) -> None:
    uid, gid, mode = attributes
    if uid is not None or gid is not None:
        owner = (-1 if uid is None else uid, -1 if gid is None else gid)
        os.chown(path, *owner, follow_symlinks=follow_symlinks)
    if mode is not None and (follow_symlinks or not os.path.islink(path)):
        os.chmod(path, mode)


def make_folders(path: str, attributes: Attributes = KEEP) -> None:
    """Make `path` and its missing parents; only those made get the attributes."""
    missing = []
    path = os.path.abspath(path)
    while not os.path.isdir(path):
        missing.append(path)
        path = os.path.dirname(path)
    for folder in reversed(missing):
        try:
            os.mkdir(folder, 0o777 if attributes.mode is None else 0o700)
        except FileExistsError:
            if not os.path.isdir(folder):
                raise
        set_attributes(folder, attributes)


def symlink(path: str, target: str) -> None:
    """Point `path` at `target`, replacing a file or link in one step."""
    staged = f"{path}.{os.urandom(4).hex()}.localsalt"
    os.symlink(target, staged)
    try:
        os.replace(staged, path)
    except OSError:
        os.unlink(staged)
        raise


def remove(path: str) -> None:
    """Remove a file, a link or a whole folder, if it exists."""
    if os.path.isdir(path) and not os.path.islink(path):
        import shutil

        shutil.rmtree(path)
    else:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)


def _stage(staged: str, chunks: Iterable[bytes], target: str, attributes: Attributes) -> None:
    try:
        old = os.stat(target)
    except FileNotFoundError:
        old = None
    private = old is not None or attributes.mode is not None
    descriptor = os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666)
    with open(descriptor, "wb") as stream:
        for chunk in chunks:
            stream.write(chunk)
        stream.flush()
        if old is not None:
            attributes = Attributes(
                old.st_uid if attributes.uid is None else attributes.uid,
                old.st_gid if attributes.gid is None else attributes.gid,
                stat.S_IMODE(old.st_mode) if attributes.mode is None else attributes.mode,
            )
        # In this order: chown drops file capabilities, and an ACL would overwrite the mode.
        set_attributes(staged, attributes._replace(mode=None))
        if old is not None:
            _copy_xattrs(target, staged)
        set_attributes(staged, Attributes(mode=attributes.mode))
        os.fsync(descriptor)


def _copy_xattrs(source: str, target: str) -> None:
    """ACLs and SELinux labels are extended attributes too."""
    try:
        for name in os.listxattr(source):
            os.setxattr(target, name, os.getxattr(source, name))
    except OSError as error:
        if error.errno not in (errno.ENOTSUP, errno.EPERM):
            raise


def _overwrite(target: str, staged: str, attributes: Attributes) -> None:
    import shutil

    set_attributes(target, attributes)
    with open(staged, "rb") as source, open(target, "r+b") as stream:
        shutil.copyfileobj(source, stream)
        stream.truncate()
        stream.flush()
        os.fsync(stream.fileno())
