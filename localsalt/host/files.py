"""The one door through which a file on the host changes.

Every change resolves its path with `resolve` and then opens it one folder at a time without
following links, so a user who owns one of those folders cannot steer root elsewhere.
"""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

from localsalt.errors import HostError

CHUNK = 1 << 20
_MOST_LINKS = 40
_ACCESS_ACL = "system.posix_acl_access"
_NO_FOLLOW = os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
# The folder takes no new file, but the old one may be writable: /sys, or a read-only /etc.
_CANNOT_STAGE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOENT)


class Attributes(NamedTuple):
    """None keeps what the file has, or gives a new one the usual default."""

    uid: int | None = None
    gid: int | None = None
    mode: int | None = None


KEEP = Attributes()


def attributes_of(status: os.stat_result) -> Attributes:
    return Attributes(status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode))


def status(path: str, follow_symlinks: bool = True) -> os.stat_result | None:
    """None if there is nothing at `path`."""
    try:
        return os.stat(path, follow_symlinks=follow_symlinks)
    except (FileNotFoundError, NotADirectoryError):
        return None


def read_text(path: str) -> str | None:
    """None if there is no such file. `write` restores any bytes that were not UTF-8."""
    try:
        with open(path, encoding="utf-8", errors="surrogateescape", newline="") as stream:
            return stream.read()
    except (FileNotFoundError, NotADirectoryError):
        return None


def read_chunks(path: str) -> Iterator[bytes]:
    with open(path, "rb", buffering=0) as stream:
        while chunk := stream.read(CHUNK):
            yield chunk


def resolve(path: str, follow_symlinks: bool = True, _depth: int = 0) -> str:
    """Like `realpath`, but root refuses another user's link to what that user does not own.

    Without `follow_symlinks` the last part of the path is left as it is.
    """
    if "\0" in path:
        raise HostError(f"the path {path!r} holds a NUL character")
    if _depth > _MOST_LINKS:
        raise HostError(f"{path}: the symlinks form a loop")
    parts = [
        part for part in (path if path[:1] == "/" else f"{os.getcwd()}/{path}").split("/") if part
    ]
    real = "/"
    for number, part in enumerate(parts, 1):
        real = os.path.normpath(os.path.join(real, part))
        if (follow_symlinks or number < len(parts)) and os.path.islink(real):
            real = _follow(real, _depth + 1)
    return real


def _follow(link: str, depth: int) -> str:
    with _closing(os.open(link, os.O_PATH | os.O_NOFOLLOW)) as descriptor:
        owner, text = os.fstat(descriptor).st_uid, os.readlink("", dir_fd=descriptor)
    target = resolve(os.path.join(os.path.dirname(link), text), True, depth)
    if owner == 0 or os.geteuid() != 0:
        return target
    folder = os.stat(os.path.dirname(link))
    if folder.st_uid == 0 and not folder.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        return target  # whoever owns it, only root can have put it there
    nearest = target
    while (found := status(nearest)) is None:
        nearest = os.path.dirname(nearest)
    if found.st_uid != owner:
        raise HostError(
            f"not following {link}: user {owner} owns the symlink, but not {nearest}, "
            "to which it leads"
        )
    return target


@contextlib.contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _place(path: str, follow_symlinks: bool = False) -> Iterator[tuple[int, str]]:
    """A descriptor of the folder that holds `path`, and its name in there."""
    *folders, name = resolve(path, follow_symlinks).split("/")
    flags = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW
    descriptor = os.open("/", flags)
    try:
        for folder in folders[1:]:
            above, descriptor = descriptor, os.open(folder, flags, dir_fd=descriptor)
            os.close(above)
        yield descriptor, name or "."
    except OSError as error:
        if error.filename is not None and not os.path.isabs(str(error.filename)):
            error.filename = path
        raise
    finally:
        os.close(descriptor)


def _look(folder: int, name: str) -> os.stat_result | None:
    try:
        return os.stat(name, dir_fd=folder, follow_symlinks=False)
    except FileNotFoundError:
        return None


def _staged_name(name: str) -> str:
    return f".{name[:50]}.{os.urandom(4).hex()}.localsalt"


