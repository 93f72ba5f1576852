"""`localsalt.yaml`: what a repository says about itself. It travels with the commit."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping
from typing import Any

from localsalt.core.errors import CompileError, Location, suggestion
from localsalt.core.tuples import NamedTuple
from localsalt.fileserver.snapshot import PackageList, Tree

NAME = "localsalt.yaml"
_SECTIONS = {
    "layout": (dict, "a mapping, such as `{states: [salt], pillar: [pillars]}`"),
    "formulas": (dict, "a mapping of names"),
    "health": (list, "a list of checks"),
    "rollout": (list, "a list of waves"),
    "urgent": (str, "text that says why, and differs from that of the last urgent fix"),
    "confirm_within": (object, "a duration"),
    "let_go": (str, "a target in quotes"),
    "windows": (dict, "a mapping of names to windows"),
    "reboot": (dict, "a mapping, such as `{when: required}`"),
    "channels": (list, "a list of entries, each with a match and a ref"),
    "prune": (list, "a list of kinds, such as `[files, services]`"),
    "python": (str, "the path of a requirements file, such as `requirements.txt`"),
    "report": (dict, "a mapping, such as `{grains: [region]}`"),
}


class Formula(NamedTuple):
    name: str
    url: str
    commit: str
    path: str = ""  # a folder of that repository; if empty, `repo.formula_tree` finds it


class Layout(NamedTuple):
    """The folders that states and pillar come from, in order. The repository's top is ""."""

    states: tuple[str, ...] | None = None  # None where the usual places hold
    pillar: tuple[str, ...] | None = None


class Manifest(NamedTuple):
    origin: str = NAME
    text: str = ""
    formulas: tuple[Formula, ...] = ()
    health: tuple[Any, ...] = ()  # as written
    rollout: tuple[Any, ...] = ()  # as written
    urgent: str = ""
    confirm_within: Any = None  # as written
    let_go: str = ""
    windows: Mapping[Any, Any] = {}  # as written
    reboot: Mapping[Any, Any] | None = None  # as written
    channels: tuple[Any, ...] = ()  # as written
    prune: tuple[Any, ...] = ()  # as written
    report: Mapping[Any, Any] = {}  # as written
    layout: Layout = Layout()
    python: str = ""  # the path of a requirements file

    def packages(self, top: Tree | None, commit: str = "") -> PackageList | None:
        """What `python` names in the repository `top`, if anything."""
        if not (self.python and top):
            return None
        where = self.error("", "python").location or Location(self.origin)
        return PackageList(top, self.python, where, commit)

    def error(self, cause: str, *path: Any) -> CompileError:
        from localsalt.core import saltyaml

        return CompileError(cause, Location(self.origin, saltyaml.line_of(self.text, path)))


def read_manifest(repository: Tree | None) -> Manifest:
    source = repository.find(NAME) if repository else None
    if source is None:
        return Manifest()
    from localsalt.core import saltyaml

    manifest = Manifest(source.origin, saltyaml.decode(source.read(), source.origin))
    data = saltyaml.load(manifest.text, source.origin) or {}
    if not isinstance(data, dict):
        raise manifest.error("the file must hold `key: value` lines")
    for key, value in data.items():
        # An error, not a warning: a misspelt `health` must not mean that there are no checks.
        if key not in _SECTIONS:
            raise manifest.error(
                f"there is no section {key!r}{suggestion(str(key), _SECTIONS)}", key
            )
        kind, words = _SECTIONS[key]
        if value is not None and not isinstance(value, kind):
            raise manifest.error(f"{key} must be {words}", key)
    formulas = (_formula(manifest, *item) for item in (data.get("formulas") or {}).items())
    return manifest._replace(
        formulas=tuple(formulas),
        health=tuple(data.get("health") or ()),
        rollout=tuple(data.get("rollout") or ()),
        urgent=(data.get("urgent") or "").strip(),
        confirm_within=data.get("confirm_within"),
        let_go=data.get("let_go") or "",
        windows=data.get("windows") or {},
        reboot=data.get("reboot"),
        channels=tuple(data.get("channels") or ()),
        prune=tuple(data.get("prune") or ()),
        python=data.get("python") or "",
        report=data.get("report") or {},
        layout=_layout(manifest, data.get("layout") or {}),
    )


def _layout(manifest: Manifest, written: Mapping[Any, Any]) -> Layout:
    for key in written:
        if key not in Layout._fields:
            hint = suggestion(str(key), Layout._fields) or "; it takes `states` and `pillar`"
            raise manifest.error(f"layout has no key {key!r}{hint}", "layout", key)
    layout = Layout(**{key: _roots(manifest, key, value) for key, value in written.items()})
    if layout.states == ():
        raise manifest.error("layout: states must name a folder", "layout", "states")
    for pillar in layout.pillar or ():
        if not pillar or any(f"{it}/".startswith(f"{pillar}/") for it in layout.states or ()):
            cause = f"layout: the pillar's folder {pillar or '.'!r} must not hold the states too"
            raise manifest.error(cause, "layout", "pillar")
    return layout


def _roots(manifest: Manifest, key: str, written: Any) -> tuple[str, ...]:
    roots = []
    for folder in written if isinstance(written, list) else [written]:
        if not isinstance(folder, str):
            cause = f"layout: {key} must be a list of folders, such as `[{key}/base]`"
            raise manifest.error(cause, "layout", key)
        if not folder or not is_inside(folder) or ".git" in folder.split("/"):
            cause = f"layout: {folder!r} must be a folder within the repository, named from its top"
            raise manifest.error(cause, "layout", key)
        root = posixpath.normpath(folder)
        roots.append("" if root == "." else root)
    return tuple(dict.fromkeys(roots))


def _formula(manifest: Manifest, name: Any, pin: Any) -> Formula:
    if (
        not isinstance(pin, dict)
        or pin.keys() - {"ref", "path"} != {"url", "commit"}
        or not isinstance(pin["url"], str)
    ):
        raise manifest.error(f"the formula {name!r} takes a url and a commit", "formulas", name)
    if not isinstance(pin.get("ref", ""), str):  # only `localsalt formula update` follows it
        cause = f"the ref of the formula {name!r} must be text; put it in quotes"
        raise manifest.error(cause, "formulas", name, "ref")
    # Only a whole id is a promise about content; a short one could be matched by another commit.
    if not re.fullmatch("[0-9a-fA-F]{40}", str(pin["commit"])):
        cause = f"the formula {name!r} needs all 40 digits of a commit, not {pin['commit']!r}"
        raise manifest.error(cause, "formulas", name, "commit")
    path = pin.get("path", "")
    if not isinstance(path, str) or not is_inside(path):
        cause = f"the path of the formula {name!r} must be a folder within its repository"
        raise manifest.error(cause, "formulas", name, "path")
    return Formula(str(name), pin["url"], str(pin["commit"]).lower(), path)


def is_inside(path: str) -> bool:
    return path.isprintable() and not path.startswith("/") and ".." not in path.split("/")
