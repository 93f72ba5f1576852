"""`salt.cache`: values that users' Python keeps between runs, in files that only we can read."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from typing import Any

from localsalt.engine.compat.salt_api.exceptions import NotProvidedError, SaltInvocationError
from localsalt.host import files

_SUFFIX = ".p"


class Cache:
    """Keys in banks. A bank is a folder, and may hold other banks: `vault/connection`."""

    def __init__(self, opts: Mapping[str, Any], cachedir: str | None = None, **_: Any) -> None:
        if (driver := opts.get("cache") or "localfs") != "localfs":
            raise NotProvidedError(f"salt.cache.{driver}")
        self._top = os.path.join(cachedir or opts["cachedir"], "banks")

    def _path(self, bank: str, key: str | None = None) -> str:
        name = bank if key is None else f"{bank}/{key}{_SUFFIX}"
        if ".." in name.split("/"):
            raise SaltInvocationError(f"{name!r} is outside the cache")
        return f"{self._top}/{name}"

    def store(self, bank: str, key: str, data: Any) -> None:
        import msgpack

        path = self._path(bank, key)
        os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
        files.write_own(path, msgpack.packb(data))

    def fetch(self, bank: str, key: str) -> Any:
        """An empty mapping if there is no such key, or if its file is damaged."""
        import msgpack

        try:
            with open(self._path(bank, key), "rb") as stream:
                return msgpack.unpackb(stream.read(), strict_map_key=False)
        except (FileNotFoundError, ValueError):
            return {}

    def contains(self, bank: str, key: str | None = None) -> bool:
        return os.path.exists(self._path(bank, key))

    def updated(self, bank: str, key: str) -> int | None:
        """When the key was stored, in seconds since 1970."""
        return int(os.stat(self._path(bank, key)).st_mtime) if self.contains(bank, key) else None

    def flush(self, bank: str, key: str | None = None) -> bool:
        """Remove a key, or a bank with all that is in it. Returns whether it was there."""
        if not self.contains(bank, key):
            return False
        remove = shutil.rmtree if key is None else os.unlink
        remove(self._path(bank, key))
        return True

    def list(self, bank: str) -> Any:
        """The keys and banks in a bank."""
        names = os.listdir(self._path(bank)) if self.contains(bank) else []
        return sorted(name.removesuffix(_SUFFIX) for name in names)
