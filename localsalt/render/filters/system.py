"""Filters that look at paths, files and users on this host."""

from __future__ import annotations

import codecs
import os
import pwd

from localsalt.host import commands

_PRINTABLE = bytes(range(32, 127)) + b"\n\r\t\f\b"
_MOST_UNPRINTABLE = 0.3


def path_join(*parts: str, use_posixpath: bool = False) -> str:
    """Unlike in Python, a part with a leading slash does not discard those before it."""
    first, *rest = map(os.path.normpath, parts)
    return os.path.normpath(os.path.join(first, *(part.lstrip("/") for part in rest)))


def which(exe: str | None = None) -> str | None:
    return commands.which(exe) if exe else None


def get_uid(user: str | None = None) -> int | None:
    try:
        return os.geteuid() if user is None else pwd.getpwnam(user).pw_uid
    except KeyError:
        return None


def is_empty(filename: str) -> bool:
    return os.path.exists(filename) and os.path.getsize(filename) == 0


def is_text_file(path: str, blocksize: int = 512) -> bool:
    return _starts_as_binary(path, blocksize) is False


def is_bin_file(path: str) -> bool:
    return _starts_as_binary(path, 2048) is True


def _starts_as_binary(path: str, size: int) -> bool | None:
    """None if it is not a file that can be read."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return None
    with open(path, "rb") as stream:
        return looks_binary(stream.read(size))


def looks_binary(start: bytes) -> bool:
    odd = start.translate(None, _PRINTABLE)
    try:
        codecs.getincrementaldecoder("utf-8")().decode(start)
        odd = bytes(byte for byte in odd if byte < 128)
    except UnicodeDecodeError:
        pass
    return b"\0" in start or len(odd) > _MOST_UNPRINTABLE * len(start)


def list_files(directory: str) -> list[str]:
    """The folder, and every file and folder below it."""
    found, seen = [directory], set()
    for folder, folders, files in os.walk(directory, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:  # a link has led back here
            folders.clear()
            continue
        seen.add(real)
        found += [os.path.join(folder, name) for name in folders + files]
    return sorted(found)
