"""The one door through which a file on the host changes. Each path is opened by `paths.place`."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import IO, TYPE_CHECKING

from localsalt.core.errors import HostError
from localsalt.core.tuples import NamedTuple
from localsalt.host import tempfiles, write_behind
from localsalt.host.paths import CHUNK as CHUNK
from localsalt.host.paths import NO_FOLLOW, closing, open_regular, place
from localsalt.host.paths import read_chunks as read_chunks
from localsalt.host.paths import read_regular as read_regular
from localsalt.host.paths import read_text as read_text
from localsalt.host.paths import resolve as resolve
from localsalt.host.paths import status as status
from localsalt.host.paths import walk as walk

if TYPE_CHECKING:
    from localsalt.host.undo_journal import UndoJournal

SELINUX = "/sys/fs/selinux"
_LABEL = "security.selinux"
_ACCESS_ACL = "system.posix_acl_access"
# The folder takes no new file, but the old one may be writable: /sys, or a read-only /etc.
_CANNOT_STAGE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOENT)


class Attributes(NamedTuple):
    """None keeps what the file has, or gives a new one the usual default."""

    uid: int | None = None
    gid: int | None = None
    mode: int | None = None


KEEP = Attributes()
_journals: list[UndoJournal] = []
_observers: list[Callable[[str], None]] = []
_final_paths: dict[str, str] = {}  # where each name from `staged_beside` is bound for
# The files last written, as they were before anybody else could open them.
written: deque[os.stat_result] = deque(maxlen=5000)


@contextlib.contextmanager
def journalled(journal: UndoJournal) -> Iterator[None]:
    """Within the block, what a change replaces is first saved in `journal`."""
    _journals.append(journal)
    try:
        yield
    finally:
        _journals.remove(journal)


def open_journals() -> list[UndoJournal]:
    """The journals that `journalled` has in force."""
    return list(_journals)


@contextlib.contextmanager
def observed(observer: Callable[[str], None]) -> Iterator[None]:
    """Within the block, `observer` is given each real path before it is written or removed."""
    _observers.append(observer)
    try:
        yield
    finally:
        _observers.remove(observer)


def _changing(
    path: str, follow_symlinks: bool = False, content: bool = True
) -> contextlib.AbstractContextManager[tuple[int, str]]:
    """`place`, for a path that is about to change."""
    for journal in _journals:
        journal.note(resolve(path, follow_symlinks), content)
    for observer in _observers if content else ():
        observer(resolve(path, follow_symlinks))
    return place(path, follow_symlinks)


@cache
def has_selinux() -> bool:
    """Whether SELinux is on, be it permissive. Only a reboot changes that."""
    return os.path.exists(f"{SELINUX}/enforce")


def _label_new(folder: int, name: str, draft: int | str | None = None) -> None:
    """Where SELinux is on, give a new file, or its `draft`, the policy's label for that name."""
    if not has_selinux():
        return
    from localsalt.host import labels

    real = os.path.join(os.readlink(f"/proc/self/fd/{folder}"), name)
    for staged, final in _final_paths.items():
        if f"{real}/".startswith(f"{staged}/"):
            real = final + real.removeprefix(staged)
    labels.give_default(_within(folder, name) if draft is None else draft, real)


def _within(folder: int, name: str) -> str:
    """A path to a name in an open folder, for calls that take no `dir_fd`."""
    return f"/proc/self/fd/{folder}/{name}"


def attributes_of(status: os.stat_result) -> Attributes:
    return Attributes(status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode))


def _look(folder: int, name: str) -> os.stat_result | None:
    try:
        return os.stat(name, dir_fd=folder, follow_symlinks=False)
    except FileNotFoundError:
        return None


def _staged_name(folder: int | str, name: str) -> str:
    staged = f".{name[:50]}.{os.urandom(4).hex()}{tempfiles.SUFFIX}"
    tempfiles.note(folder, staged)
    return staged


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
    chunks = _as_chunks(content)
    try:
        with _changing(path, follow_symlinks) as (folder, name):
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


def append(path: str, content: bytes) -> None:
    """Add to the end of a file that exists, or of what it links to."""
    flags = os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        with (
            _changing(path, True) as (folder, name),
            open(os.open(name, flags, dir_fd=folder), "ab") as stream,
        ):
            if not stat.S_ISREG(os.fstat(stream.fileno()).st_mode):
                raise HostError(f"cannot add to {path}: it is not a regular file")
            stream.write(content)
    except OSError as error:
        raise HostError(f"cannot add to {path}: {error.strerror or error}") from None


