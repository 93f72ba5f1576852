"""The repository given as `localsalt: repo`, or to `localsalt apply`, and its layout."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Protocol

from localsalt.core.errors import Location, SourceError, suggestion
from localsalt.core.tuples import NamedTuple
from localsalt.fileserver.layers import Unavailable, Without
from localsalt.fileserver.manifest import NAME, Layout, Manifest, read_manifest
from localsalt.fileserver.roots import Folder
from localsalt.fileserver.snapshot import Entry, SourceFile, Tree, UnavailableError

_STATE_FOLDERS = ("salt", "states")
# What these folders hold is not meant for hosts, or not as their own states and pillar.
ASIDE = (".git", ".github", "formulas", "hosts", "test", "tests", "docs", "example", "examples")


class Content(Protocol):
    """A commit, or a folder on disk."""

    def tree(self, root: str = "") -> Tree: ...

    def is_folder(self, path: str) -> bool: ...

    def lacks(self, path: str) -> bool:
        """Whether the path is in a submodule that is not at hand."""

    def names_in(self, folder: str) -> list[str]: ...


class OnDisk(NamedTuple):
    top: str
    hollow: tuple[str, ...] = ()  # the submodules that are not checked out

    @classmethod
    def checkout(cls, top: str) -> OnDisk:
        """A folder in which a submodule that is not checked out does not pass for an empty one."""
        folder = cls(top)
        file = folder.tree().find(".gitmodules")
        if file is None:
            return folder
        from localsalt.fileserver.git.gitmodules import read_gitmodules

        try:
            paths = read_gitmodules(file.read())
        except SourceError:  # what is on disk can be served all the same
            return folder
        return cls(
            top, tuple(it for it in paths if folder.is_folder(it) and not folder.names_in(it))
        )

    def tree(self, root: str = "") -> Tree:
        tree = Without(Folder(os.path.join(self.top, root)), [".git"])
        return _Checkout(self, root, tree) if self.hollow else tree

    def is_folder(self, path: str) -> bool:
        self.require(path)
        return os.path.isdir(os.path.join(self.top, path))

    def lacks(self, path: str) -> bool:
        top = os.path.realpath(self.top)
        inside = os.path.relpath(os.path.realpath(os.path.join(top, path)), top)
        return any(f"{inside}/".startswith(f"{folder}/") for folder in self.hollow)

    def require(self, path: str) -> None:
        """Raise if the path is in a submodule that is not checked out."""
        if self.hollow and self.lacks(path):
            cause = "its Git submodule is not checked out; run `git submodule update --init`"
            raise UnavailableError(cause, Location(os.path.join(self.top, path)))

    def names_in(self, folder: str) -> list[str]:
        try:
            return sorted(os.listdir(os.path.join(self.top, folder)))
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            raise SourceError(error.strerror or "unreadable", Location(error.filename)) from None


class _Checkout(NamedTuple):
    """The folder `root` of a working tree in which some submodules are not checked out."""

    content: OnDisk
    root: str
    tree: Tree

    def find(self, path: str) -> SourceFile | None:
        self.content.require(os.path.join(self.root, path))
        return self.tree.find(path)

    def walk(self, folder: str) -> Iterator[Entry]:
        entries = list(self.tree.walk(folder))
        paths = [folder, *(entry.path for entry in entries if entry.kind != "file")]
        gaps = [path for path in paths if self.content.lacks(os.path.join(self.root, path))]
        yield from (entry for entry in entries if entry.path not in gaps)
        try:
            if folder and gaps:
                self.content.require(os.path.join(self.root, gaps[0]))
        except UnavailableError as error:
            error.paths = gaps
            raise


class _AwaitedFormula(NamedTuple):
    """A submodule in `formulas/` that is not at hand.

    Only a path of its own name needs it, or an SLS that no other layer has.
    """

    content: Content
    name: str

    def insist(self) -> None:
        self.content.is_folder(f"formulas/{self.name}")

    def find(self, path: str) -> SourceFile | None:
        tree = self._tree_for(path)
        return tree.find(path) if tree else None

    def walk(self, folder: str) -> Iterator[Entry]:
        tree = self._tree_for(folder)
        return tree.walk(folder) if tree else iter(())

    def _tree_for(self, path: str) -> Tree | None:
        folder, own = f"formulas/{self.name}", self.name.removesuffix("-formula")
        if path.partition("/")[0] in (own, f"{own}.sls") or not self.content.lacks(folder):
            return self.content.tree(folder)
        return None


def is_plain_folder(path: str) -> bool:
    """True for a working tree too, but not for a bare repository."""
    bare = all(os.path.exists(os.path.join(path, part)) for part in ("HEAD", "objects", "refs"))
    return os.path.isdir(path) and not bare


def layout_of(content: Content) -> Layout:
    """The layout alone. A localsalt.yaml that has none is not parsed, and so cannot fail."""
    file = content.tree().find(NAME)
    if file is None or b"layout" not in file.read():
        return Layout()
    manifest = read_manifest(content.tree())
    require_roots(content, manifest)
    return manifest.layout


def require_roots(content: Content, manifest: Manifest) -> None:
    """Raise if `layout` names a folder that is not there, which must not pass for an empty one."""
    for key, roots in manifest.layout._asdict().items():
        for root in roots or ():
            if not (content.lacks(root) or content.is_folder(root)):
                parent, _, name = root.rpartition("/")
                hint = suggestion(name, content.names_in(parent))
                raise manifest.error(f"layout: there is no folder {root!r}{hint}", "layout", key)


def state_roots(content: Content, top_file: str, layout: Layout) -> tuple[str, ...]:
    """The folders that `layout` names, or else the one that holds the top file."""
    return layout.states or (_state_root(content, top_file.removeprefix("salt://")),)


def pillar_roots(layout: Layout) -> tuple[str, ...]:
    return ("pillar",) if layout.pillar is None else layout.pillar


def _without_pillar(content: Content, root: str, layout: Layout) -> Tree:
    prefix = f"{root}/" if root else ""
    inside = [it for it in {"pillar", *pillar_roots(layout)} if it.startswith(prefix)]
    tree = content.tree(root)
    return Without(tree, [it.removeprefix(prefix) for it in inside]) if inside else tree


def state_layers(content: Content, top_file: str, layout: Layout | None = None) -> list[Tree]:
    """The folders of states, then each formula."""
    layout = layout or layout_of(content)
    roots = state_roots(content, top_file, layout)
    layers = [_without_pillar(content, root, layout) for root in roots]
    try:
        formulas = content.names_in("formulas")
    except UnavailableError as error:
        raise SourceError(error.cause, error.location) from None
    for name in formulas:
        try:
            if content.lacks(f"formulas/{name}"):
                layers.append(_AwaitedFormula(content, name))
            elif content.is_folder(f"formulas/{name}"):
                layers.append(content.tree(f"formulas/{name}"))
        except UnavailableError as error:
            layers.append(Unavailable(name.removesuffix("-formula"), error))
    return layers


def served_folders(content: Content, top_file: str, layout: Layout | None = None) -> list[str]:
    """The folders that states and pillar come from."""
    layout = layout or layout_of(content)
    folders = ["formulas", *pillar_roots(layout)]
    with contextlib.suppress(SourceError):  # raised again when the states are wanted
        folders += state_roots(content, top_file, layout)
    return folders


def formula_tree(content: Content, name: str, path: str = "") -> Tree:
    """The files of a pinned formula."""
    return content.tree(formula_folder(content, name, path))


def formula_folder(content: Content, name: str, path: str = "") -> str:
    """Where a pinned repository keeps a formula: at `path`, in `formulas/NAME`, or at its root."""
    if path:
        folder = os.path.normpath(path)
        if folder != "." and not content.is_folder(folder):
            raise SourceError(f"the formula's commit has no folder {path!r}")
        return "" if folder == "." else folder
    root = content.tree()
    if _has_states(root, name) or not content.is_folder("formulas"):
        return ""
    for folder in (f"formulas/{name}", f"formulas/{name}-formula"):
        if content.is_folder(folder):
            return folder
    if any(_has_states(root, it.removesuffix(".sls")) for it in content.names_in("")):
        return ""
    known = [it for it in content.names_in("formulas") if content.is_folder(f"formulas/{it}")]
    hint = suggestion(name, known) or f"; it has {', '.join(known) or 'none'}"
    raise SourceError(f"the repository holds several formulas, and none is named {name!r}{hint}")


def _has_states(tree: Tree, name: str) -> bool:
    try:
        return bool(tree.find(f"{name}.sls") or tree.find(f"{name}/init.sls"))
    except UnavailableError:  # a submodule
        return False


def pillar_layers(content: Content, layout: Layout | None = None) -> list[Tree]:
    roots = pillar_roots(layout or layout_of(content))
    # `is_folder` raises for a submodule that is missing, which must not pass for an empty pillar.
    return [content.tree(root) for root in roots if content.is_folder(root)]


def _state_root(content: Content, top_file: str) -> str:
    for root in ("", *_STATE_FOLDERS):
        if content.tree(root).find(top_file):
            return root
    return next((root for root in _STATE_FOLDERS if content.is_folder(root)), "")


def places_of_a_lost_pillar(content: Content, top_file: str, layout: Layout) -> list[str]:
    """Where a pillar may lie, if the layout leads to no pillar top file and does not say `[]`.

    Every run asks this, so only likely places are looked at.
    """
    roots = pillar_roots(layout)
    try:
        if not roots or any(content.tree(root).find(top_file) for root in roots):
            return []
        return list(dict.fromkeys(_likely_folders(content, state_roots(content, top_file, layout))))
    except SourceError:  # whatever needs that path will say so
        return []


def _likely_folders(content: Content, states: Sequence[str]) -> Iterator[str]:
    """Those beside or above the states, and those near by that have `pillar` in their name."""
    above = {
        "/".join(steps[:depth])
        for steps in (root.split("/") for root in states)
        for depth in range(len(steps) + 1)
    }
    for parent in sorted(above):
        for path in _paths_in(content, parent):
            name = os.path.basename(path)
            holds_states = parent in states and not name.startswith(".")
            if path in above or name in ASIDE:
                continue
            if "pillar" in name.lower():
                yield from _with_those_below(content, path, 2)
            elif not holds_states:
                yield path
                for inner in _paths_in(content, path):
                    if "pillar" in inner.lower():
                        yield from _with_those_below(content, inner, 1)


def _with_those_below(content: Content, folder: str, depth: int) -> Iterator[str]:
    yield folder
    for path in _paths_in(content, folder) if depth else ():
        yield from _with_those_below(content, path, depth - 1)


def _paths_in(content: Content, folder: str) -> list[str]:
    """What may be a folder, by its name. No submodule is fetched for this."""
    try:
        names = [] if content.lacks(folder) else content.names_in(folder)
    except SourceError:
        return []
    return [os.path.join(folder, name) for name in names if "." not in name[1:]]
