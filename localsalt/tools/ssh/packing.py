"""Copies the state tree for the hosts, less whatever in it is also pillar or a key."""

from __future__ import annotations

import os
import pickle
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence

from localsalt.core.config import Config
from localsalt.core.context import Context
from localsalt.core.errors import SourceError
from localsalt.fileserver.roots import DiskFile
from localsalt.fileserver.snapshot import PackageList, Snapshot, SourceFile, Tree
from localsalt.tools.ssh.payload import Item, SentTree

LARGEST_TREE = 512 << 20


def pack_states(ctx: Context, wanted: Iterable[str], keys: Iterable[str]) -> bytes:
    """With the `wanted` environments. No host gets `keys`, even if they lie among the states."""
    states = ctx.sources.states
    saltenvs = [name for name in _saltenvs(ctx.config, states, wanted) if states.layers(name)]
    withheld = _Withheld(ctx, saltenvs, keys)
    trees: dict[str, dict[str, Item]] = {name: {} for name in saltenvs}
    size, left_out = 0, []
    for saltenv, tree in trees.items():
        links: tuple[str, ...] = ()
        for path, kind, link in states.walk("", saltenv):
            links += (f"{path}/",) if link else ()
            file = states.find(path, saltenv) if kind == "file" else None
            if file and withheld.covers(file, f"{path}/".startswith(links)):
                left_out.append(path)
                continue
            tree[path] = item = _item(kind, link, file, LARGEST_TREE - size)
            size += len(item.content)
    if left_out:
        more = f" and {len(left_out) - 1} more" if left_out[1:] else ""
        ctx.warn(f"hosts are not sent what is also pillar, config or a key: {left_out[0]}{more}")
    packages = states.packages and _with_only_its_files(ctx, states.packages, LARGEST_TREE - size)
    return zlib.compress(pickle.dumps((states.saltenvs, trees, packages), 4), 1)


def _with_only_its_files(ctx: Context, listed: PackageList, room: int) -> PackageList:
    """The list of Python packages, with its requirements files and the committed wheels."""
    from localsalt.engine.compat.packages.requirements import Requirements

    requirements, items = Requirements(listed, ctx.secrets), {}
    for path, file in (requirements.files | requirements.committed_wheels()).items():
        items[path] = _item("file", None, file, room)
        room -= len(items[path].content)
    return listed._replace(top=SentTree(items), commit="")


def _item(kind: str, link: str | None, file: SourceFile | None, room: int) -> Item:
    if file is None:
        return Item(kind, link)
    try:
        if file.size <= room:
            return Item(kind, link, file.origin, file.mode, file.read())
    except SourceError as error:  # as on any host, it fails just the states that want it
        return Item(kind, link, file.origin, problem=error.cause)
    raise SourceError(f"with {file.origin}, the states are over {LARGEST_TREE >> 20} MiB")


def _saltenvs(config: Config, states: Snapshot, wanted: Iterable[str]) -> list[str]:
    """The configured ones, and those that the top file may name, however it renders."""
    top = states.find(config["state_top"].removeprefix("salt://"), "base")
    text = top.read().decode(errors="replace") if top else ""
    named = re.findall(r"""(?m)^['"]?([\w./-]+)['"]? *:""", text)
    return list(dict.fromkeys([*states.saltenvs, *wanted, *named]))


class _Withheld:
    def __init__(self, ctx: Context, saltenvs: Sequence[str], keys: Iterable[str]) -> None:
        self._on_disk = {os.path.realpath(path) for path in (*keys, *_own_files(ctx.config))}
        self._in_git: set[str] = set()
        self._blobs: set[str] = set()
        for layer in _pillar_layers(ctx, saltenvs):
            for entry in layer.walk(""):
                if entry.kind == "file" and (file := layer.find(entry.path)):
                    self._add(entry.path, file)

    def _add(self, path: str, file: SourceFile) -> None:
        if isinstance(file, DiskFile):
            self._on_disk.add(os.path.realpath(file.origin))
            return
        self._blobs.add(getattr(file, "oid", ""))
        self._in_git.add(file.origin)
        if not file.origin.endswith(f":{path}"):  # a folder for pillar is that on any branch
            self._in_git.add(_on_any_branch(file.origin))

    def covers(self, file: SourceFile, through_link: bool) -> bool:
        if isinstance(file, DiskFile):
            path = os.path.realpath(file.origin)
            while path != "/" and path not in self._on_disk:
                path = os.path.dirname(path)
            return path != "/"
        if through_link and getattr(file, "oid", None) in self._blobs:
            return True
        return not self._in_git.isdisjoint((file.origin, _on_any_branch(file.origin)))


def _on_any_branch(origin: str) -> str:
    return re.sub("@[0-9a-f]+:", ":", origin, count=1)


def _pillar_layers(ctx: Context, saltenvs: Sequence[str]) -> Iterator[Tree]:
    sources, pillarenv = ctx.sources, ctx.config["pillarenv"] and str(ctx.config["pillarenv"])
    for saltenv in dict.fromkeys([*sources.pillar_roots.saltenvs, *saltenvs]):
        yield from sources.pillar_roots.layers(saltenv)
    for index in range(len(ctx.config["ext_pillar"])):
        for wanted in dict.fromkeys([None, pillarenv]):
            for snapshot in sources.git_pillar(index, wanted):
                yield from snapshot.layers(snapshot.saltenvs[0])
    yield from _stack_folders(ctx)


def _stack_folders(ctx: Context) -> Iterator[Tree]:
    """PillarStack's folders, but for one that holds the state tree too."""
    from localsalt.pillar.stack import folders_of

    top = ctx.sources.states.find(ctx.config["state_top"].removeprefix("salt://"), "base")
    for entry in ctx.config["ext_pillar"]:
        for folder in folders_of(ctx, entry.get("stack") if isinstance(entry, dict) else None):
            files = filter(None, (folder.find(it.path) for it in folder.walk("")))
            if not (top and any(file.origin == top.origin for file in files)):
                yield folder


def _own_files(config: Config) -> Iterator[str]:
    for name in ("minion", "minion.d", "master", "master.d", "roster", "age.key", "gpgkeys", "pki"):
        yield os.path.join(config.folder, name)
    yield from (config.cache_dir, config.state_dir)
    yield from filter(None, (config.settings.age_identity, config["gpg_keydir"]))
    for entry in config["ext_pillar"]:
        tree = entry.get("file_tree") if isinstance(entry, dict) else None
        if root := tree.get("root_dir") if isinstance(tree, dict) else tree:
            yield str(root[0] if isinstance(root, list) else root)