def write_own(
    path: str, content: str | bytes | Iterable[bytes], *, sync: bool = True, replace: bool = True
) -> None:
    """`write`, for a file of localsalt's own: it appears whole and private, or not at all.

    It is no change to the host, so neither the undo journal nor `written` hears of it. Without
    `sync` it never waits for the disk. Without `replace`, a name that is taken raises
    `FileExistsError`. Other faults of the disk are raised as `OSError` too.
    """
    with place(path) as (folder, name), _Draft(folder, name, 0o600) as draft:
        draft.fill(_as_chunks(content))
        _set_open(draft.descriptor, Attributes(mode=0o600))  # whatever the umask
        if sync:
            os.fsync(draft.descriptor)
        draft.publish(replace)


def sync_folder(path: str) -> None:
    """Make a new name in a folder outlast a power cut."""
    with contextlib.suppress(OSError), closing(os.open(path, os.O_DIRECTORY)) as descriptor:
        os.fsync(descriptor)


def _as_chunks(content: str | bytes | Iterable[bytes]) -> Iterable[bytes]:
    if isinstance(content, str):
        content = content.encode(errors="surrogateescape")
    return [content] if isinstance(content, bytes) else content


class _Draft:
    """A new file, which takes its name in one step once it is whole. Otherwise it is removed."""

    def __init__(self, folder: int, name: str, mode: int) -> None:
        self._folder = folder
        self._name = name
        self._staged = _staged_name(folder, name)
        self.descriptor, self._is_named = _create(folder, self._staged, mode)
        self.stream = open(self.descriptor, "r+b")  # noqa: SIM115 - `__exit__` closes it

    def __enter__(self) -> _Draft:
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._staged, dir_fd=self._folder)
        self.stream.close()

    def fill(self, chunks: Iterable[bytes]) -> None:
        write_behind.write_all(self.stream, chunks)

    def publish(self, replace: bool = True) -> None:
        folder = self._folder
        if not self._is_named:
            os.link(f"/proc/self/fd/{self.descriptor}", self._staged, dst_dir_fd=folder)
        # Unlike a rename, a link fails if the name is taken.
        give_name = os.replace if replace else os.link
        give_name(self._staged, self._name, src_dir_fd=folder, dst_dir_fd=folder)


def _write(
    folder: int, name: str, chunks: Iterable[bytes], old: os.stat_result | None, wanted: Attributes
) -> None:
    private = old is not None or wanted.mode is not None
    try:
        draft = _Draft(folder, name, 0o600 if private else 0o666)
    except OSError as error:
        if old is None or error.errno not in _CANNOT_STAGE:
            raise
        _overwrite(folder, name, _spooled(chunks), wanted)
        return
    with draft:
        draft.fill(chunks)
        if old is None:
            _label_new(folder, name, draft.descriptor)
        _inherit(draft.descriptor, folder, name, old, wanted)
        os.fsync(draft.descriptor)
        written.append(os.fstat(draft.descriptor))
        try:
            draft.publish()
        except OSError as error:
            if error.errno != errno.EBUSY:  # a bind mount, such as /etc/hosts in a container
                raise
            written.pop()
            _overwrite(folder, name, draft.stream, wanted)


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
    with _if_allowed(), closing(os.open(name, NO_FOLLOW, dir_fd=folder)) as source:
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
    with source, open(os.open(name, os.O_WRONLY | NO_FOLLOW, dir_fd=folder), "wb") as stream:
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
            closing(os.open(name, NO_FOLLOW, dir_fd=folder)) as descriptor,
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
    with _changing(path, follow_symlinks, content=False) as (folder, name):
        _set(folder, name, attributes)


def set_times(path: str, accessed: float, modified: float, follow_symlinks: bool = True) -> None:
    with place(path, follow_symlinks) as (folder, name):
        os.utime(name, (accessed, modified), dir_fd=folder, follow_symlinks=False)


def set_xattrs(path: str, wanted: Mapping[str, bytes]) -> None:
    """Give `path` these extended attributes, and drop its others but for a label."""
    with _changing(path, content=False) as (folder, name), _if_allowed():
        here = _within(folder, name)
        for key in set(os.listxattr(here, follow_symlinks=False)) - {*wanted, _LABEL}:
            os.removexattr(here, key, follow_symlinks=False)
        for key, value in wanted.items():
            os.setxattr(here, key, value, follow_symlinks=False)


def set_label(path: str, label: str) -> None:
    """Give a file, or what it links to, an SELinux label."""
    from localsalt.host import labels

    with _changing(path, follow_symlinks=True, content=False) as (folder, name):
        labels.put(_within(folder, name), label)


