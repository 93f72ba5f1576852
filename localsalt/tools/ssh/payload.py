"""What a host is sent, as the host uses it. It is held in memory only."""

from __future__ import annotations

import pickle
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from localsalt.core.errors import Location, SourceError
from localsalt.core.redact import Secrets, keyed_leaves
from localsalt.fileserver.snapshot import Entry, Snapshot


class Enroll(NamedTuple):
    """The options of `localsalt enroll`. `files` has the content of those that name a file."""

    options: dict[str, Any]
    files: dict[str, bytes]


class Pillar(NamedTuple):
    data: dict[str, Any]
    texts: list[str]  # the secrets that stand somewhere in it
    leaves: list[int]  # the places, in `keyed_leaves`, of values that are secret as a whole

    def note_in(self, secrets: Secrets) -> None:
        for text in self.texts:
            secrets.add(text)
        leaves = list(keyed_leaves(self.data))
        for place in self.leaves:
            secrets.add_value(*leaves[place])


class Item(NamedTuple):
    """An entry of a tree; of the kind `file`, it is a `SourceFile`."""

    kind: Any
    link: str | None
    origin: str = ""
    mode: int = 0
    content: bytes = b""
    problem: str | None = None

    @property
    def size(self) -> int:
        return len(self.read())

    def read(self) -> bytes:
        if self.problem:
            raise SourceError(self.problem, Location(self.origin))
        return self.content

    def chunks(self) -> Iterator[bytes]:
        yield self.read()


class SentTree:
    """Files by their path, in memory."""

    def __init__(self, items: Mapping[str, Item]) -> None:
        self._items = items

    def find(self, path: str) -> Item | None:
        item = self._items.get(path)
        return item if item and item.kind == "file" else None

    def walk(self, folder: str) -> Iterator[Entry]:
        prefix = f"{folder}/" if folder else ""
        for path, item in self._items.items():
            if path.startswith(prefix):
                yield Entry(path, item.kind, item.link)


def unpack_states(packed: bytes) -> Snapshot:
    saltenvs, trees, packages = pickle.loads(zlib.decompress(packed))
    states = Snapshot(saltenvs, lambda name: [SentTree(trees[name])] if name in trees else [])
    states.packages = packages
    return states
