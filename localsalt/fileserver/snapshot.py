"""The files that one run sees: layers of trees, for each environment."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple, Protocol

from localsalt.errors import SourceError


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


class Snapshot:
    """The first layer that has a path serves it."""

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
        path = normalise(path)
        for layer in self.layers(saltenv):
            if found := layer.find(path):
                return found
        return None

    def walk(self, folder: str, saltenv: str) -> list[Entry]:
        """Everything below `folder`, sorted by path."""
        entries: dict[str, Entry] = {}
        for layer in self.layers(saltenv):
            for entry in layer.walk(normalise(folder)):
                entries.setdefault(entry.path, entry)
        return [entries[path] for path in sorted(entries)]

    def find_sls(self, sls: str, saltenv: str) -> tuple[str, SourceFile] | None:
        """The path and file of a dotted SLS name."""
        stem = sls.replace(".", "/")
        for path in (f"{stem}.sls", f"{stem}/init.sls"):
            if found := self.find(path, saltenv):
                return normalise(path), found
        return None

    def sls_names(self, saltenv: str) -> list[str]:
        paths = (entry.path for entry in self.walk("", saltenv) if entry.kind == "file")
        stems = (path[:-4].removesuffix("/init") for path in paths if path.endswith(".sls"))
        return sorted({stem.replace("/", ".") for stem in stems})


def normalise(path: str) -> str:
    clean = posixpath.normpath(path.lstrip("/") or ".")
    if clean == ".." or clean.startswith("../") or "\0" in clean:
        raise SourceError(f"the path {path!r} leads out of the file tree")
    return "" if clean == "." else clean


def parse_url(url: str, saltenv: str) -> tuple[str, str]:
    """The path and environment of `salt://path?saltenv=name`."""
    path, _, named = url.removeprefix("salt://").partition("?saltenv=")
    return path, named or saltenv
