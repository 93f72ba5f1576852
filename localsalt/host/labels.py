"""Asks SELinux's policy for a file's label, through the host's own libselinux.

It is imported only where SELinux is on.
"""

from __future__ import annotations

import ctypes
import errno
import logging
import os
from functools import cache

log = logging.getLogger(__name__)

XATTR = "security.selinux"
_FILE_CONTEXTS = 0  # the backend that `selabel_open` calls SELABEL_CTX_FILE


def of(file: int | str) -> str:
    """The label of an open file, or of a path. A link has its own."""
    value = os.getxattr(file, XATTR, follow_symlinks=isinstance(file, int))
    return value.rstrip(b"\0").decode()


def put(file: int | str, label: str) -> None:
    os.setxattr(file, XATTR, label.encode() + b"\0", follow_symlinks=isinstance(file, int))


def give_default(file: int | str, path: str) -> None:
    """Give a new file the label that the policy has for `path`.

    It keeps the one from its folder if the policy has none, or if that is of a type which
    restorecon leaves alone too, as in a container's volume.
    """
    policy = _policy()
    mode = os.stat(file, follow_symlinks=isinstance(file, int)).st_mode
    if policy is None or (label := policy.label_for(path, mode)) is None:
        return
    try:
        inherited = of(file)
        if inherited != label and not policy.is_customizable(inherited):
            put(file, label)
    except OSError as error:
        _pass_over(path, error)


def hand_on(old: str, new: str) -> None:
    """Give `new` the label of the file that it is to replace."""
    try:
        put(new, of(old))
    except OSError as error:
        _pass_over(os.path.basename(old), error)


def _pass_over(path: str, error: OSError) -> None:
    """A label never fails a write: the commit at hand may be the one that mends the policy."""
    if error.errno != errno.ENOTSUP:  # the file system has one label for all, as vfat has
        log.warning("cannot give %s its SELinux label: %s", path, error.strerror)


class _Policy:
    """The rules for file contexts, which are read again when they have changed."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        library.selabel_open.restype = ctypes.c_void_p
        library.selinux_file_context_path.restype = ctypes.c_char_p
        self._folder = os.path.dirname(library.selinux_file_context_path())
        self._rules = ctypes.c_void_p()
        self._read_at: int | None = None

    def label_for(self, path: str, mode: int) -> str | None:
        self._refresh()
        found = ctypes.c_char_p()
        lookup = self._library.selabel_lookup_raw
        if not self._rules or lookup(self._rules, ctypes.byref(found), os.fsencode(path), mode):
            return None
        label = (found.value or b"").decode()
        self._library.freecon(found)
        return label

    def is_customizable(self, label: str) -> bool:
        return bool(self._library.is_context_customizable(label.encode()) > 0)

    def _refresh(self) -> None:
        # semanage renames new files into this folder, even in the middle of a run.
        changed_at = os.stat(self._folder).st_mtime_ns if os.path.isdir(self._folder) else None
        if changed_at == self._read_at:
            return
        if self._rules:
            self._library.selabel_close(self._rules)
        self._rules = ctypes.c_void_p(self._library.selabel_open(_FILE_CONTEXTS, None, 0))
        self._read_at = changed_at


@cache
def _policy() -> _Policy | None:
    """None in a container or an image that only sees its host's SELinux."""
    try:
        library = ctypes.CDLL("libselinux.so.1")
    except OSError:
        return None
    return _Policy(library) if library.is_selinux_enabled() > 0 else None
