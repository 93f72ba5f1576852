"""Step two of opening Git sources: one commit for each remote and ref."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from localsalt.errors import SourceError, suggestion
from localsalt.fileserver.git.mirror import Mirror
from localsalt.fileserver.git.options import Remote
from localsalt.fileserver.git.refs import Refs, may_be_commit
from localsalt.fileserver.git.store import Store
from localsalt.fileserver.git.tree import Commit
from localsalt.fileserver.snapshot import Pin

# Given the tip of a ref, returns the pin to run, or raises. It is asked once for each pin, before
# any file of that commit is read.
Choose = Callable[[Pin, Store], Pin]


class Tip(NamedTuple):
    ref: str
    commit: str
    deleted: bool = False


class Revision:
    """Resolves names against frozen refs. `pins` lists every commit that it has handed out."""

    def __init__(self, mirrors: Mapping[str, Mirror], choose: Choose | None = None) -> None:
        self.pins: list[Pin] = []
        self._mirrors = mirrors
        self._choose = choose
        self._commits: dict[tuple[str, Tip], Commit] = {}

    def refs(self, remote: Remote) -> Refs:
        self._store(remote)
        return self._mirrors[remote.url].refs

    def tip(self, remote: Remote, ref: str, fallback: str = "") -> Tip | None:
        """Where `ref` (if empty, the remote's HEAD) points, or else `fallback`, or where it did."""
        refs = self.refs(remote)
        names = [name for name in (ref or refs.head, fallback) if name]
        for deleted, table in ((False, refs.live), (True, refs.deleted)):
            for name in names:
                if commit := self._look_up(remote, name, table):
                    return Tip(name, commit, deleted)
        return None

    def pin(self, remote: Remote, tip: Tip) -> Commit:
        """Make `tip` part of the revision."""
        if (remote.url, tip) not in self._commits:
            store = self._store(remote)
            notes = [self._mirrors[remote.url].problem]
            if tip.deleted:
                kept = f"keeping its last commit, {tip.commit[:10]}"
                notes.append(f"{tip.ref!r} has been deleted from {remote.url}; {kept}")
            pin = Pin(remote.url, tip.ref, tip.commit, "; ".join(filter(None, notes)) or None)
            pin = self._choose(pin, store) if self._choose else pin
            self.pins.append(pin)
            self._commits[remote.url, tip] = Commit(store, pin)
        return self._commits[remote.url, tip]

    def is_pinned(self, remote: Remote, tip: Tip) -> bool:
        return (remote.url, tip) in self._commits

    def absence(self, remote: Remote, ref: str) -> str:
        """What to say when `ref` has no tip."""
        refs, problem = self.refs(remote), self._mirrors[remote.url].problem
        names = [name.split("/", 2)[-1] for name in refs.live]
        if not names:
            cause = f"{remote.url} has no branches"
        elif not ref:
            cause = f"{remote.url} has no default branch; name one in the config"
        else:
            kinds = " or ".join(remote.lookup.ref_types).replace("sha", "commit")
            cause = f"{remote.url} has no {kinds} {ref!r}{suggestion(ref, names)}"
        return f"{cause} ({problem})" if problem else cause

    def _store(self, remote: Remote) -> Store:
        mirror = self._mirrors[remote.url]
        if mirror.store is None:
            raise SourceError(str(mirror.problem))
        return mirror.store

    def _look_up(self, remote: Remote, name: str, table: Mapping[str, str]) -> str | None:
        store = self._store(remote)
        kinds = remote.lookup.ref_types
        # A full commit id is a promise about content, which a branch of that name must not break.
        if "sha" in kinds and len(name) == 40 and may_be_commit(name):
            kinds = ("sha",)
        for kind in kinds:
            if kind != "sha":
                for candidate in remote.lookup.candidates(name, kind):
                    if candidate in table:
                        return store.peel(table[candidate])
            elif may_be_commit(name) and (commit := store.find_commit(name.lower())):
                return commit
        return None
