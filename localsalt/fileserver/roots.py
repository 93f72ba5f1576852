"""A folder on this host as a layer: `file_roots` and `pillar_roots`."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from localsalt.data import as_list
from localsalt.errors import Location, SourceError
from localsalt.fileserver.snapshot import Entry, Snapshot, Tree

_CHUNK = 1 << 20


class DiskFile(NamedTuple):
    origin: str
    mode: int
    size: int

    def read(self) -> bytes:
        return b"".join(self.chunks())

    def chunks(self) -> Iterator[bytes]:
        try:
            with open(self.origin, "rb") as stream:
                while chunk := stream.read(_CHUNK):
                    yield chunk
        except OSError as error:
            raise SourceError(f"cannot be read: {error.strerror}", Location(self.origin)) from None


def disk_file(path: str) -> DiskFile | None:
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise SourceError(f"cannot be read: {error.strerror}", Location(path)) from None
    if not stat.S_ISREG(status.st_mode):
        return None
    return DiskFile(path, stat.S_IMODE(status.st_mode), status.st_size)


class Folder:
    """One that does not exist is just empty."""

    def __init__(self, top: str) -> None:
        self.top = os.path.abspath(top)

    def find(self, path: str) -> DiskFile | None:
        return disk_file(os.path.join(self.top, path))

    def walk(self, folder: str) -> Iterator[Entry]:
        return self._walk(folder, frozenset())

    def _walk(self, folder: str, above: frozenset[str]) -> Iterator[Entry]:
        real = os.path.realpath(os.path.join(self.top, folder))
        if real in above or not os.path.isdir(real):
            return
        for item in list(os.scandir(real)):
            if item.name == ".git":
                continue
            path = os.path.join(folder, item.name)
            link = os.readlink(item.path) if item.is_symlink() else None
            if os.path.isdir(item.path):
                yield Entry(path, "folder", link)
                yield from self._walk(path, above | {real})
            else:
                yield Entry(path, "file" if os.path.isfile(item.path) else "dangling", link)


def folders_for(roots: Mapping[str, Any], saltenv: str) -> list[Tree]:
    """The layers of one environment; `__env__` stands for any that is not listed."""
    listed = {str(name): folders for name, folders in roots.items()}
    tops = as_list(listed.get(saltenv, listed.get("__env__")))
    return [Folder(top) for pattern in tops for top in _expand(pattern.replace("__env__", saltenv))]


def _expand(pattern: str) -> list[str]:
    if not any(wildcard in pattern for wildcard in "*?["):
        return [pattern]
    import glob

    return sorted(glob.glob(pattern)) or [pattern]


def roots_snapshot(roots: Mapping[str, Any]) -> Snapshot:
    saltenvs = [str(name) for name in roots if name != "__env__"] or ["base"]
    return Snapshot(saltenvs, lambda saltenv: folders_for(roots, saltenv))
