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
    """The arguments that we act on. On dnf, any others are lines of the repository's section.

    Arguments:
        enabled: Whether the repository is used. By default it is.
        disabled: The opposite of `enabled`. Give only one of them.
        humanname: On dnf, the repository's `name=`. On apt it is only a label.
        comments: A comment to write with the repository, or a list of them.
        refresh: With False, the lists of packages are not fetched after a change, and the next
            package state fetches them.
        refresh_db: An older name for `refresh`.
        file: On apt, the file for a new or changed source. It ends in `.list`, or in `.sources` for
            the deb822 form.
        clean_file: On apt, keep no other source in `file`.
        consolidate: Refused if true: it would rewrite every file of sources.
        dist: On apt, the suite, in place of the line's.
        comps: On apt, the components, in place of the line's.
        architectures: On apt, the architectures, in place of the line's `arch=`.
        types: On apt, a list of `deb` and `deb-src`, in place of the line's type.
        uris: On apt, a list of URLs, in place of the line's.
        suites: On apt, a list of suites, in place of the line's.
        signedby: On apt, the path of the keyring, in place of the line's `signed-by=`.
        trusted: On apt, whether the source is used without a signature.
        ppa: On Ubuntu, `OWNER/NAME` of a PPA on Launchpad, in place of a line.
        ppa_auth: `USER:PASSWORD` for a private PPA.
        key_url: On apt, the URL or path of the signing key. A remote key is fetched only if the
            source changes or its keyring is missing.
        key_text: On apt, the signing key itself.
        keyid: On apt, the ID of the signing key, or a list of IDs, to fetch from `keyserver`.
        keyserver: The server from which `keyid` is fetched.
        aptkey: With False, the given key replaces a keyring that exists. It always does where apt
            has no `apt-key`.
        allow_insecure_key: With False, a `key_url` over plain HTTP fails the state.
    """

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
