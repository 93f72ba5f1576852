"""Layers made from other layers."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from localsalt.core.tuples import NamedTuple
from localsalt.fileserver.snapshot import Entry, SourceFile, Tree, UnavailableError


class Mounted(NamedTuple):
    """`tree`, seen below `mountpoint`."""

    tree: Tree
    mountpoint: str

    def find(self, path: str) -> SourceFile | None:
        inner = path.removeprefix(f"{self.mountpoint}/")
        return self.tree.find(inner) if inner != path else None

    def walk(self, folder: str) -> Iterator[Entry]:
        prefix, start = f"{self.mountpoint}/", f"{folder}/" if folder else ""
        if not prefix.startswith(start) and not start.startswith(prefix):
            return
        for end in range(len(start), len(prefix)):
            if prefix[end] == "/":
                yield Entry(prefix[:end], "folder")
        try:
            for entry in self.tree.walk(folder[len(prefix) :]):
                yield entry._replace(path=prefix + entry.path)
        except UnavailableError as error:
            error.paths = [prefix + path for path in error.paths]
            raise


def mounted(tree: Tree, mountpoint: str) -> Tree:
    return Mounted(tree, mountpoint) if mountpoint else tree


class Without(NamedTuple):
    """`tree` less some of its folders."""

    tree: Tree
    hidden: Collection[str]

    def find(self, path: str) -> SourceFile | None:
        return self.tree.find(path) if self._shows(path) else None

    def walk(self, folder: str) -> Iterator[Entry]:
        if self._shows(folder):
            yield from (entry for entry in self.tree.walk(folder) if self._shows(entry.path))

    def _shows(self, path: str) -> bool:
        for folder in self.hidden:
            if path.startswith(folder) and path[len(folder) : len(folder) + 1] in ("", "/"):
                return False
        return True


class Unavailable(NamedTuple):
    """Stands for a folder that cannot be served, to say why when it is asked for."""

    name: str
    error: UnavailableError

    def find(self, path: str) -> None:
        if path.partition("/")[0] == self.name:
            raise self.error

    def walk(self, folder: str) -> Iterator[Entry]:
        if folder.partition("/")[0] == self.name:
            self.error.paths = [folder]
            raise self.error
        return iter(())
