"""Keeps what has arrived of a download in the cache, for a later run to go on from.

partial/KEY         the bytes
partial/KEY.json    how many of them have surely reached the disk, and their version
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import math
import os
import shutil
import time
from collections.abc import Iterator
from typing import Any, BinaryIO

from localsalt.core.config import Config
from localsalt.core.errors import HostError, SourceError
from localsalt.host import files, traffic, write_behind
from localsalt.host.downloads import public_url
from localsalt.host.resuming import Part

_MOST_KEPT, _LONGEST_KEPT = 8, 7 * 24 * 3600
_NOTE_EVERY = 10  # seconds of a download that a kill or a power cut may cost
_WITH_PACKET_HEADERS = 1.05


class KeptPart(Part):
    """A part in a file, which this process has locked."""

    def __init__(self, stream: BinaryIO, path: str, has_checksum: bool) -> None:
        super().__init__(stream, has_checksum)
        self.deadline = math.inf  # by the monotonic clock; then it stops, and keeps what it has
        self._path = path
        self._is_gone = False
        self._noted_at = time.monotonic()
        self._written_out = 0
        self._hash_kind = ""
        self._hasher: Any = None  # of hashlib, if this process has received every byte
        with contextlib.suppress(OSError, ValueError, TypeError), open(f"{path}.json") as note:
            size, version = json.load(note)
            if 0 <= size <= os.path.getsize(path):
                self.size, self.version = int(size), str(version)
        stream.seek(self.size)
        stream.truncate()

    def restart(self, version: str = "") -> None:
        self._drop_note()  # first, so that it never describes other bytes
        super().restart(version)
        self._written_out = 0
        self._hasher = self._new_hasher() if self._hash_kind else None

    def append(self, chunk: bytes) -> None:
        super().append(chunk)
        if self._hasher:
            self._hasher.update(chunk)
        if self.size - self._written_out >= write_behind.STEP:
            # Only the new bytes, so that the others stay in memory for the copy that follows.
            write_behind.start_writing_out(self.stream, self._written_out)
            self._written_out = self.size
        if time.monotonic() - self._noted_at > _NOTE_EVERY:
            self._note()
        if time.monotonic() > self.deadline:
            raise SourceError("this run has no more time for it; the next goes on from here")

    def hash_with(self, kind: str) -> None:
        """Choose the algorithm for `digest`, so that the bytes can be hashed as they arrive."""
        self._hash_kind = kind

    def digest(self) -> str:
        """The checksum of the whole part. One that an earlier run began has to be read again."""
        hasher = self._hasher
        if hasher is None:
            hasher = self._new_hasher()
            for chunk in self.chunks():
                hasher.update(chunk)
        return str(hasher.hexdigest())

    def move_to(self, path: str) -> None:
        """Make the whole download the file at `path`."""
        self._sync()
        self._drop_note()
        shutil.move(self._path, path)
        self._is_gone = True

    def discard(self) -> None:
        if not self._is_gone:
            self._is_gone = True
            _remove(self._path)

    def keep_if_useful(self) -> None:
        """A part that takes more room than it leaves is not worth a full disk."""
        with contextlib.suppress(OSError):
            if not self._is_gone and self.can_resume and self.size < _room_beside(self._path):
                return self._note()
        return self.discard()

    def _new_hasher(self) -> Any:
        return hashlib.new(self._hash_kind, usedforsecurity=False)

    def _note(self) -> None:
        self._sync()
        files.write_own(f"{self._path}.json", json.dumps([self.size, self.version]))
        self._noted_at = time.monotonic()

    def _sync(self) -> None:
        self.stream.flush()
        os.fsync(self.stream.fileno())

    def _drop_note(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(f"{self._path}.json")
            files.sync_folder(os.path.dirname(self._path))


@contextlib.contextmanager
def kept_part(config: Config, url: str, checksum: str = "") -> Iterator[KeptPart]:
    """The part of this URL with this checksum. Unless it is moved, it is kept for a later run."""
    folder = os.path.join(config.cache_dir, "partial")
    key = hashlib.sha256(f"{public_url(url)} {checksum}".encode(errors="replace")).hexdigest()[:32]
    files.make_folders(os.path.dirname(config.cache_dir))
    files.make_folders(folder, files.Attributes(mode=0o700))
    try:
        path = os.path.join(folder, key)
        while not (stream := _locked(path)):  # another process is downloading it too
            path = os.path.join(folder, os.urandom(16).hex())
        with stream:
            part = KeptPart(stream, path, bool(checksum))
            _sweep(folder)
            try:
                yield part
            except OSError:
                part.discard()
                raise
            finally:
                part.keep_if_useful()
                traffic.count(config.run_dir, round(part.received * _WITH_PACKET_HEADERS))
    except OSError as error:
        raise HostError(f"cannot write to {folder}: {error.strerror or error}") from None


def _locked(path: str) -> BinaryIO | None:
    """The file, made if need be; None if another process holds it, or has just moved it."""
    stream = open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666), "r+b")  # noqa: SIM115
    with contextlib.suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(stream.fileno()), os.stat(path)):
            return stream
    stream.close()
    return None


def _sweep(folder: str) -> None:
    """Remove the parts that are old, or too many, unless a process is at work on them."""
    with contextlib.suppress(OSError):  # another process may be sweeping
        paths = [os.path.join(folder, name) for name in os.listdir(folder) if "." not in name]
        newest_first = sorted(((os.path.getmtime(path), path) for path in paths), reverse=True)
        for rank, (changed, path) in enumerate(newest_first, 1):
            is_stale = rank > _MOST_KEPT or time.time() - changed > _LONGEST_KEPT
            if is_stale and (stream := _locked(path)):
                with stream:
                    _remove(path)


def _remove(path: str) -> None:
    for name in (f"{path}.json", path):
        with contextlib.suppress(OSError):
            os.unlink(name)


def _room_beside(path: str) -> int:
    return shutil.disk_usage(os.path.dirname(path)).free
