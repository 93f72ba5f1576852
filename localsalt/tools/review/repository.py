"""The repository under review, on disk or at a commit, read as a host reads a commit."""

from __future__ import annotations

import contextlib
import os
import re
import stat
from functools import cached_property
from typing import NamedTuple

from localsalt.core.errors import LocalsaltError, Location, SourceError, UsageError
from localsalt.fileserver.git.store import Node, Store
from localsalt.fileserver.git.tree import Commit
from localsalt.fileserver.manifest import NAME, read_manifest
from localsalt.fileserver.repo import OnDisk
from localsalt.fileserver.snapshot import Pin
from localsalt.tools.review.clones import Clone, Tracked
from localsalt.tools.review.clones import common_folder as common_folder

_SIGNS_OF_A_ROOT = ("localsalt.yaml", "states/top.sls", "salt/top.sls", "pillar/top.sls")
_SUBMODULE, _BLOB = 0o160000, 3
_LARGEST_KEPT = 1 << 20
_NOTHING = Node(stat.S_IFDIR, "")


class Version(Commit):
    """Its files go by their paths, so that two versions of a template render alike."""

    def origin(self, path: str) -> str:
        return path

    def require_sound(self) -> None:
        """Raise if the clone could not give a file. A compile takes that for the tree's fault."""
        if isinstance(self.store, _OfClone) and self.store.fault:
            raise self.store.fault


class _OfClone(Store):
    """Objects from the user's clone. After one that cannot be had, it gives no other."""

    fault: SourceError | None = None

    def _from(self, clone: Clone, oid: str, commit: str, folder: str) -> tuple[int, bytes]:
        if self.fault is None:
            try:
                return _fetched(clone, oid, commit, folder)
            except SourceError as error:
                self.fault = error
        raise self.fault


def _fetched(clone: Clone, oid: str, commit: str, folder: str) -> tuple[int, bytes]:
    found = clone.read(oid)
    if found is None and clone.is_partial:
        try:
            clone.complete(commit, folder)
        except SourceError as error:
            cause = (
                "this partial clone lacks files, and they could not be fetched; let git reach "
                f"its remote, or clone without --filter ({error.cause})"
            )
            raise SourceError(cause, Location(clone.top)) from None
        found = clone.read(oid)
    if found is None:
        cause = f"Git's object {oid} is missing or damaged; run `git fsck`, or clone again"
        raise SourceError(cause, Location(clone.top))
    return found


class _Disk(_OfClone):
    """A folder in which an object's id is its path, so that links are followed by Git's rules.

    What a sparse checkout leaves out is read from Git, and has its usual id.
    """

    def __init__(self, folder: str) -> None:
        self.url = self.folder = folder
        self._trees = {}
        checkout = _checkout_around(folder)
        self._clone = Clone(checkout) if checkout else None
        self._gitlinks = _gitlinks_in(self._clone) if self._clone else {}
        self._left_out: dict[str, dict[str, Node]] = {}  # by folder
        for entry in _left_out_of(self._clone) if self._clone else ():
            self._add_left_out(entry.path, Node(entry.mode, entry.oid))

    def _add_left_out(self, path: str, node: Node) -> None:
        parent, name = os.path.split(path)
        self._left_out.setdefault(parent, {})[name] = node
        if not os.path.lexists(parent):
            self._add_left_out(parent, Node(stat.S_IFDIR, parent))

    def top(self, commit: str) -> Node:
        return Node(stat.S_IFDIR, self.folder)

    def read(self, oid: str) -> tuple[int, bytes]:
        if self._clone and not os.path.isabs(oid):
            return self._from(self._clone, oid, "HEAD", self.folder)
        try:
            if os.path.islink(oid):
                return _BLOB, os.fsencode(os.readlink(oid))
            with open(oid, "rb") as stream:
                return _BLOB, stream.read()
        except OSError as error:
            raise self._unreadable(oid, error) from None

    def children(self, tree: str) -> dict[str, Node]:
        if tree not in self._trees:
            try:
                nodes = {item.name: self._node(item) for item in os.scandir(tree)}
            except OSError as error:
                if not (isinstance(error, FileNotFoundError) and tree in self._left_out):
                    raise self._unreadable(tree, error) from None
                nodes = {}
            nodes |= self._left_out.get(tree, {})
            self._trees[tree] = {name: node for name, node in sorted(nodes.items()) if node}
        return self._trees[tree]

    def _node(self, item: os.DirEntry[str]) -> Node | None:
        mode = item.stat(follow_symlinks=False).st_mode
        if item.name == ".git" or not (item.is_symlink() or item.is_dir() or item.is_file()):
            return None
        nested = stat.S_ISDIR(mode) and os.path.lexists(os.path.join(item.path, ".git"))
        if stat.S_ISDIR(mode) and not nested and item.path in self._gitlinks:
            return Node(_SUBMODULE, self._gitlinks[item.path])  # it is not checked out
        return Node(_SUBMODULE if nested and self._clone else mode, item.path)

    def _unreadable(self, path: str, error: OSError) -> SourceError:
        where = Location(os.path.relpath(path, self.folder))
        return SourceError(f"cannot be read: {error.strerror}", where)


