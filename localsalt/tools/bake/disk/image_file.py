"""Reads and writes the files of disks. Unfinished ones have no name, so a kill leaves nothing."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import stat
import struct
import tempfile
from collections.abc import Iterator

from localsalt.core.errors import Location, UsageError
from localsalt.host import commands, files

QCOW2, RAW = "qcow2", "raw"
_LOCK, _WRITERS_BYTE = struct.Struct("hhqqi4x"), 101  # `struct flock`
_OTHER_FORMATS = {b"\xfd7zXZ": "xz", b"\x1f\x8b\x08": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_OTHER_FORMATS |= {b"KDMV": "VMDK", b"vhdxfile": "VHDX", b"conectix": "VHD", b"<<< ": "VDI"}


def format_of(path: str) -> str:
    with open(path, "rb") as stream:
        start = stream.read(8)
    for magic, name in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise UsageError(f"this is {name}; turn it into a raw or qcow2 disk", Location(path))
    return QCOW2 if start.startswith(b"QFI\xfb") else RAW


def has_snapshots(path: str) -> bool:
    argv = ["qemu-img", "info", "--output=json", "-f", QCOW2, os.path.abspath(path)]
    return bool(json.loads(commands.check(argv)).get("snapshots"))


def backing_files(path: str) -> list[str]:
    """The files from which a qcow2 takes what it does not hold itself."""
    argv = ["qemu-img", "info", "--output=json", "--backing-chain", "--force-share", "-f", QCOW2]
    chain = json.loads(commands.check([*argv, os.path.abspath(path)]))
    return [os.path.realpath(link["filename"]) for link in chain[1:]]


def is_written_by_qemu(file: int) -> bool:
    """QEMU locks one byte of a disk for each thing that it does to it."""
    asked = _LOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, _WRITERS_BYTE, 1, 0)
    try:
        return bool(_LOCK.unpack(fcntl.fcntl(file, fcntl.F_GETLK, asked))[0] != fcntl.F_UNLCK)
    except OSError:  # the file system has no locks
        return False


def path_of(file: int) -> str:
    """The path by which a program opens a file that it is passed."""
    return f"/proc/self/fd/{file}"


def run_on(argv: list[str], *passed: int, stdin: str | None = None) -> str:
    """Run a program that works on these open files, and ends if we do."""
    return commands.check(argv, pass_fds=passed, stdin=stdin, dies_with_us=True)


@contextlib.contextmanager
def unnamed_file(folder: str) -> Iterator[int]:
    try:
        file = os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o600)
    except OSError:  # not every file system can do that
        file, name = tempfile.mkstemp(dir=folder)
        os.unlink(name)
    try:
        yield file
    finally:
        os.close(file)


def read_into(file: int, path: str) -> None:
    """Fill `file` with the raw content of the disk at `path`."""
    if format_of(path) == QCOW2:
        run_on(_convert(os.path.abspath(path), QCOW2, path_of(file), RAW), file)
    else:
        run_on(_copy(os.path.abspath(path), path_of(file)), file)


def save(raw: int, path: str, kind: str, attributes: files.Attributes) -> None:
    """Give the disk its name, in one step. Until then, a file of that name stays as it was."""
    with contextlib.ExitStack() as stack:
        file = raw
        if kind == QCOW2:
            file = stack.enter_context(unnamed_file(os.path.dirname(path)))
            run_on(_convert(path_of(raw), RAW, path_of(file), QCOW2), raw, file)
        os.fsync(file)
        staged = stack.enter_context(files.staged_beside(path))
        try:
            os.link(path_of(file), staged, src_dir_fd=file)  # with a folder, Python follows links
        except OSError:  # it was made with a name, which it cannot get back
            run_on(_copy(path_of(file), staged), file)
            commands.check(["sync", staged])
        with contextlib.suppress(PermissionError):  # some file systems have no owners
            files.set_attributes(staged, attributes)
        os.rename(staged, path)


def attributes_for(original: str, is_secret: bool) -> files.Attributes:
    """The original's owner and mode. A copy is writable, and private if it holds secrets."""
    found = os.stat(original)
    mode = 0o600 if is_secret else stat.S_IMODE(found.st_mode) | stat.S_IWUSR
    return files.attributes_of(found)._replace(mode=mode)


def _convert(source: str, source_kind: str, target: str, target_kind: str) -> list[str]:
    return ["qemu-img", "convert", "-f", source_kind, "-O", target_kind, source, target]


def _copy(source: str, target: str) -> list[str]:
    return ["cp", "--reflink=auto", "--sparse=always", source, target]
