"""PillarStack: a config file lists YAML files, and each sees what those before it have given."""

from __future__ import annotations

import contextlib
import posixpath
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import Any

from localsalt.core import data, saltyaml
from localsalt.core.context import Context, Lazy
from localsalt.core.errors import Location, PillarError, RenderError
from localsalt.fileserver.by_path import Place, in_revision
from localsalt.fileserver.roots import Folder
from localsalt.fileserver.snapshot import Entry, Snapshot, SourceFile, Tree, normalise, parse_url
from localsalt.pillar.stack_merging import merge
from localsalt.render import jinja
from localsalt.render.runaways import within_memory
from localsalt.render.syntax import read_source
from localsalt.render.text import Text, load_yaml
from localsalt.render.topfile import is_glob
from localsalt.render.variables import Functions, Options
from localsalt.secrets.sops import is_sops


def stacked_pillar(ctx: Context, *always: Any, **chosen: Any) -> dict[Any, Any]:
    """The data of the config files in `always`, and of those that `chosen` picks for this host."""
    stack: dict[Any, Any] = {}
    for name in map(str, [*always, *_picked(ctx, chosen)]):
        if place := _find_config(ctx, name):
            stack = _Reader(ctx, name, place).read(stack)
    return stack


def folders_of(ctx: Context, argument: Any) -> Iterator[Tree]:
    """The folder of each config file that an entry of `ext_pillar` names, for whichever host."""
    for name in data.leaves(data.as_list(argument)):
        for environment in ctx.sources.states.saltenvs if "__env__" in str(name) else [""]:
            with contextlib.suppress(PillarError):  # raised again for a host that needs it
                if place := _find_config(ctx, str(name).replace("__env__", environment)):
                    yield _Below(place.tree, posixpath.dirname(place.path))


def _picked(ctx: Context, chosen: Mapping[str, Any]) -> Iterator[str]:
    """`chosen` is such as `{"grains:role": {"web": "/srv/stack/web.cfg"}}`."""
    environment = str(ctx.config["pillarenv"] or ctx.config["saltenv"] or "base")
    for question, answers in chosen.items():
        kind, _, key = question.partition(":")
        if kind not in ("pillar", "grains", "opts") or not key or not isinstance(answers, dict):
            raise PillarError(
                f"{question!r} must be pillar:KEY, grains:KEY or opts:KEY, "
                "and map values to config files"
            )
        value = data.traverse(Options(ctx) if kind == "opts" else getattr(ctx, kind), key)
        if isinstance(value, list | dict):
            raise PillarError(f"{question} must be a single value to choose a config file by")
        configs = {environment if it == "__env__" else it: answers[it] for it in answers}
        for name in data.as_list(configs.get(value)):
            yield str(name).replace("__env__", environment)


def _find_config(ctx: Context, name: str) -> Place | None:
    if not name.startswith("/"):
        return _in_sources(ctx, name)
    if place := in_revision(ctx, name):
        return place
    if ctx.catalog.withholds(f"the file {name}"):
        return None
    folder, path = Folder(posixpath.dirname(name)), posixpath.basename(name)
    if file := folder.find(path):
        return Place(folder, path, file)
    # Salt passes over it, and a host may well lack a config that is only for some.
    ctx.warn(f"ext_pillar stack: there is no file {name}")
    return None


def _in_sources(ctx: Context, name: str) -> Place:
    """A `salt://` address, or a path from the top of the repository."""
    path, saltenv = parse_url(name, ctx.saltenv)
    in_states = name.startswith("salt://")
    for tree in ctx.sources.states.layers(saltenv) if in_states else [ctx.sources.top]:
        if tree and (file := tree.find(normalise(path))):
            return Place(tree, normalise(path), file)
    raise PillarError(f"{name} is not a file of the {'state tree' if in_states else 'repository'}")


class _Below:
    """One folder of a tree, as a tree."""

    def __init__(self, tree: Tree, folder: str) -> None:
        self._tree = tree
        self._prefix = f"{folder}/" if folder else ""

    def find(self, path: str) -> SourceFile | None:
        return self._tree.find(self._prefix + path)

    def walk(self, folder: str) -> Iterator[Entry]:
        for entry in self._tree.walk(normalise(self._prefix + folder)):
            yield entry._replace(path=entry.path.removeprefix(self._prefix))


