"""Temporary files that a kill does not leave behind.

One in memory ends with its process. The names of those on disk are listed, for the next run to
remove.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

SUFFIX = ".localsalt"
_MFD_CLOEXEC = 1
_lists: list[str] = []


def in_memory(label: str) -> int:
    """The descriptor of a new, empty file that has no path and needs no disk."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create(label)
    # A Python that was built against an old C library lacks it, as conda-forge's does.
    import ctypes

    libc = ctypes.CDLL(None, use_errno=True)
    descriptor: int = libc.memfd_create(os.fsencode(label), _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


@contextlib.contextmanager
def listed_in(path: str) -> Iterator[None]:
    """Within the block, `note` adds to the list at `path`. With no such call, none is written."""
    _lists.append(path)
    try:
        yield
    finally:
        _lists.remove(path)


def note(folder: int | str, name: str) -> None:
    """Call before `name` is made in `folder`, which is a path or a descriptor."""
    for path in _lists:
        with contextlib.suppress(OSError):  # a full disk must not stop the change
            if isinstance(folder, int):
                folder = os.readlink(f"/proc/self/fd/{folder}")
            descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            try:
                os.write(descriptor, os.fsencode(os.path.abspath(f"{folder}/{name}")) + b"\0")
            finally:
                os.close(descriptor)


def left_over(path: str) -> list[str]:
    """The temporary files in the list at `path` that are still there."""
    with open(path, "rb") as stream:
        listed = os.fsdecode(stream.read()).split("\0")
    return [name for name in listed if name.endswith(SUFFIX) and os.path.lexists(name)]
