"""The undo journal: what each file was before a new revision changed it.

An entry is one file, named for its subject and written once. So the first word on a path stands,
across processes and across a kill, and restoring can be repeated. Entries are encrypted with a key
that stays on the host, since an old file may hold an old secret. What a full disk cannot take is
kept in memory, which serves this process's rollback but no later one's.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import stat
import time
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, count
from typing import TYPE_CHECKING, Any, NamedTuple

from localsalt.core.errors import HostError, describe
from localsalt.host import files, records

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

    from localsalt.core.config import Config

# A note in the cache. It is there while a container engine holds things for a rollback.
KEPT_CONTAINERS = "kept-containers.json"
_CHUNK = 1 << 20
_NONCE = 12
_MOST_IN_MEMORY = 32 << 20


class Entry(NamedTuple):
    name: str
    facts: dict[str, Any]


class UndoJournal:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.folder = os.path.join(config.state_dir, "undo")
        self.gaps: list[str] = []  # entries that could not be written or read
        self._in_memory: dict[str, list[bytes]] = {}
        self._memory_left = _MOST_IN_MEMORY
        self._key_path = os.path.join(config.state_dir, "undo.key")
        ours = (config.state_dir, config.cache_dir, config.run_dir)
        self._spared = tuple(f"{os.path.realpath(folder)}/" for folder in ours)

    def put(self, kind: str, subject: str, facts: dict[str, Any], size: int | None = None) -> None:
        """With a `size`, the subject is a file whose content is saved too.

        Never fails a change: the commit at hand may be the one that frees a full disk.
        """
        if self.has(kind, subject):
            return
        name = self._name(kind, subject)

        def frames() -> Iterator[bytes]:
            yield json.dumps(records.versioned({"at": time.time_ns(), **facts})).encode()
            yield from () if size is None else _chunks(subject)

        try:
            if self._store(name, frames(), size or 0):
                return
            if size and size > self._memory_left:
                self.put(kind, subject, facts | {"lost": "there was no room to save it"})
            else:
                self._in_memory[name] = list(frames())
                self._memory_left -= size or 0
        except (OSError, ValueError) as error:
            self.gaps.append(f"{subject} could not be saved: {describe(error)}")

    def _store(self, name: str, frames: Iterable[bytes], size: int) -> bool:
        """Whether the disk has taken the entry."""
        path = os.path.join(self.folder, name)
        try:
            os.makedirs(self.folder, 0o700, exist_ok=True)
            if size > self._room():
                return False
            _write_once(path, self._sealed(name, chain(frames, [b""])))
        except (OSError, HostError):
            return False
        return True

    def entries(self, kind: str) -> list[Entry]:
        """Oldest first."""
        found = []
        stored = os.listdir(self.folder) if os.path.isdir(self.folder) else []
        for name in {*stored, *self._in_memory}:
            if name.startswith(f"{kind}-"):
                try:
                    with records.reading(os.path.join(self.folder, name)):
                        found.append(Entry(name, records.decode(next(self._opened(name)))))
                except HostError as error:
                    self.gaps.append(str(error))
        return sorted(found, key=lambda entry: entry.facts["at"])

    def content(self, entry: Entry) -> Iterator[bytes]:
        frames = self._opened(entry.name)
        next(frames)
        return frames

    def drop(self) -> None:
        import shutil

        shutil.rmtree(self.folder, ignore_errors=True)
        self.gaps.clear()
        self._in_memory.clear()
        self._memory_left = _MOST_IN_MEMORY

    def note(self, path: str, content: bool = True) -> None:
        """Save what is at a resolved path; without `content`, just its owner and mode."""
        if f"{path}/".startswith(self._spared) or self.has("file", path):
            return
        try:
            status = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            self.put("file", path, {"path": path, "mode": None})
            return
        facts = _facts(path, status)
        if not stat.S_ISREG(status.st_mode):
            self.put("file", path, facts)
        elif not content:
            self.put("attributes", path, facts)
        else:
            self.put("file", path, facts, status.st_size)

    def note_tree(self, top: str) -> None:
        for path in _tree(top):
            self.note(path)

    def note_move(self, source: str, target: str) -> None:
        for path in _tree(source):
            self.note(path)
            self.note(target + path.removeprefix(source))

    def _room(self) -> int:
        """Half of what is free, so that the journal never fills the disk."""
        disk = os.statvfs(os.path.dirname(self.folder))
        return disk.f_bavail * disk.f_frsize // 2

    def has(self, kind: str, subject: str) -> bool:
        name = self._name(kind, subject)
        return name in self._in_memory or os.path.exists(os.path.join(self.folder, name))

    @staticmethod
    def _name(kind: str, subject: str) -> str:
        return f"{kind}-{hashlib.sha256(os.fsencode(subject)).hexdigest()[:32]}"

    @cached_property
    def _cipher(self) -> ChaCha20Poly1305:
        from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

        if os.path.exists(self._key_path) and os.path.getsize(self._key_path) != 32:
            os.unlink(self._key_path)
        if not os.path.exists(self._key_path):
            _write_once(self._key_path, [os.urandom(32)])
        with open(self._key_path, "rb") as stream:
            return ChaCha20Poly1305(stream.read())

    def _sealed(self, name: str, frames: Iterable[bytes]) -> Iterator[bytes]:
        for number, frame in enumerate(frames):
            nonce = os.urandom(_NONCE)
            sealed = nonce + self._cipher.encrypt(nonce, frame, f"{name} {number}".encode())
            yield len(sealed).to_bytes(4) + sealed

    def _opened(self, name: str) -> Iterator[bytes]:
        """An empty frame ends an entry, so one that is cut short cannot pass as whole."""
        from cryptography.exceptions import InvalidTag

        if name in self._in_memory:
            yield from self._in_memory[name]
            return
        try:
            with open(os.path.join(self.folder, name), "rb") as stream:
                for number in count():
                    sealed = stream.read(min(int.from_bytes(stream.read(4)), 64 * _CHUNK))
                    label = f"{name} {number}".encode()
                    if not (frame := self._cipher.decrypt(sealed[:_NONCE], sealed[_NONCE:], label)):
                        return
                    yield frame
        except (OSError, ValueError, InvalidTag):
            raise HostError(f"the entry {name} of the undo journal is damaged") from None


def _write_once(path: str, chunks: Iterable[bytes]) -> None:
    with contextlib.suppress(FileExistsError):  # another process had the first word
        files.write_own(path, chunks, replace=False)
    files.sync_folder(os.path.dirname(path))


def _facts(path: str, status: os.stat_result) -> dict[str, Any]:
    facts = {
        "path": path,
        "mode": status.st_mode,
        "uid": status.st_uid,
        "gid": status.st_gid,
        "device": status.st_rdev,
        "link": os.readlink(path) if stat.S_ISLNK(status.st_mode) else None,
    }
    return facts | {"xattrs": xattrs_of(path)}


def xattrs_of(path: str) -> dict[str, str]:
    try:
        names = os.listxattr(path, follow_symlinks=False)
        return {name: os.getxattr(path, name, follow_symlinks=False).hex() for name in names}
    except OSError:
        return {}


def _chunks(path: str) -> Iterator[bytes]:
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as stream:
        yield from iter(lambda: stream.read(_CHUNK), b"")


def _tree(top: str) -> Iterator[str]:
    yield top
    if not os.path.islink(top):
        for folder, folders, names in os.walk(top):
            yield from (os.path.join(folder, name) for name in folders + names)
