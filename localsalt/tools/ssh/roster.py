"""Reads a salt-ssh roster. Each value is checked, since most of them go on ssh's command line."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from localsalt.core import data
from localsalt.core.config import Config
from localsalt.core.config.keys import DEFAULTS, OTHER_TYPES
from localsalt.core.config.load import read_mapping
from localsalt.core.config.settings import parse_duration
from localsalt.core.context import Context
from localsalt.core.errors import ConfigError, Location, UsageError, suggestion
from localsalt.fileserver.roots import disk_file
from localsalt.render.pipeline import Document, render_document
from localsalt.render.syntax import read_source

_USER = r"[A-Za-z0-9_][A-Za-z0-9_.@-]*"
_ADDRESS = r"[A-Za-z0-9_:][A-Za-z0-9_.:-]*(?:%[A-Za-z0-9_.-]+)?"
_HOP = rf"(?:{_USER}@)?(?:[A-Za-z0-9_][A-Za-z0-9_.-]*|\[[0-9A-Fa-f:]+\])(?::[0-9]+)?"
# None of these runs a program, loads a library, forwards anything or turns a check off.
_SSH_OPTIONS = """AddressFamily BindAddress BindInterface CertificateFile Ciphers Compression
    ConnectionAttempts GlobalKnownHostsFile HostKeyAlgorithms HostKeyAlias IPQoS IdentitiesOnly
    IdentityAgent IdentityFile KexAlgorithms MACs PreferredAuthentications ProxyJump
    PubkeyAcceptedAlgorithms ServerAliveCountMax ServerAliveInterval TCPKeepAlive
    UserKnownHostsFile"""
_NO_PASSWORDS = "passwords are not supported; use a key (`priv`, or ssh-agent)"
_REFUSED = {
    "passwd": _NO_PASSWORDS,
    "priv_passwd": "passphrases are not supported; add the key to ssh-agent",
}
# These tune salt-ssh's own payload and connection, or are notes. No run differs without them.
_PASSED_OVER = """thin_dir rand_thin_dir ssh_wipe relenv python2_bin python3_bin tty keepalive
    keepalive_interval keepalive_count_max description comment"""
ACCEPT_NEW = "StrictHostKeyChecking=accept-new"
# A host gets its identity, files and pillar from this machine.
_FIXED_OPTIONS = """id localsalt master file_client file_roots fileserver_backend gitfs_remotes
    pillar_roots ext_pillar exclude_ext_pillar"""


class Entry(NamedTuple):
    id: str
    host: str
    user: str = "root"
    port: int | None = None
    priv: str | None = None
    sudo: bool = False
    sudo_user: str | None = None
    timeout: float = 30  # to connect and log in
    identities_only: bool = False
    ssh_options: tuple[str, ...] = ()
    minion_opts: Mapping[str, Any] = {}
    grains: Mapping[str, Any] = {}


class Roster:
    def __init__(
        self, ctx: Context, path: str | None, flags: Mapping[str, Any] | None = None
    ) -> None:
        """`flags` are keys from the command line. They go over `roster_defaults`, as in Salt."""
        self._flags = _checked_flags(flags or {})
        self.path = os.path.abspath(path or os.path.join(ctx.config.folder, "roster"))
        self._document = _render(ctx, self.path)
        self._defaults, self._locate_default = _defaults(ctx.config)
        self._keys: dict[str, Any] = {}
        for key in self._document.data:
            is_id = isinstance(key, str | int) and not isinstance(key, bool)
            if not (is_id and str(key).isprintable() and str(key).strip()):
                raise ConfigError(f"{key!r} cannot be an id", self._document.locate(key))
            self._keys[str(key)] = key

    def select(self, target: str, kind: str = "glob") -> list[Entry]:
        """Only the entries that match are checked, so one that we refuse stops no others."""
        ids = _matching(list(self._keys), target, kind)
        if not ids:
            raise UsageError(f"no host matches {target!r}", Location(self.path))
        return [self._entry(host_id) for host_id in ids]

    def key_files(self) -> list[str]:
        """The private keys of every entry, selected or not."""
        entries = [self._defaults, self._flags, *self._document.data.values()]
        paths = []
        for entry in (it for it in entries if isinstance(it, dict)):
            paths += [self._beside(entry["priv"])] if isinstance(entry.get("priv"), str) else []
            for name, setting in map(_split_option, data.as_list(entry.get("ssh_options"))):
                paths += [os.path.expanduser(setting)] if name.lower() == "identityfile" else []
        return paths

    def _beside(self, path: str) -> str:
        return os.path.join(os.path.dirname(self.path), os.path.expanduser(path))

    def _entry(self, host_id: str) -> Entry:
        key = self._keys[host_id]
        written = self._document.data[key]
        own = {"host": written} if isinstance(written, str) else written
        if not isinstance(own, dict):
            cause = f"{host_id}: write an address, or keys such as `host` and `user`"
            raise ConfigError(cause, self._document.locate(key))
        fields = {}
        for name, value in {**self._defaults, **self._flags, **own}.items():
            try:
                fields[name] = self._parse(str(name), value)
            except ValueError as error:
                path = (key, name) if own is written else (key,)
                where = self._document.locate(*path) if name in own else self._locate_default(name)
                raise ConfigError(f"{host_id}: {name}: {error}", where) from None
        fields = {name: value for name, value in fields.items() if value is not None}
        if "host" not in fields:
            raise ConfigError(f"{host_id} has no `host`", self._document.locate(key))
        fields.setdefault("sudo", "sudo_user" in fields)
        return Entry(host_id, **fields)

    def _parse(self, name: str, value: Any) -> Any:
        if name in _REFUSED:
            if value:
                raise ValueError(_REFUSED[name])
            return None
        if name in _PASSED_OVER.split():
            return None
        if name not in _PARSERS:
            raise ValueError(f"this key is not supported{suggestion(name, _PARSERS)}")
        if value is None or (name, value) == ("priv", "agent-forwarding"):  # Salt's "no file"
            return None
        parsed = _PARSERS[name](value)
        return _key_file(self._beside(parsed)) if name == "priv" else parsed


def _checked_flags(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Those that were given. A key file is relative to the working folder."""
    checked = {}
    for name, value in flags.items():
        if value is None:
            continue
        try:
            checked[name] = _PARSERS[name](value)
            if name == "priv":
                checked[name] = _key_file(os.path.abspath(os.path.expanduser(value)))
        except ValueError as error:
            raise UsageError(f"--{name}: {error}") from None
    return checked


