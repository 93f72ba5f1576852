"""What a package manager's repository settings must offer."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.outcome import Changes
from localsalt.core.tuples import NamedTuple
from localsalt.host import files
from localsalt.modules._switches import switch
from localsalt.modules.pkg.provider import family

Edits = Mapping[str, str | bytes | None]  # the new content of each file; None removes it

REFUSED = {"copr": "give the baseurl and gpgkey that COPR shows"}


class Definition(NamedTuple):
    """The arguments that we act on. On dnf, any others are lines of the repository's section."""

    enabled: Any = None
    disabled: Any = None
    humanname: str | None = None
    comments: Any = None
    refresh: bool = True
    refresh_db: bool | None = None
    # apt
    file: str | None = None
    clean_file: bool = False
    consolidate: bool = False
    dist: str | None = None
    comps: Any = None
    architectures: Any = None
    types: Any = None
    uris: Any = None
    suites: Any = None
    signedby: str | None = None
    trusted: Any = None
    ppa: str | None = None
    ppa_auth: str | None = None
    key_url: str | None = None
    key_text: str | None = None
    keyid: Any = None
    keyserver: str | None = None
    aptkey: bool = True
    allow_insecure_key: bool = True

    @property
    def is_enabled(self) -> bool | None:
        enabled, disabled = switch("enabled", self.enabled), switch("disabled", self.disabled)
        if enabled is not None and disabled is not None:
            raise UsageError("give either enabled or disabled, not both")
        return enabled if disabled is None else not disabled


class Plan(NamedTuple):
    changes: Changes  # empty if there is nothing to do
    apply: Callable[[], None]


class Repositories(Protocol):
    def listing(self) -> dict[str, Any]: ...
    def find(self, name: str, definition: Definition) -> dict[str, Any]: ...
    def file_of(self, name: str, definition: Definition) -> str: ...
    def plan(self, name: str, definition: Definition, settings: Mapping[str, Any]) -> Plan: ...
    def plan_removal(self, name: str, definition: Definition, with_ppa_key: bool) -> Plan: ...


def repositories(ctx: Context) -> Repositories:
    if family(ctx) == "Debian":
        from localsalt.modules.pkg.repos.apt import AptRepositories

        return AptRepositories(ctx)
    from localsalt.modules.pkg.repos.dnf import DnfRepositories

    return DnfRepositories(ctx)


def read_plain(path: str) -> str:
    """The text of a file of repositories, with no byte order mark and no CR."""
    text = files.read_text(path) or ""
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


def as_saved(path: str, text: str) -> str:
    """Plain text, with the byte order mark and the line ends that the file has now."""
    from localsalt.modules.file.text import saved_like

    return saved_like(files.read_text(path) or "", text)


def write(edits: Edits) -> None:
    for path, content in edits.items():
        if content is None:
            files.remove(path)
            continue
        # apt reads keys as an unprivileged user, whatever our umask.
        files.make_folders(os.path.dirname(path), files.Attributes(mode=0o755))
        files.write(path, content, files.Attributes(mode=None if os.path.exists(path) else 0o644))


def files_in(folder: str, *suffixes: str) -> list[str]:
    names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    paths = (f"{folder}/{name}" for name in names if name.endswith(suffixes))
    return [path for path in paths if os.path.isfile(path)]


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> Changes:
    keys = dict.fromkeys([*new, *old])
    return {k: {"new": new.get(k), "old": old.get(k)} for k in keys if old.get(k) != new.get(k)}
