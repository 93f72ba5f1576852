"""The kernel's notices of changes to files. Nothing here blocks."""

from __future__ import annotations

import ctypes
import errno
import os
import struct
from collections.abc import Iterable
from typing import NamedTuple

MASKS = {
    "access": 0x1,
    "modify": 0x2,
    "attrib": 0x4,
    "close_write": 0x8,
    "close_nowrite": 0x10,
    "open": 0x20,
    "moved_from": 0x40,
    "moved_to": 0x80,
    "create": 0x100,
    "delete": 0x200,
    "delete_self": 0x400,
    "move_self": 0x800,
    "unmount": 0x2000,
    "q_overflow": 0x4000,
    "ignored": 0x8000,
    "onlydir": 0x1000000,
    "dont_follow": 0x2000000,
    "excl_unlink": 0x4000000,
    "mask_add": 0x20000000,
    "isdir": 0x40000000,
    "oneshot": 0x80000000,
}
_HEADER = struct.Struct("iIII")
_LIMITS = {
    errno.ENOSPC: "the limit fs.inotify.max_user_watches is reached",
    errno.EMFILE: "the limit fs.inotify.max_user_instances, or that of open files, is reached",
}


def mask_of(names: Iterable[str]) -> int:
    """Raises KeyError for a name that is not in `MASKS`."""
    return sum({MASKS[name] for name in names})


class Notice(NamedTuple):
    watch: int
    mask: int
    cookie: int  # shared by the two halves of a rename
    name: str  # within the watched folder; empty for the watched thing itself

    @property
    def names(self) -> list[str]:
        return [name for name, bit in MASKS.items() if self.mask & bit]

    @property
    def overflow(self) -> bool:
        """The kernel's queue was full, so notices were lost. `watch` is -1."""
        return bool(self.mask & MASKS["q_overflow"])

    @property
    def ended(self) -> bool:
        """The watch is no more: it was removed, or what it watched was."""
        return bool(self.mask & MASKS["ignored"])


class Inotify:
    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None, use_errno=True)
        self.descriptor = _checked(self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))

    def add(self, path: str, mask: int) -> int:
        """The watch's number, which is the same for every path to one file. Raises OSError."""
        add = self._libc.inotify_add_watch
        return _checked(add(self.descriptor, os.fsencode(path), ctypes.c_uint32(mask)), path)

    def remove(self, watch: int) -> None:
        """A watch that has ended already is no error."""
        self._libc.inotify_rm_watch(self.descriptor, watch)

    def read(self) -> list[Notice]:
        """Up to 64 kB of notices; the descriptor stays readable if there are more."""
        try:
            data = os.read(self.descriptor, 65536)
        except BlockingIOError:
            return []
        notices, at = [], 0
        while at < len(data):
            watch, mask, cookie, length = _HEADER.unpack_from(data, at)
            at += _HEADER.size + length
            name = os.fsdecode(data[at - length : at].rstrip(b"\0"))
            notices.append(Notice(watch, mask, cookie, name))
        return notices

    def close(self) -> None:
        if self.descriptor >= 0:
            os.close(self.descriptor)
            self.descriptor = -1


def _checked(result: int, path: str | None = None) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, _LIMITS.get(number) or os.strerror(number), path)
    return result
