"""A folder on this host as a layer: `file_roots` and `pillar_roots`."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from localsalt.core.config import Config
from localsalt.core.data import as_list
from localsalt.core.errors import Location, SourceError
from localsalt.core.tuples import NamedTuple
from localsalt.fileserver.snapshot import Entry, Snapshot

_CHUNK = 1 << 20


class DiskFile(NamedTuple):
    origin: str
    mode: int
    size: int

    def read(self) -> bytes:
        try:
            with open(self.origin, "rb", buffering=0) as stream:
                return stream.read()
        except OSError as error:
            raise self._unreadable(error) from None

    def chunks(self) -> Iterator[bytes]:
        try:
            with open(self.origin, "rb") as stream:
                while chunk := stream.read(_CHUNK):
                    yield chunk
        except OSError as error:
            raise self._unreadable(error) from None

    def _unreadable(self, error: OSError) -> SourceError:
        return SourceError(f"cannot be read: {error.strerror}", Location(self.origin))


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

    def __init__(self, top: str, follow_links: bool = True) -> None:
        self.top = os.path.abspath(top)
        self.follow_links = follow_links  # if not: no link out of `top`, no listing through one

    def find(self, path: str) -> DiskFile | None:
        path = os.path.join(self.top, path)
        if self.follow_links or os.path.realpath(path).startswith(os.path.realpath(self.top) + "/"):
            return disk_file(path)
        return None

    def walk(self, folder: str) -> Iterator[Entry]:
        return self._walk(folder, frozenset())

    def _walk(self, folder: str, above: frozenset[str]) -> Iterator[Entry]:
        real = os.path.realpath(os.path.join(self.top, folder))
        if real in above or not os.path.isdir(real):
            return
        try:
            items = list(os.scandir(real))
        except OSError as error:
            raise SourceError(f"cannot be read: {error.strerror}", Location(real)) from None
        for item in items:
            if item.name == ".git":
                continue
            path = os.path.join(folder, item.name)
            link = os.readlink(item.path) if item.is_symlink() else None
            if os.path.isdir(item.path):
                yield Entry(path, "folder", link)
                if self.follow_links or link is None:
                    yield from self._walk(path, above | {real})
            else:
                yield Entry(path, "file" if os.path.isfile(item.path) else "dangling", link)


class _Filtered(NamedTuple):
    """A folder under `file_ignore_glob`, `file_ignore_regex` and `fileserver_ignoresymlinks`."""

    folder: Folder
    ignored: Sequence[re.Pattern[str]]
    lists_links: bool

    def find(self, path: str) -> DiskFile | None:
        return None if self._ignores(f"{self.folder.top}/{path}") else self.folder.find(path)

    def walk(self, folder: str) -> Iterator[Entry]:
        for entry in self.folder.walk(folder):
            hidden = self._ignores(entry.path) or self._ignores(f"{self.folder.top}/{entry.path}")
            if not hidden and (self.lists_links or entry.link is None):
                yield entry

    def _ignores(self, path: str) -> bool:
        return any(pattern.search(path) for pattern in self.ignored)


def is_root(layer: object) -> bool:
    """Whether a layer is a folder of `file_roots` or `pillar_roots`, and no part of a revision."""
    return isinstance(layer, Folder | _Filtered)


def folders_for(roots: Mapping[str, Any], saltenv: str) -> list[Folder]:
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


def file_roots_snapshot(config: Config) -> Snapshot:
    """`file_roots`, with the options that in Salt apply to that back end alone."""
    roots = config["file_roots"]
    plain = roots_snapshot(roots)
    ignored = _ignore_patterns(config)
    follow, lists = config["fileserver_followsymlinks"], not config["fileserver_ignoresymlinks"]
    if follow and lists and not ignored:
        return plain
    return Snapshot(
        plain.saltenvs,
        lambda saltenv: [
            _Filtered(Folder(folder.top, follow), ignored, lists)
            for folder in folders_for(roots, saltenv)
        ],
    )


def _ignore_patterns(config: Config) -> list[re.Pattern[str]]:
    from fnmatch import translate

    globs = [rf"\A{translate(str(glob))}" for glob in as_list(config["file_ignore_glob"])]
    try:
        return [re.compile(str(text)) for text in globs + as_list(config["file_ignore_regex"])]
    except re.error as error:
        cause = f"file_ignore_regex: {error.pattern!r} is not a regular expression: {error}"
        raise config.error(cause, "file_ignore_regex") from None
