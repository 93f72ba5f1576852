"""Keeps renderings between runs, in one file of the cache.

Each digest in it is keyed, so that nobody who reads the file can test a guess at a secret. The key
is made of random bytes that lie in the run folder, and so end with the boot, and of the private
keys with which this process has decrypted. The same random bytes sign the file.
"""

from __future__ import annotations

import contextlib
import io
import os
import sys

# `hashlib` and `pickle` give the same objects, and take 4% of a short run to import.
from _blake2 import blake2b
from _pickle import Pickler, dumps, loads
from typing import Any

import yaml

from localsalt import __version__
from localsalt.core.config import Config
from localsalt.core.errors import HostError
from localsalt.core.redact import Secrets
from localsalt.core.tuples import NamedTuple
from localsalt.host import files
from localsalt.host.records import made_note_path

MAX_ENTRIES = 20_000
MAX_BYTES = 32 << 20
_SIZE = 16  # of a digest, in bytes
_KEY_SIZE = 32


class Entry(NamedTuple):
    """The last rendering of one SLS, or for one managed file."""

    questions: tuple[tuple[str, Any], ...]  # what it read
    inputs: bytes  # the digest of what it was given, and of the answers
    result: bytes | None  # None if it could not be rendered in isolation


def packed(data: Any) -> bytes:
    """Data as bytes, which tell apart types and orders that compare as equal."""
    stream = io.BytesIO()
    pickler = Pickler(stream, 5)
    pickler.fast = True  # or equal data would differ by which of its parts are one object
    pickler.dump(data)
    return stream.getvalue()


def unpacked(content: bytes) -> Any:
    """The data that `packed` was given. Only for our own bytes, or signed ones."""
    return loads(content)


class Store:
    """The entries of earlier runs, and those of this one."""

    def __init__(self, folder: str, key: bytes, secrets: Secrets) -> None:
        self._folder = folder
        self._key = key
        self._secrets = secrets
        self._entries: dict[bytes, tuple[Any, ...]] = self._read()  # the oldest first
        self._has_news = False

    def digest(self, *parts: bytes) -> bytes:
        hasher = blake2b(self._secrets.key_digests, key=self._key, digest_size=_SIZE)
        for part in parts:
            hasher.update(b"%d:" % len(part))
            hasher.update(part)
        return hasher.digest()

    def get(self, place: tuple[str, ...]) -> Entry | None:
        fields = self._entries.get(self._name_of(place))
        return Entry(*fields) if fields else None

    def put(self, place: tuple[str, ...], entry: Entry) -> None:
        name = self._name_of(place)
        if self._entries.pop(name, None) != entry:
            self._has_news = True
        self._entries[name] = tuple(entry)

    def save(self) -> None:
        """Write the newest entries that fit the limits. A failure only costs the next run time."""
        if not self._has_news:
            return
        self._has_news = False
        newest: list[tuple[bytes, tuple[Any, ...]]] = []
        room = MAX_BYTES
        for name, fields in reversed(self._entries.items()):
            room -= len(Entry(*fields).result or b"")
            if room < 0 or len(newest) == MAX_ENTRIES:
                break
            newest.append((name, fields))
        content = dumps(dict(reversed(newest)))
        with contextlib.suppress(OSError, HostError):
            path = made_note_path(self._folder, "renderings")
            files.write_own(path, [self._signature(content), content], sync=False)

    def _name_of(self, place: tuple[str, ...]) -> bytes:
        return self.digest(repr(place).encode())  # a path may hold a secret

    def _read(self) -> dict[bytes, tuple[Any, ...]]:
        with contextlib.suppress(OSError), open(f"{self._folder}/renderings", "rb") as stream:
            signature, content = stream.read(_SIZE), stream.read()
            if signature == self._signature(content):
                return dict(loads(content))
        return {}

    def _signature(self, content: bytes) -> bytes:
        hasher = blake2b(_program(), key=self._key, digest_size=_SIZE, person=b"signature")
        hasher.update(content)
        return hasher.digest()


def open_store(config: Config, secrets: Secrets) -> Store | None:
    """This host's store; None if there is nowhere to keep its key."""
    try:
        return Store(config.cache_dir, _key_of_this_boot(config), secrets)
    except (OSError, HostError):
        return None


def _key_of_this_boot(config: Config) -> bytes:
    path = os.path.join(config.run_dir, "renderings.key")
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as stream:
        status, key = os.fstat(stream.fileno()), stream.read()
        # Whoever knows the key can sign data that we unpickle.
        if len(key) == _KEY_SIZE and status.st_uid == os.geteuid() and not status.st_mode & 0o077:
            return key
    key = os.urandom(_KEY_SIZE)
    files.write_own(made_note_path(config.run_dir, "renderings.key"), key, sync=False)
    return key


def _program() -> bytes:
    """Changes whenever we or a library beside us is installed, even under the same version."""
    libraries = os.path.dirname(os.path.dirname(yaml.__file__))
    changed = [os.stat(path).st_ctime_ns for path in (__file__, libraries)]
    return repr((__version__, sys.version, changed)).encode()
