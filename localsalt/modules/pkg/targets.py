"""Reads `name`, `version`, `pkgs` and `sources` into one list of packages."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from localsalt.core.data import as_list
from localsalt.core.errors import UsageError
from localsalt.core.tuples import NamedTuple
from localsalt.modules.pkg.provider import Packages
from localsalt.modules.pkg.versions import Spec

# Not a leading `-`, which is an option, nor a trailing one, which tells apt to remove.
_NAME = re.compile(r"[\w*/][\w.+:*?/()@-]*(?<!-)", re.ASCII)


class Target(NamedTuple):
    name: str  # as the listing has it
    spelling: str  # as the package manager is given it
    version: str | None = None  # as the user wrote it
    spec: Spec = Spec()
    source: str | None = None

    def __str__(self) -> str:
        return f"{self.name} {self.version}" if self.version else self.name

    @property
    def wants_latest(self) -> bool:
        return self.version == "latest"


class Selection(NamedTuple):
    """The arguments with which states and functions choose packages, beside `name`.

    Arguments:
        version: The version of `name`, such as `1.2-3`, `1.2*` or `'>=1.2,<2'`.
        pkgs: A list of packages, in place of `name`. Each is a name or `name: version`.
        normalize: With False, the package manager gets each name as it is written, even if that has
            the host's own architecture.
        ignore_epoch: Whether versions are compared without their epoch. By default, an exact
            version that has no epoch matches any.
    """

    version: str | None = None
    pkgs: Any = None
    normalize: bool = True
    ignore_epoch: bool | None = None


def parse(
    manager: Packages, name: str | None, selection: Selection, sources: Any = None
) -> list[Target]:
    """`pkgs` or `sources` stand in place of `name`; an empty `pkgs` selects nothing."""
    if selection.pkgs and sources:
        raise UsageError("give either pkgs or sources, not both")
    if sources:
        return [_from_source(manager, *pair) for pair in _pairs(sources, "sources")]
    if selection.pkgs or selection.pkgs == []:
        pairs = list(_pairs(selection.pkgs, "pkgs"))
    elif name:
        pairs = [(name, selection.version)]
    else:
        raise UsageError("name a package, or give pkgs")
    targets = (_from_repository(manager, *pair, selection) for pair in pairs)
    return list({target.name: target for target in targets}.values())


def checked_name(name: Any) -> str:
    if isinstance(name, bool) or name is None or not _NAME.fullmatch(str(name)):
        raise UsageError(f"{name!r} is not a package name")
    return str(name)


def is_glob(name: str) -> bool:
    return "*" in name or "?" in name


def expand(targets: Iterable[Target], known: Iterable[str]) -> list[Target]:
    """Put in place of each glob the `known` names that it matches, if there are any."""
    expanded = []
    for target in targets:
        matches = []
        if is_glob(target.name):
            import fnmatch

            matches = fnmatch.filter(known, target.name)
        expanded += [target._replace(name=name, spelling=name) for name in matches] or [target]
    return expanded


def _pairs(items: Any, argument: str) -> Iterator[tuple[Any, Any]]:
    for item in as_list(items):
        if isinstance(item, Mapping):
            yield from item.items()
        elif isinstance(item, list):
            raise UsageError(f"{argument} holds a list where a package belongs: {item!r}")
        else:
            yield item, None


def _from_source(manager: Packages, name: Any, source: Any) -> Target:
    if not isinstance(source, str):
        raise UsageError(f"each of sources is `name: location`, and {name!r} has no location")
    return Target(manager.normalize(checked_name(name)), name, source=source)


def _from_repository(manager: Packages, name: Any, version: Any, selection: Selection) -> Target:
    if not version and isinstance(name, str) and "=" in name:
        name, _, version = name.partition("=")
    if isinstance(version, list | dict) or version is True:
        raise UsageError(f"the version of {name} must be text, not {version!r}")
    text = None if version is None or version is False else str(version).strip() or None
    spec = Spec.parse(None if text == "latest" else text, selection.ignore_epoch)
    name = checked_name(name)
    normal = manager.normalize(name)
    return Target(normal, normal if selection.normalize else name, text, spec)
