"""Maintains the formulas that a repository pins in `localsalt.yaml`."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from localsalt.core.config import Config
from localsalt.core.errors import ConfigError, Location, SourceError, UsageError, suggestion
from localsalt.core.redact import Secrets
from localsalt.fileserver.configured import ConfiguredSources, configured_sources
from localsalt.fileserver.git.options import Remote, RemoteReader
from localsalt.fileserver.git.resolver import Resolver
from localsalt.fileserver.git.tree import Commit
from localsalt.fileserver.manifest import NAME, is_inside, read_manifest
from localsalt.fileserver.repo import OnDisk, formula_tree
from localsalt.fileserver.snapshot import Pin
from localsalt.fileserver.sources import open_resolver
from localsalt.fileserver.submodules import Submodules
from localsalt.host import files
from localsalt.tools.enroll.probe import checked_address, leaving_no_trace
from localsalt.tools.repo.copies import Copies
from localsalt.tools.yamledit import Document, Value


class Pinned(NamedTuple):
    name: str
    url: str
    commit: str
    ref: str = ""  # what `update` follows; if empty, the remote's default branch
    path: str = ""


class Move(NamedTuple):
    old: Pinned
    new: Pinned
    forwards: bool  # whether the new commit descends from the old one


def find_repository(folder: str) -> str:
    """The nearest folder, from this one upwards, with a manifest or a `.git`."""
    if not os.path.isdir(folder):
        raise UsageError("there is no such folder", Location(folder))
    here = os.path.abspath(folder)
    while not any(os.path.lexists(os.path.join(here, name)) for name in (NAME, ".git")):
        if here == "/":
            cause = "this is not in a repository; `localsalt init` makes one"
            raise UsageError(cause, Location(os.path.abspath(folder)))
        here = os.path.dirname(here)
    return here


class Formulas:
    """The pins of one repository. A change is saved only if all of it succeeds."""

    def __init__(self, top: str, config: Config, secrets: Secrets) -> None:
        self._config = config
        self._secrets = secrets
        self.copies = Copies(top)
        self._document = Document(os.path.join(top, NAME))
        formulas = read_manifest(OnDisk(top).tree()).formulas
        written = (self._document.data.get("formulas") or {}).values()
        self.pins = {
            pin.name: Pinned(pin.name, pin.url, pin.commit, str(fields.get("ref") or ""), pin.path)
            for pin, fields in zip(formulas, written, strict=True)
        }

    def add(
        self, url: str, name: str | None = None, ref: str | None = None, path: str = ""
    ) -> Pinned:
        """Credentials in `url` serve this fetch, and are not written."""
        address = checked_address(url)
        if not is_inside(path):
            raise UsageError(f"--path: {path!r} is not a folder within the repository")
        name = name or _name_from(path if path.strip("./") else address.url)
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise UsageError(f"{name!r} cannot be a formula's name; give one with --name")
        if name in self.pins:
            raise UsageError(
                f"{name} is pinned already; `localsalt formula update {name}` moves it, and "
                "--name adds this one under another name"
            )
        (move,) = self._resolve([Pinned(name, url, "", ref or "", path)])
        fields: dict[str, Value] = {"url": address.url, **({"ref": ref} if ref else {})}
        fields |= {"path": path} if path else {}
        self._document.set(["formulas", name], fields | {"commit": move.new.commit})
        self._save()
        return move.new._replace(url=address.url)

    def copy(self, names: Sequence[str]) -> None:
        """Copy formulas that come with localsalt."""
        for name in names:
            if name in self.pins:
                cause = f"{name} is pinned; to have a copy, first `localsalt formula remove {name}`"
                raise UsageError(cause, Location(self._document.file))
        self.copies.add(names)

    def split(self, names: Sequence[str]) -> tuple[list[str], list[str]]:
        """Those of the names that are pins, and those that are copies. A pin wins."""
        copied = [it for it in self.copies.names() if it in names and it not in self.pins]
        return [name for name in names if name not in copied], copied

    def update(self, names: Sequence[str], ref: str | None = None) -> list[Move]:
        """Move these pins, or all, to the tips of their refs. `ref` replaces the one they have."""
        if ref is not None and len(names) != 1:
            raise UsageError("--ref needs the name of one formula")
        chosen = self._named(names) or list(self.pins.values())
        moves = self._resolve(chosen, ref)
        for old, new, _ in moves:
            if new.commit != old.commit:
                self._document.set(["formulas", new.name, "commit"], new.commit)
            if new.ref and new.ref != old.ref:
                self._document.set(["formulas", new.name, "ref"], new.ref)
            elif old.ref and not new.ref:
                self._document.remove(["formulas", new.name, "ref"])
        self._save()
        return moves

    def remove(self, names: Sequence[str]) -> list[Pinned]:
        removed = self._named(names)
        for pin in removed:
            self._document.remove(["formulas", pin.name])
        self._save()
        return removed

    def _named(self, names: Sequence[str]) -> list[Pinned]:
        for name in names:
            if name not in self.pins and name in self.copies.folders():
                raise UsageError(f"formulas/{name} is your own, so localsalt leaves it alone")
            if name not in self.pins:
                hint = suggestion(name, [*self.pins, *self.copies.names()])
                cause = f"there is no formula {name!r}{hint}"
                raise UsageError(cause, Location(self._document.file))
        return [self.pins[name] for name in dict.fromkeys(names)]

    def _resolve(self, pins: Sequence[Pinned], ref: str | None = None) -> list[Move]:
        reader, wanted, moves = RemoteReader(self._config, self._secrets, []), [], []
        own = configured_sources(self._config, self._secrets).remotes[:1]
        lenders = [remote.access for remote in own]
        for pin in pins:
            try:
                wanted.append(reader.pinned(pin.url, pin.ref if ref is None else ref, lenders))
            except ConfigError as error:
                raise UsageError(f"{pin.name}: {error.cause.removeprefix('repo: ')}") from None
        with leaving_no_trace(self._config) as config:
            remotes = [ways[0] for ways in wanted]
            first_try = self._fetch(config, remotes)
            for pin, (remote, *others) in zip(pins, wanted, strict=True):
                revision = first_try
                while others and revision.mirrors[remote.url].store is None:
                    remote = others.pop(0)
                    revision = self._fetch(config, [remote])
                store, problem = revision.mirrors[remote.url][1:3]
                if store is None:
                    cause = str(problem).removesuffix("; there is no cached copy")
                    raise SourceError(f"{pin.name}: {cause}")
                if (tip := revision.tip(remote, remote.base)) is None:
                    raise SourceError(f"{pin.name}: {revision.absence(remote, remote.base)}")
                try:  # now, rather than on every host
                    content = Commit(store, Pin(remote.url, tip.ref, tip.commit, None))
                    submodules = Submodules(config, self._secrets, revision, waits=False)
                    formula_tree(submodules.attach(content, remote.access), pin.name, pin.path)
                except SourceError as error:
                    raise SourceError(f"{pin.name}: {error.cause}") from None
                forwards = not pin.commit or store.descends(tip.commit, pin.commit)
                moves.append(Move(pin, pin._replace(commit=tip.commit, ref=remote.base), forwards))
        return moves

    def _fetch(self, config: Config, remotes: list[Remote]) -> Resolver:
        configured = ConfiguredSources([], [], remotes, {}, self._secrets)
        return open_resolver(config, self._secrets, configured, fetch=True, patient=True)

    def _save(self) -> None:
        document = self._document
        if files.read_text(document.file) != document.original:
            cause = "it was edited in the meantime; run the command again"
            raise UsageError(cause, Location(document.file))
        if document.text != (document.original or ""):
            files.write(document.file, document.text)
            document.original = document.text


def _name_from(url: str) -> str:
    last = re.split("[/:]", url.rstrip("/").removesuffix(".git").rstrip("/"))[-1]
    return last.removesuffix("-formula")
