"""The host's configuration: Salt's `minion` files, with our own keys under `localsalt:`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from localsalt.core.config.keys import DEFAULTS
from localsalt.core.config.settings import Settings, parse_settings
from localsalt.core.data import clone
from localsalt.core.errors import ConfigError, Location

DEFAULT_DIR = "/etc/salt"
PILLAR = "pillar"  # in place of a file, as the origin of an entry
_XDG = {
    "var/cache": ("XDG_CACHE_HOME", "~/.cache"),
    "var/lib": ("XDG_STATE_HOME", "~/.local/state"),
    "run": ("XDG_RUNTIME_DIR", "~/.local/state"),
}


class Config(Mapping[str, Any]):
    """Salt's options over their defaults. `localsalt.core.config.load.load_config` makes one."""

    def __init__(
        self,
        given: Mapping[str, Any] | None = None,
        folder: str = DEFAULT_DIR,
        files: Mapping[str, str] | None = None,
        origins: Mapping[tuple[Any, ...], str] | None = None,
    ) -> None:
        self.given = dict(given or {})  # only what the user set
        self.folder = folder
        self.warnings: list[str] = []
        self.needless: list[str] = []  # given options that tune parts of Salt which we do without
        self.secrets: tuple[str, ...] = ()  # decrypted text in the entries that a pillar added
        self._files = dict(files or {})  # the file that set each key
        self._origins = dict(origins or {})  # the same for each entry below a key
        self._options = {**DEFAULTS, "conf_file": os.path.join(folder, "minion"), **self.given}

    def __getitem__(self, key: str) -> Any:
        return self.id if key == "id" else self._options[key]

    def get(self, key: str, default: Any = None) -> Any:
        return self.id if key == "id" else self._options.get(key, default)  # with no exception

    def __iter__(self) -> Iterator[str]:
        return iter(self._options)

    def __len__(self) -> int:
        return len(self._options)

    def overridden(self, **options: Any) -> Config:
        """A copy in which `options` replace what was given."""
        config = Config({**self.given, **options}, self.folder, self._files)
        config.secrets, config._origins = self.secrets, dict(self._origins)
        return config

    def detached(self) -> Config:
        """A copy whose given lists and mappings can be changed without changing these."""
        config = object.__new__(Config)
        vars(config).update(vars(self), given=clone(self.given))
        config._options = {**self._options, **config.given}
        return config

    def with_entries(self, key: str, entries: Mapping[Any, Any], origin: str) -> Config:
        """A copy with more entries in the mapping at `key`.

        An entry of None removes one. Errors name `origin`.
        """
        if not entries:
            return self
        own = self.get(key) or {}
        if not isinstance(own, dict):
            raise self.error(f"{key} must be a mapping", key)
        merged = {name: entry for name, entry in {**own, **entries}.items() if entry is not None}
        config = self.overridden(**{key: merged})
        config._origins |= {(key, name): origin for name in entries}
        return config

    def with_items(self, key: str, items: list[Any], origin: str) -> Config:
        """A copy with more items in the list at `key`. Errors name `origin`."""
        own = self.get(key) or []
        config = self.overridden(**{key: [*own, *items]})
        config._origins |= {(key, len(own) + index): origin for index in range(len(items))}
        return config

    def with_secrets(self, secrets: tuple[str, ...]) -> Config:
        """A copy that lists `secrets` as the decrypted text in its entries."""
        config = self.overridden()
        config.secrets = secrets
        return config

    def locate(self, *path: Any) -> Location:
        """Where the key at `path` was set, for an error about it."""
        from localsalt.core import saltyaml

        file = self._origins.get(path[:2]) or self._files.get(path[0])
        if file == PILLAR:
            return Location(PILLAR)
        if file is None:
            return Location(f"option {path[0]}")
        try:
            with open(file, encoding="utf-8-sig", errors="replace") as stream:
                return Location(file, saltyaml.line_of(stream.read(), path))
        except OSError:
            return Location(file)

    def error(self, cause: str, *path: Any) -> ConfigError:
        """An error that names the file and line of the key at `path`."""
        return ConfigError(cause, self.locate(*path))

    @cached_property
    def settings(self) -> Settings:
        """The `localsalt:` block."""
        return parse_settings(self)

    @cached_property
    def id(self) -> str:
        """The host's id: the option `id`, else the saved id or the host's name."""
        from localsalt.core.config.identity import host_id

        return host_id(self) if self._options["id"] is None else str(self._options["id"])

    def under_root(self, path: str) -> str:
        """`path` inside `root_dir`."""
        return os.path.join(self["root_dir"], path.lstrip("/"))

    @property
    def log_file(self) -> str | None:
        """Where to log: a path, or a syslog address. None if the option is not set."""
        if not self["log_file"]:
            return None
        file = str(self["log_file"])
        return file if "://" in file else self.under_root(file)

    @property
    def cache_dir(self) -> str:
        """The folder of the cache.

        Disposable: anything here can be fetched or made again.
        """
        return self._own_folder("var/cache")

    @property
    def state_dir(self) -> str:
        """The folder of the records, which must last."""
        return self._own_folder("var/lib")

    @property
    def run_dir(self) -> str:
        """The folder of locks and sockets."""
        return self._own_folder("run")

    def _own_folder(self, kind: str) -> str:
        if self["root_dir"] != "/" or os.geteuid() == 0:
            return self.under_root(f"{kind}/localsalt")
        variable, fallback = _XDG[kind]
        return os.path.join(os.environ.get(variable) or os.path.expanduser(fallback), "localsalt")