def set_flags(path: str, request: int, flags: bytes) -> None:
    """Set what chattr(1) sets, by the ioctl `request`."""
    import fcntl

    with (
        place(path, follow_symlinks=True) as (folder, name),
        closing(os.open(name, NO_FOLLOW, dir_fd=folder)) as descriptor,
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
        with _changing(made) as (folder, name):
            try:
                os.mkdir(name, 0o777 if attributes.mode is None else 0o700, dir_fd=folder)
                _label_new(folder, name)
            except FileExistsError:
                if not os.path.isdir(made):
                    raise
            _set(folder, name, attributes)


def make_node(path: str, kind: int, device: int, attributes: Attributes = KEEP) -> None:
    """Make a named pipe or a device; `kind` is `stat.S_IFIFO`, `S_IFCHR` or `S_IFBLK`."""
    with _changing(path) as (folder, name):
        os.mknod(name, kind | 0o600, device, dir_fd=folder)
        _label_new(folder, name)
        _set(folder, name, attributes)


def symlink(path: str, target: str) -> None:
    """Point `path` at `target`, replacing a file or link in one step."""
    with _changing(path) as (folder, name), _staging(folder, name) as staged:
        os.symlink(target, staged, dir_fd=folder)
        if has_selinux() and os.path.islink(_within(folder, name)):
            from localsalt.host import labels

            labels.hand_on(_within(folder, name), _within(folder, staged))
        else:
            _label_new(folder, name, _within(folder, staged))


def hardlink(path: str, target: str) -> None:
    """Make `path` another name of `target`, replacing a file or link in one step."""
    with (
        place(target, follow_symlinks=True) as (source, original),
        _changing(path) as (folder, name),
        _staging(folder, name) as staged,
    ):
        os.link(original, staged, src_dir_fd=source, dst_dir_fd=folder, follow_symlinks=False)


@contextlib.contextmanager
def _staging(folder: int, name: str) -> Iterator[str]:
    staged = _staged_name(folder, name)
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
            write(path, _chunks_of(source), own, follow_symlinks=False)
        else:
            make_node(path, stat.S_IFMT(found.st_mode), found.st_rdev, own)
    set_times(path, found.st_atime, found.st_mtime, follow_symlinks=False)


def _chunks_of(path: str) -> Iterator[bytes]:
    with open_regular(path, follow_symlinks=False) as stream:
        yield from iter(lambda: stream.read(CHUNK), b"")


def rename(source: str, path: str, across_devices: bool = True) -> None:
    """Move `source` to `path`, replacing a file or link there."""
    for journal in _journals:
        journal.note_move(resolve(source, False), resolve(path, False))
    try:
        with _changing(source) as (old_folder, old), _changing(path) as (folder, name):
            os.replace(old, name, src_dir_fd=old_folder, dst_dir_fd=folder)
    except OSError as error:
        if error.errno != errno.EXDEV or not across_devices:
            raise
        _move_across(source, path)


@contextlib.contextmanager
def staged_beside(path: str) -> Iterator[str]:
    """A free name in the same folder. Whatever is left under it is removed."""
    folder, name = os.path.split(path.rstrip("/"))
    staged = os.path.join(folder, _staged_name(folder, name))
    real = resolve(staged, follow_symlinks=False)
    _final_paths[real] = os.path.join(os.path.dirname(real), name)
    try:
        yield staged
    finally:
        del _final_paths[real]
        remove(staged)


def _move_across(source: str, path: str) -> None:
    with staged_beside(path) as staged:
        copy(source, staged)
        if os.geteuid() == 0:
            for below in ["", *(entry.removeprefix(source) for entry, _ in walk(source))]:
                set_attributes(staged + below, attributes_of(os.lstat(source + below)), False)
        rename(staged, path, across_devices=False)
    remove(source)


def remove(path: str) -> None:
    """Remove a file, a link or a whole folder, if it exists."""
    if not os.path.lexists(path):
        return
    with _changing(path) as (folder, name):
        if name == ".":
            raise HostError(f"will not remove {path}: it is the root folder")
        found = _look(folder, name)
        if found is not None and stat.S_ISDIR(found.st_mode):
            import shutil

            for journal in _journals:
                journal.note_tree(resolve(path, False))
            shutil.rmtree(name, dir_fd=folder)
        else:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(name, dir_fd=folder)


def unlink(path: str) -> None:
    """Remove a file or a link, and never a folder."""
    with _changing(path) as (folder, name):
        os.unlink(name, dir_fd=folder)


def remove_empty_folder(path: str) -> None:
    with _changing(path) as (folder, name):
        os.rmdir(name, dir_fd=folder)