def write(
    path: str,
    content: str | bytes | Iterable[bytes],
    attributes: Attributes = KEEP,
    follow_symlinks: bool = True,
    in_place: bool = False,
) -> None:
    """Replace the file, or what it links to, so that no reader sees half of it.

    `in_place` gives that up, to keep the inode and so any hard links.
    """
    if isinstance(content, str):
        content = content.encode(errors="surrogateescape")
    chunks = [content] if isinstance(content, bytes) else content
    try:
        with _place(path, follow_symlinks) as (folder, name):
            old = _look(folder, name)
            if old is not None and stat.S_ISLNK(old.st_mode):
                old = None
            if old is not None and not stat.S_ISREG(old.st_mode):
                raise HostError(f"cannot write {path}: it is not a regular file")
            if in_place and old is not None:
                _overwrite(folder, name, _spooled(chunks), attributes)
            else:
                _write(folder, name, chunks, old, attributes)
    except OSError as error:
        raise HostError(f"cannot write {path}: {error.strerror or error}") from None


def _write(
    folder: int, name: str, chunks: Iterable[bytes], old: os.stat_result | None, wanted: Attributes
) -> None:
    staged = _staged_name(name)
    private = old is not None or wanted.mode is not None
    try:
        descriptor, named = _create(folder, staged, 0o600 if private else 0o666)
    except OSError as error:
        if old is None or error.errno not in _CANNOT_STAGE:
            raise
        _overwrite(folder, name, _spooled(chunks), wanted)
        return
    try:
        with open(descriptor, "r+b") as stream:
            stream.writelines(chunks)
            stream.flush()
            _inherit(descriptor, folder, name, old, wanted)
            os.fsync(descriptor)
            if not named:
                os.link(f"/proc/self/fd/{descriptor}", staged, dst_dir_fd=folder)
            try:
                os.replace(staged, name, src_dir_fd=folder, dst_dir_fd=folder)
            except OSError as error:
                if error.errno != errno.EBUSY:  # a bind mount, such as /etc/hosts in a container
                    raise
                _overwrite(folder, name, stream, wanted)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(staged, dir_fd=folder)


def _create(folder: int, name: str, mode: int) -> tuple[int, bool]:
    """A new file, and whether it has its name yet: without one, a crash leaves nothing behind."""
    if os.path.isdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            return os.open(".", os.O_RDWR | os.O_TMPFILE, mode, dir_fd=folder), False
    return os.open(name, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder), True


def _inherit(
    descriptor: int, folder: int, name: str, old: os.stat_result | None, wanted: Attributes
) -> None:
    if old is not None:
        pairs = zip(wanted, attributes_of(old), strict=True)
        wanted = Attributes(*(kept if given is None else given for given, kept in pairs))
    # In this order: chown drops file capabilities, and an ACL would overwrite the mode.
    _set_open(descriptor, wanted._replace(mode=None))
    if old is not None:
        _copy_xattrs(folder, name, descriptor)
    _set_open(descriptor, Attributes(mode=wanted.mode))


def _copy_xattrs(folder: int, name: str, target: int) -> None:
    """ACLs and SELinux labels are extended attributes too."""
    with contextlib.suppress(OSError):
        os.removexattr(target, _ACCESS_ACL)  # handed down by the folder; the old file's counts
    with _if_allowed(), _closing(os.open(name, _NO_FOLLOW, dir_fd=folder)) as source:
        for key in os.listxattr(source):
            with _if_allowed():
                os.setxattr(target, key, os.getxattr(source, key))


@contextlib.contextmanager
def _if_allowed() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOTSUP, errno.EPERM, errno.EACCES):
            raise


def _spooled(chunks: Iterable[bytes]) -> IO[bytes]:
    import tempfile

    spool = tempfile.SpooledTemporaryFile(CHUNK)  # noqa: SIM115 - `_overwrite` closes it
    for chunk in chunks:
        spool.write(chunk)
    return spool


def _overwrite(folder: int, name: str, source: IO[bytes], wanted: Attributes) -> None:
    with source, open(os.open(name, os.O_WRONLY | _NO_FOLLOW, dir_fd=folder), "wb") as stream:
        _reserve(stream.fileno(), source.seek(0, os.SEEK_END))
        _set_open(stream.fileno(), wanted)
        source.seek(0)
        stream.writelines(iter(lambda: source.read(CHUNK), b""))
        stream.flush()
        try:
            stream.truncate()
            os.fsync(stream.fileno())
        except OSError as error:
            if error.errno != errno.EINVAL:  # /proc has no size and no disk
                raise