def _render(ctx: Context, path: str) -> Document:
    file = disk_file(path)
    if file is None:
        raise ConfigError("there is no such roster; name one with --roster-file", Location(path))
    document = render_document(ctx, read_source(file, None), {}, "jinja|yaml")
    if not isinstance(document.data, dict):
        raise ConfigError("a roster must hold `id: address` lines, or mappings", Location(path, 1))
    return document


def _defaults(config: Config) -> tuple[dict[Any, Any], Callable[[Any], Location]]:
    """salt-ssh has `roster_defaults` in the file `master`, so that is read too."""
    key, master = "roster_defaults", os.path.join(config.folder, "master")
    if key not in config.given:
        config = Config(read_mapping(master), config.folder, {key: master})
    defaults = config.get(key) or {}
    if not isinstance(defaults, dict):
        raise config.error(f"{key} must be a mapping", key)
    return defaults, lambda name: config.locate(key, name)


def _matching(ids: list[str], target: str, kind: str) -> list[str]:
    if kind == "list":
        named = list(dict.fromkeys(filter(None, map(str.strip, target.split(",")))))
        for name in named:
            if name not in ids:
                raise UsageError(f"the roster has no host {name!r}{suggestion(name, ids)}")
        return named
    if kind == "pcre":
        try:
            return list(filter(re.compile(target).match, ids))
        except re.error as error:
            raise UsageError(f"{target!r} is not a regular expression: {error}") from None
    return [host_id for host_id in ids if fnmatchcase(host_id, target)]


def _text(pattern: str, what: str) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        if not (isinstance(value, str) and re.fullmatch(pattern, value)):
            raise ValueError(f"{value!r} is not {what}")
        return value

    return parse


def _key_file(path: str) -> str:
    if re.search(r"%|\$\{", path):
        raise ValueError(f"ssh would expand the % or ${{ in {path!r}")
    if not os.path.isfile(path):
        raise ValueError(f"there is no file {path!r}")
    return path


def _port(value: Any) -> int:
    if not (re.fullmatch("[0-9]{1,5}", str(value)) and 0 < int(value) < 65536):
        raise ValueError(f"{value!r} is not a port")
    return int(value)


def _switch(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"it must be true or false, not {value!r}")
    return value


def _timeout(value: Any) -> float:
    if not 0 < (seconds := parse_duration(value)) <= 86400:
        raise ValueError("it must be more than 0, and at most a day")
    return seconds


def _mapping(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError("it must be a mapping")
    if "id" in value:
        raise ValueError("a host's id is its name in the roster")
    return value


def _minion_opts(value: Any) -> dict[str, Any]:
    for key, item in _mapping(value).items():
        if key in _FIXED_OPTIONS.split():
            raise ValueError(f"{key} cannot be set: the sources are this machine's")
        default = DEFAULTS.get(key)
        if default is not None and not isinstance(item, OTHER_TYPES.get(key, type(default))):
            raise ValueError(f"{key} must be of the kind of its default, {default!r}")
    _mapping(value.get("grains", {}))
    return dict(value)


def _split_option(item: Any) -> list[str]:
    return [*re.split(r" *= *| +", str(item).strip(), maxsplit=1), ""][:2]


def _ssh_options(value: Any) -> tuple[str, ...]:
    allowed = {name.lower(): name for name in _SSH_OPTIONS.split()}
    options = []
    for item in data.as_list(value):
        written, setting = _split_option(item)
        if (written.lower(), setting) == ("stricthostkeychecking", "yes"):
            continue
        if (written.lower(), setting) == ("stricthostkeychecking", "accept-new"):
            options.append(ACCEPT_NEW)
            continue
        if written.lower() == "stricthostkeychecking":
            raise ValueError("host keys are always checked; accept-new takes an unknown one")
        if (name := allowed.get(written.lower())) is None:
            hint = suggestion(written, allowed.values()) or "; put it in ssh's own config"
            raise ValueError(f"{written!r} cannot be set in a roster{hint}")
        plain = rf"{_HOP}(?:,{_HOP})*" if name == "ProxyJump" else r"[\w/~.+^][\w/~.+^@:,*-]*"
        if not re.fullmatch(plain, setting):
            raise ValueError(f"{setting!r} is not a plain value for {name}")
        options.append(f"{name}={setting}")
    return tuple(options)


_PARSERS: dict[str, Callable[[Any], Any]] = {
    "host": _text(_ADDRESS, "a host name or an address"),
    "user": _text(_USER, "a user's name"),
    "port": _port,
    "priv": _text(r"[^\x00-\x1f]+", "a path"),
    "sudo": _switch,
    "sudo_user": _text(_USER, "a user's name"),
    "timeout": _timeout,
    "identities_only": _switch,
    "ssh_options": _ssh_options,
    "minion_opts": _minion_opts,
    "grains": _mapping,
}
