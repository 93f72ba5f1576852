"""Which files a state covers, and which others `clean` removes."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator
from typing import Any

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.errors import SourceError, UsageError
from localsalt.core.tuples import NamedTuple
from localsalt.fileserver.snapshot import Entry, normalise, parse_url
from localsalt.host import files
from localsalt.modules.file.patterns import is_selected, matches
from localsalt.states.file.common import folder_path


class Selection(NamedTuple):
    """Which part of a source folder is copied.

    Arguments:
        include_pat: Copy only the paths that match. A pattern is a glob, or `E@` and a regular
            expression, for the path below the source.
        exclude_pat: Leave out the paths that match such a pattern. `clean` spares them too.
        maxdepth: How many levels of folders to enter; 0 copies only the source's own files.
        include_empty: Also make the folders that would get no file.
        keep_symlinks: Copy links as links. Otherwise the copy has what they lead to.
        merge: Copy from every source in the list. Where several have a path, the first wins.
    """

    include_pat: Any = None
    exclude_pat: Any = None
    maxdepth: int | None = None
    include_empty: bool = False
    keep_symlinks: bool = False
    merge: bool = False

    def takes(self, relative: str) -> bool:
        if self.maxdepth is not None and relative.count("/") > int(self.maxdepth):
            return False
        return is_selected(relative, self.include_pat, self.exclude_pat)


class Selected(NamedTuple):
    """By path in the destination."""

    files: dict[str, str]  # the URL of its source
    links: dict[str, str]  # its target
    folders: set[str]

    def paths(self) -> set[str]:
        return {*self.files, *self.links, *self.folders}


def parents_of(path: str) -> Iterator[str]:
    while (parent := os.path.dirname(path)) != path:
        yield parent
        path = parent


def select(ctx: Context, top: str, source: Any, selection: Selection) -> Selected:
    """What file.recurse puts under `top`. Of merged sources, the first that has a path wins."""
    selected = Selected({}, {}, set())
    above: set[str] = set()  # every folder that something selected needs
    in_source: set[str] = set()  # where each folder would go, selected or not
    for folder, saltenv, entries in _source_folders(ctx, source, selection.merge):
        links = [entry.path for entry in entries if entry.link and selection.keep_symlinks]
        inside_links = tuple(f"{link}/" for link in links)
        for entry in entries:
            relative = entry.path[len(folder) :].lstrip("/")
            path = os.path.join(top, relative)
            if entry.kind == "folder":
                in_source.add(path)
            if entry.path.startswith(inside_links) or not selection.takes(relative):
                continue
            parents = list(parents_of(path))
            taken = (p in selected.files or p in selected.links for p in (path, *parents))
            if path in above or any(taken):
                continue
            if entry.link and selection.keep_symlinks:
                # An earlier source may have put another kind of thing where the link leads.
                others = selected.files if entry.kind == "folder" else above
                if entry.kind != "dangling" and _leads_to(path, entry.link) in others:
                    continue
                selected.links[path] = entry.link
            elif entry.kind == "file":
                selected.files[path] = f"salt://{entry.path}?saltenv={saltenv}"
                selected.folders.add(parents[0])
            elif entry.kind == "folder" and selection.include_empty:
                selected.folders.add(path)
                above.add(path)
            else:
                continue
            above.update(parents)
    if selected.links and not selection.include_empty:
        _drop_links_to(in_source - above - selected.paths(), selected.links)
    return selected


def _leads_to(link: str, target: str) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(link), target))


def _drop_links_to(left_out: set[str], links: dict[str, str]) -> None:
    """A link to a folder that is not copied would lead nowhere, and so would a link to that."""
    while dangling := [path for path in links if _leads_to(path, links[path]) in left_out]:
        left_out.update(dangling)
        for path in dangling:
            del links[path]


def _source_folders(ctx: Context, source: Any, merge: bool) -> list[tuple[str, str, list[Entry]]]:
    found = []
    for url in map(str, as_list(source)):
        if not url.startswith("salt://"):
            raise UsageError(f"the source of file.recurse must be a salt:// URL, not {url!r}")
        path, saltenv = parse_url(url, ctx.saltenv)
        folder = normalise(path)
        entries = ctx.files.walk(folder, saltenv)
        if entries or _is_empty_folder(ctx, folder, saltenv):
            found.append((folder, saltenv, entries))
            if not merge:
                break
    if not found:
        raise SourceError(f"there is no folder {' or '.join(map(str, as_list(source)))}")
    return found


def _is_empty_folder(ctx: Context, folder: str, saltenv: str) -> bool:
    siblings = ctx.files.walk(os.path.dirname(folder), saltenv)
    return any(entry.path == folder and entry.kind == "folder" for entry in siblings)


def kept_for_requirements(ctx: Context, top: str) -> set[str]:
    """What the file states that the running one requires manage."""
    kept: set[str] = set()
    for low in ctx.required:
        if low["state"] != "file":
            continue
        path = os.path.normpath(os.path.expanduser(str(low["name"])))
        kept.add(path)
        if not f"{path}/".startswith(os.path.join(top, "")):
            continue
        if low["fun"] == "recurse":
            selection = Selection(**{key: low[key] for key in Selection._fields if key in low})
            theirs = ctx._replace(saltenv=str(low.get("saltenv") or low["__env__"]))
            kept |= select(theirs, folder_path(path), low["source"], selection).paths()
        else:
            kept.update(below for below, _ in files.walk(path))
    return kept


def walk_through(top: str, depth: int | None = None) -> Iterator[tuple[str, str, os.stat_result]]:
    """Each path below `top`, its real path and its status. Only `top` may lead through links."""
    real_top = files.resolve(top)
    for real, status in files.walk(real_top, depth):
        yield os.path.join(top, real[len(real_top) :].lstrip("/")), real, status


def strays(ctx: Context, top: str, kept: Iterable[str], exclude_pat: Any) -> list[str]:
    """Everything under `top` that is neither kept, nor excluded, nor a folder of either."""
    top = os.path.normpath(top)
    if files.resolve(top) == "/":
        raise UsageError("the root folder will not be cleaned")
    present = [path for path, _, _ in walk_through(top)]
    spared = {os.path.normpath(path) for path in kept} | kept_for_requirements(ctx, top)
    spared.update(path for path in present if matches(os.path.relpath(path, top), exclude_pat))
    spared.update(_of_the_network(ctx, [path for path in present if path not in spared]))
    spared.update([parent for path in spared for parent in parents_of(path)])
    return [path for path in present if path not in spared]


def _of_the_network(ctx: Context, paths: list[str]) -> list[str]:
    """Those that the network states have written. Without them the next boot has no network."""
    candidates = [path for path in paths if "localsalt" in os.path.basename(path)]
    if not candidates:
        return []
    from localsalt.modules.ip.change import is_own_file

    found = list(filter(is_own_file, candidates))
    if found and "network" not in ctx.run.planned:
        ctx.warn(f"clean leaves {', '.join(found)}, which the network needs; use file.absent")
    return found


def remove_all(paths: list[str]) -> list[str]:
    """Returns those of them that are not inside another."""
    listed = set(paths)
    outermost = [path for path in paths if os.path.dirname(path) not in listed]
    for path in outermost:
        files.remove(path)
    return outermost


def is_folder(path: str, status: os.stat_result) -> bool:
    """As `os.walk` sorts them: a link to a folder counts."""
    return stat.S_ISDIR(status.st_mode) or (stat.S_ISLNK(status.st_mode) and os.path.isdir(path))