def _reserve(descriptor: int, size: int) -> None:
    """Find out that the disk is full while the old content is still whole."""
    before = os.fstat(descriptor).st_size
    if size <= before or not os.fstatvfs(descriptor).f_blocks:
        return
    try:
        os.posix_fallocate(descriptor, before, size - before)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            os.ftruncate(descriptor, before)
            raise


def _set_open(descriptor: int, wanted: Attributes) -> None:
    now = os.fstat(descriptor)
    uid = now.st_uid if wanted.uid is None else wanted.uid
    gid = now.st_gid if wanted.gid is None else wanted.gid
    mode = stat.S_IMODE(now.st_mode) if wanted.mode is None else wanted.mode
    if (uid, gid) != (now.st_uid, now.st_gid):
        os.fchown(descriptor, uid, gid)
        now = os.fstat(descriptor)  # it has dropped any setuid bit
    if mode != stat.S_IMODE(now.st_mode):
        os.fchmod(descriptor, mode)


def _set(folder: int, name: str, wanted: Attributes) -> None:
    if wanted == KEEP:
        return
    kind = os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode
    if stat.S_ISREG(kind) or stat.S_ISDIR(kind):
        with (
            contextlib.suppress(PermissionError),  # its owner may change a file that it cannot read
            _closing(os.open(name, _NO_FOLLOW, dir_fd=folder)) as descriptor,
        ):
            _set_open(descriptor, wanted)
            return
    uid, gid, mode = wanted
    if uid is not None or gid is not None:
        owner = (-1 if uid is None else uid, -1 if gid is None else gid)
        os.chown(name, *owner, dir_fd=folder, follow_symlinks=False)
    if mode is not None and not stat.S_ISLNK(kind):
        try:
            os.chmod(name, mode, dir_fd=folder, follow_symlinks=False)
        except (NotImplementedError, ValueError):  # an old C library, or no /proc
            raise OSError(errno.ENOTSUP, "its mode cannot be set safely here", name) from None


def set_attributes(path: str, attributes: Attributes, follow_symlinks: bool = True) -> None:
    """A new owner leaves the mode as it was. A link has no mode of its own."""
    with _place(path, follow_symlinks) as (folder, name):
        _set(folder, name, attributes)


def set_times(path: str, accessed: float, modified: float, follow_symlinks: bool = True) -> None:
    with _place(path, follow_symlinks) as (folder, name):
        os.utime(name, (accessed, modified), dir_fd=folder, follow_symlinks=False)


def set_flags(path: str, request: int, flags: bytes) -> None:
    """Set what chattr(1) sets, by the ioctl `request`."""
    import fcntl

    with (
        _place(path, follow_symlinks=True) as (folder, name),
        _closing(os.open(name, _NO_FOLLOW, dir_fd=folder)) as descriptor,
    ):
        fcntl.ioctl(descriptor, request, flags)


def make_folders(path: str, attributes: Attributes = KEEP) -> None:
    """Make `path` and its missing parents; only those made get the attributes."""
    missing = []
    path = os.path.abspath(path)
    while not os.path.isdir(path):
        missing.append(path)
        path = os.path.dirname(path)
    for made in reversed(missing):
        with _place(made) as (folder, name):
            try:
                os.mkdir(name, 0o777 if attributes.mode is None else 0o700, dir_fd=folder)
            except FileExistsError:
                if not os.path.isdir(made):
                    raise
            _set(folder, name, attributes)


def make_node(path: str, kind: int, device: int, attributes: Attributes = KEEP) -> None:
    """Make a named pipe or a device; `kind` is `stat.S_IFIFO`, `S_IFCHR` or `S_IFBLK`."""
    with _place(path) as (folder, name):
        os.mknod(name, kind | 0o600, device, dir_fd=folder)
        _set(folder, name, attributes)


def symlink(path: str, target: str) -> None:
    """Point `path` at `target`, replacing a file or link in one step."""
    with _place(path) as (folder, name), _staging(folder, name) as staged:
        os.symlink(target, staged, dir_fd=folder)