class _Below(_OfClone):
    """One commit of a clone, of which one folder counts. If it lacks the folder, it is empty."""

    def __init__(self, clone: Clone, commit: str, prefix: str) -> None:
        self.url = self.folder = clone.top
        self._clone, self._commit, self._prefix = clone, commit, prefix
        self._steps = [step for step in prefix.split("/") if step != "."]
        self._trees = {_NOTHING.oid: {}}
        self._recent = {}
        # An id has 20 bytes, or 32 with SHA-256.
        self._entry = re.compile(rb"([0-7]+) ([^\0]+)\0(.{%d})" % (len(commit) // 2), re.DOTALL)

    def whole(self) -> _Below:
        return _Below(self._clone, self._commit, ".")

    def read(self, oid: str) -> tuple[int, bytes]:
        found = self._recent.get(oid) or self._from(self._clone, oid, self._commit, self._prefix)
        if len(found[1]) <= _LARGEST_KEPT:  # every profile reads the same files
            self._recent[oid] = found
        return found

    def children(self, tree: str) -> dict[str, Node]:
        if tree not in self._trees:
            self._trees[tree] = self.nodes_in(self._entry.findall(self.read(tree)[1]))
        return self._trees[tree]

    def top(self, commit: str) -> Node:
        return self._top

    @cached_property
    def _top(self) -> Node:
        node, commit = _NOTHING, self._commit
        if commit:
            node = Node(stat.S_IFDIR, self.read(commit)[1].split(None, 2)[1].decode())
        for step in self._steps:
            node = self.children(node.oid).get(step, _NOTHING)
            node = node if stat.S_ISDIR(node.mode) else _NOTHING
        return node


class Repository(NamedTuple):
    root: str

    @classmethod
    def around(cls, folder: str) -> Repository:
        """`folder`, or the nearest above it in the same checkout that looks like a repository."""
        start = os.path.realpath(os.path.expanduser(folder))
        if not os.path.isdir(start):
            raise UsageError("there is no such folder", Location(folder))
        here, limit = start, _checkout_around(start) or start
        left_out = {entry.path for entry in _left_out_of(Clone(limit))}

        def has(parent: str, name: str) -> bool:
            path = os.path.join(parent, name)
            return path in left_out or os.path.exists(path)

        if laid_out := _naming_in_its_layout(start, limit):
            return cls(laid_out)
        while not any(has(here, sign) for sign in _SIGNS_OF_A_ROOT):
            if here == limit:
                has_top = [it for it in (start, limit) if has(it, "top.sls")]
                return cls(has_top[0] if has_top else start)
            here = os.path.dirname(here)
        return cls(here)

    def on_disk(self) -> Version:
        return Version(_Disk(self.root), Pin(self.root, "working tree", ""))

    def at(self, name: str) -> Version:
        """`name` is as `git rev-parse` takes it. CI gives forty zeros for no commit at all."""
        clone = self._clone()
        commit = "" if name in ("0" * 40, "0" * 64) else clone.commit(name)
        if commit is None:
            raise self._lacks(clone, f"commit {name!r}")
        store = _Below(clone, commit, os.path.relpath(self.root, clone.top))
        return Version(store, Pin(self.root, name, commit))

    def whole_of(self, version: Version) -> tuple[Version, str]:
        """The same version of the whole checkout, and this repository's folder in it."""
        top = _checkout_around(self.root) or self.root
        if top == self.root:
            return version, ""
        store = version.store.whole() if isinstance(version.store, _Below) else _Disk(top)
        return Version(store, version.pin), os.path.relpath(self.root, top)

    def origin(self) -> str:
        """The URL of the remote `origin`; or, as Git takes it with no such remote, the checkout."""
        top = _checkout_around(self.root)
        with contextlib.suppress(UsageError, SourceError):
            if top and (url := self._clone().origin()):
                return os.path.join(top, url) if url.startswith(".") else url
        return top or self.root

    def ignores(self, path: str) -> bool:
        """Whether Git ignores what is at `path` in the working tree."""
        return self._clone().ignores(os.path.join(self.root, path))

    def ends_of(self, span: str) -> tuple[str, str]:
        """As `git diff` reads `A..B`, and `A...B`, which starts where B branched off."""
        dots = "..." if "..." in span else ".."
        base, head = (name or "HEAD" for name in span.split(dots, 1))
        if dots == "..":
            return base, head
        clone, commits = self._clone(), [self.at(name).pin.commit for name in (base, head)]
        fork = clone.fork_of(*commits) if all(commits) else None
        if fork is None:
            raise self._lacks(clone, f"commit that {base!r} and {head!r} are known to share last")
        return fork, head

    def _clone(self) -> Clone:
        return Clone(_checkout_around(self.root) or self.root)

    def _lacks(self, clone: Clone, what: str) -> UsageError:
        hint = ""
        if clone.shallow_ends:
            hint = "; this clone is shallow, so fetch its history with `git fetch --unshallow`"
        return UsageError(f"there is no {what}{hint}", Location(self.root))


def _naming_in_its_layout(folder: str, limit: str) -> str | None:
    """The folder above, up to `limit`, whose `layout` has `folder` in one of its roots."""
    top = folder
    while top != limit and not os.path.exists(os.path.join(top, NAME)):
        top = os.path.dirname(top)
    with contextlib.suppress(LocalsaltError):  # it is reported if that folder is reviewed
        layout, path = read_manifest(OnDisk(top).tree()).layout, os.path.relpath(folder, top)
        roots = [*(layout.states or ()), *(layout.pillar or ())]
        if any(f"{path}/".startswith(f"{root}/") for root in roots):
            return top
    return None


def _checkout_around(folder: str) -> str | None:
    while not os.path.exists(os.path.join(folder, ".git")):
        if folder == (folder := os.path.dirname(folder)):
            return None
    return folder


def _gitlinks_in(clone: Clone) -> dict[str, str]:
    """The commit that the index has for each submodule, by its path on disk."""
    if not os.path.exists(os.path.join(clone.top, ".gitmodules")):
        return {}
    return {entry.path: entry.oid for entry in clone.tracked() if entry.mode == _SUBMODULE}


def _left_out_of(clone: Clone) -> list[Tracked]:
    """What a sparse checkout does not have on disk."""
    if not clone.is_sparse:
        return []
    return [it for it in clone.tracked() if it.is_skipped and not os.path.lexists(it.path)]