class _Reader:
    """Reads one config file and all that it lists. Names and imports start from its folder."""

    def __init__(self, ctx: Context, name: str, place: Place) -> None:
        self._config = place
        self._folder = posixpath.dirname(name)
        self._tree = _Below(place.tree, posixpath.dirname(place.path))
        files = Snapshot([ctx.saltenv], lambda saltenv: [self._tree])
        # Stacks are written for plain Jinja, in which an undefined name is empty.
        lenient = ctx.config.overridden(allow_undefined=True)
        self._ctx = ctx._replace(config=lenient, lazy_files=Lazy(lambda: files))
        self._variables = {
            "__opts__": Lazy(lambda: Options(ctx)),
            "__salt__": Functions(ctx),
            "__grains__": ctx.lazy_grains,
            "__stack__": {"traverse": data.traverse, "cfg_path": name},
            "minion_id": ctx.config.id,
            "pillar": ctx.lazy_pillar,
            "pillarenv": ctx.config["pillarenv"],
        }

    def read(self, stack: dict[Any, Any]) -> dict[Any, Any]:
        """`stack`, with the data of each listed file merged into it."""
        listing = self._rendered(self._config.file, posixpath.basename(self._config.path), stack)
        for pattern in _listed(listing.content):
            for path in self._paths(pattern):
                if file := self._tree.find(path):  # a list names files that only some hosts have
                    stack = self._with_file(stack, file, path)
        return stack

    def _with_file(self, stack: dict[Any, Any], file: SourceFile, path: str) -> dict[Any, Any]:
        with self._ctx.secrets.following_short() as follow:
            layer = load_yaml(self._ctx, self._rendered(file, path, stack), saltyaml.ordered)
            follow(layer)
        if not isinstance(layer, dict):
            if layer:
                self._ctx.warn(f"{file.origin} is passed over: it must hold `key: value` lines")
            return stack
        try:
            merged: dict[Any, Any] = merge(stack, layer)
        except ValueError as error:
            raise PillarError(str(error), Location(file.origin)) from None
        return merged

    def _rendered(self, file: SourceFile, path: str, stack: dict[Any, Any]) -> Text:
        source = read_source(file, path)
        if is_sops(source.text):  # data, never a template
            return Text(source.text, source.origin)
        variables = self._variables | {"stack": stack, "ymlpath": f"{self._folder}/{path}"}
        text = within_memory(file.origin, lambda: jinja.render(self._ctx, source, (), variables))
        # Unlike an SLS, it does not get back the final newline that Jinja drops.
        return text._replace(content=text.content[:-1]) if source.text.endswith("\n") else text

    def _paths(self, pattern: str) -> list[str]:
        pattern = posixpath.normpath(pattern.removeprefix(f"{self._folder}/"))
        steps = pattern.split("/")
        if steps[0] in ("", ".."):
            cause = f"{pattern!r} is outside the folder of this file"
            raise PillarError(cause, Location(self._config.file.origin))
        if not is_glob(pattern):
            return [pattern]
        start = "/".join(takewhile(lambda step: not is_glob(step), steps))
        return sorted(it.path for it in self._tree.walk(start) if _matches(it.path, steps))


def _listed(text: str) -> list[str]:
    """The names in a config file: a YAML list, or else one on each line."""
    try:
        items = saltyaml.load(text)
    except RenderError:
        items = None
    names = (str(it or "").strip() for it in (items if type(items) is list else text.splitlines()))
    return [name for name in names if name and not name.startswith("#")]


def _matches(path: str, steps: list[str]) -> bool:
    """As in a shell, a wildcard matches neither a slash nor a leading dot."""
    names = path.split("/")
    return len(names) == len(steps) and all(
        fnmatchcase(name, step) and (step.startswith(".") or not name.startswith("."))
        for name, step in zip(names, steps, strict=True)
    )