def hardlink(path: str, target: str) -> None:
    """Make `path` another name of `target`, replacing a file or link in one step."""
    with (
        _place(target, follow_symlinks=True) as (source, original),
        _place(path) as (folder, name),
        _staging(folder, name) as staged,
    ):
        os.link(original, staged, src_dir_fd=source, dst_dir_fd=folder, follow_symlinks=False)


@contextlib.contextmanager
def _staging(folder: int, name: str) -> Iterator[str]:
    staged = _staged_name(name)
    try:
        yield staged
        os.replace(staged, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(staged, dir_fd=folder)


def copy(source: str, path: str, attributes: Attributes = KEEP) -> None:
    """Copy a file, a link as a link, or a whole folder, with modes and times.

    `attributes` apply to everything copied, but their mode to files alone.
    """
    found = os.lstat(source)
    mode = stat.S_IMODE(found.st_mode)
    if stat.S_ISLNK(found.st_mode):
        symlink(path, os.readlink(source))
        set_attributes(path, attributes, follow_symlinks=False)
    elif stat.S_ISDIR(found.st_mode):
        names = os.listdir(source)
        make_folders(path, Attributes(mode=0o700))
        for name in names:
            copy(os.path.join(source, name), os.path.join(path, name), attributes)
        set_attributes(path, attributes._replace(mode=mode))
    else:
        own = attributes if attributes.mode is not None else attributes._replace(mode=mode)
        if stat.S_ISREG(found.st_mode):
            write(path, _read_placed(source), own, follow_symlinks=False)
        else:
            make_node(path, stat.S_IFMT(found.st_mode), found.st_rdev, own)
    set_times(path, found.st_atime, found.st_mtime, follow_symlinks=False)


def _read_placed(path: str) -> Iterator[bytes]:
    with _place(path) as (folder, name), _closing(os.open(name, _NO_FOLLOW, dir_fd=folder)) as file:
        yield from iter(lambda: os.read(file, CHUNK), b"")


def rename(source: str, path: str, across_devices: bool = True) -> None:
    """Move `source` to `path`, replacing a file or link there."""
    try:
        with _place(source) as (old_folder, old), _place(path) as (folder, name):
            os.replace(old, name, src_dir_fd=old_folder, dst_dir_fd=folder)
    except OSError as error:
        if error.errno != errno.EXDEV or not across_devices:
            raise
        _move_across(source, path)


@contextlib.contextmanager
def staged_beside(path: str) -> Iterator[str]:
    """A free name in the same folder. Whatever is left under it is removed."""
    folder, name = os.path.split(path.rstrip("/"))
    staged = os.path.join(folder, _staged_name(name))
    try:
        yield staged
    finally:
        remove(staged)


def _move_across(source: str, path: str) -> None:
    with staged_beside(path) as staged:
        copy(source, staged)
        if os.geteuid() == 0:
            for below in ["", *(entry.removeprefix(source) for entry, _ in walk(source))]:
                set_attributes(staged + below, attributes_of(os.lstat(source + below)), False)
        rename(staged, path, across_devices=False)
    remove(source)


def walk(top: str, depth: int | None = None) -> Iterator[tuple[str, os.stat_result]]:
    """Everything up to `depth` levels below a folder, parents first. No link is followed."""
    waiting = [(top, 0)] if os.path.isdir(top) and not os.path.islink(top) else []
    while waiting:
        folder, level = waiting.pop()
        if depth is not None and level >= depth:
            continue
        try:
            names = sorted(os.listdir(folder))
        except (FileNotFoundError, NotADirectoryError):
            continue
        for name in names:
            path = os.path.join(folder, name)
            if found := status(path, follow_symlinks=False):
                yield path, found
                if stat.S_ISDIR(found.st_mode):
                    waiting.append((path, level + 1))


def remove(path: str) -> None:
    """Remove a file, a link or a whole folder, if it exists."""
    if not os.path.lexists(path):
        return
    with _place(path) as (folder, name):
        if name == ".":
            raise HostError(f"will not remove {path}: it is the root folder")
        found = _look(folder, name)
        if found is not None and stat.S_ISDIR(found.st_mode):
            import shutil

            shutil.rmtree(name, dir_fd=folder)
        else:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(name, dir_fd=folder)


def remove_empty_folder(path: str) -> None:
    with _place(path) as (folder, name):
        os.rmdir(name, dir_fd=folder)
