"""The files that one run sees: layers of trees, for each environment."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, Protocol, runtime_checkable

from localsalt.core.errors import Location, SourceError
from localsalt.core.tuples import NamedTuple


class Pin(NamedTuple):
    """The commit at which a run sees one Git source. A run's pins are its *revision*."""

    url: str  # without credentials
    ref: str
    commit: str
    stale: str | None = None  # why the cache stands in for the remote, and how old it is


class UnavailableError(SourceError):
    """A layer has the path but cannot serve it. That is an error unless another layer can."""

    paths: Sequence[str] = ()  # what a listing left out


class SourceFile(Protocol):
    """A file in a tree, with symlinks followed."""

    @property
    def origin(self) -> str:
        """What to call it in a message: a path on disk, or a path in a named repository."""

    @property
    def mode(self) -> int:
        """Permission bits."""

    @property
    def size(self) -> int: ...

    def read(self) -> bytes: ...

    def chunks(self) -> Iterator[bytes]:
        """The content in pieces, for files too large to hold."""


class Entry(NamedTuple):
    """One line of a listing. A symlink has the kind of what it leads to, and its `link` text."""

    path: str
    kind: Literal["file", "folder", "dangling"]
    link: str | None = None


class Tree(Protocol):
    """One layer. Paths are normalised, and relative to its top."""

    def find(self, path: str) -> SourceFile | None: ...

    def walk(self, folder: str) -> Iterator[Entry]:
        """Everything below `folder` (the top is ""), following symlinks to folders."""


@runtime_checkable
class Awaited(Protocol):
    """A layer whose files have not come, so that nobody knows which it has."""

    def insist(self) -> None:
        """Try to get the files. Raises an `UnavailableError` if they cannot be had."""


class PackageList(NamedTuple):
    """The requirements file that `python:` in localsalt.yaml names."""

    top: Tree  # the whole repository
    path: str
    named_at: Location
    commit: str = ""  # empty for a folder


class Snapshot:
    """The first layer that has a path serves it."""

    packages: PackageList | None = None  # what a state tree's own Python may import

    def __init__(self, saltenvs: Sequence[str], layers: Callable[[str], Sequence[Tree]]) -> None:
        self.saltenvs = list(saltenvs)  # the configured ones; others may be asked for by name
        self._make_layers = layers
        self._layers: dict[str, Sequence[Tree]] = {}

    def layers(self, saltenv: str) -> Sequence[Tree]:
        """Empty if there is no such environment."""
        if saltenv not in self._layers:
            self._layers[saltenv] = self._make_layers(saltenv)
        return self._layers[saltenv]

    def find(self, path: str, saltenv: str) -> SourceFile | None:
        found = self._first([path], saltenv)
        return found[1] if found else None

    def lists(self, path: str, saltenv: str) -> bool:
        """False where `find` is costly, and a listing that may lag behind lacks the path."""
        return True

    def walk(self, folder: str, saltenv: str) -> list[Entry]:
        """Everything below `folder`, sorted by path."""
        entries: dict[str, Entry] = {}
        gaps = []
        for layer in self.layers(saltenv):
            try:
                for entry in layer.walk(normalise(folder)):
                    entries.setdefault(entry.path, entry)
            except UnavailableError as error:
                gaps += [(f"{path}/", error) for path in error.paths]
        for prefix, gap in gaps:
            if not any(path.startswith(prefix) for path in entries):
                raise gap
        return [entries[path] for path in sorted(entries)]

    def find_sls(self, sls: str, saltenv: str) -> tuple[str, SourceFile] | None:
        """The path and file of a dotted SLS name."""
        stem = sls.replace(".", "/")
        paths = [f"{stem}.sls", f"{stem}/init.sls"]
        if found := self._first(paths, saltenv):
            return found
        gaps = []
        for layer in (it for it in self.layers(saltenv) if isinstance(it, Awaited)):
            try:
                layer.insist()
            except UnavailableError as error:
                gaps.append(error)
                continue
            if found := self._first(paths, saltenv):
                return found
        if gaps:
            cause = f"{gaps[0].cause}; and the SLS {sls!r} is nowhere else"
            raise UnavailableError(cause, gaps[0].location)
        return None

    def _first(self, paths: Sequence[str], saltenv: str) -> tuple[str, SourceFile] | None:
        gap = None
        tried = list(map(normalise, paths))
        if len(tried) > 1:
            tried.sort(key=lambda path: not self.lists(path, saltenv))
        for path in tried:
            for layer in self.layers(saltenv):
                try:
                    if found := layer.find(path):
                        return path, found
                except UnavailableError as error:
                    gap = gap or error
        if gap:
            raise gap
        return None

    def sls_names(self, saltenv: str) -> list[str]:
        paths = (entry.path for entry in self.walk("", saltenv) if entry.kind == "file")
        stems = (path[:-4].removesuffix("/init") for path in paths if path.endswith(".sls"))
        return sorted({stem.replace("/", ".") for stem in stems})


def stacked(snapshots: Sequence[Snapshot]) -> Snapshot:
    """The layers of each in turn."""
    saltenvs = dict.fromkeys(name for snapshot in snapshots for name in snapshot.saltenvs)
    return Snapshot(
        list(saltenvs) or ["base"],
        lambda saltenv: [layer for snapshot in snapshots for layer in snapshot.layers(saltenv)],
    )


def normalise(path: str) -> str:
    clean = posixpath.normpath(path.lstrip("/") or ".")
    if clean == ".." or clean.startswith("../") or "\0" in clean:
        raise SourceError(f"the path {path!r} leads out of the file tree")
    return "" if clean == "." else clean


def parse_url(url: str, saltenv: str) -> tuple[str, str]:
    """The path and environment of `salt://path?saltenv=name`. `salt://|path` means the same."""
    path, _, named = url.removeprefix("salt://").partition("?saltenv=")
    if url.startswith("salt://|"):  # it keeps Salt from taking a `?` in the name for a query
        path = path[1:]
    return path, named or saltenv
