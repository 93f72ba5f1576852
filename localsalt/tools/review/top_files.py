"""What a review says of folders that the layout leaves out."""

from __future__ import annotations

import contextlib
import posixpath
from collections.abc import Iterator

from localsalt.core.data import as_list
from localsalt.core.errors import Location, SourceError
from localsalt.fileserver.manifest import NAME, Layout
from localsalt.fileserver.repo import (
    ASIDE,
    Content,
    pillar_roots,
    places_of_a_lost_pillar,
    state_roots,
)
from localsalt.fileserver.unused_tops import pillar_advice, pillars_among
from localsalt.tools.review.findings import Finding, Severity
from localsalt.tools.review.salt_configs import SaltConfig, folder_in

_TOP = "top.sls"


def lost_pillar(content: Content, layout: Layout) -> list[Finding]:
    """An error where a run warns: hosts get no pillar, though the repository has one."""
    folders = pillars_among(content, places_of_a_lost_pillar(content, _TOP, layout), _TOP)
    return _unused("error", folders)


def further_pillar(content: Content, layout: Layout) -> list[Finding]:
    """A warning of a pillar top file anywhere else, until `layout` has chosen among them."""
    if layout.pillar is not None:
        return []
    return _unused("warning", list(_named_as_pillars(content)))


def roots_left_out(content: Content, layout: Layout, config: SaltConfig) -> Iterator[Finding]:
    """Where Salt's config has roots in this repository, and `layout` does not name any."""
    in_use = {"states": state_roots(content, _TOP, layout), "pillar": pillar_roots(layout)}
    for option, key in (("file_roots", "states"), ("pillar_roots", "pillar")):
        roots = config.options.get(option)
        if getattr(layout, key) is not None or not isinstance(roots, dict):
            continue
        found = (folder_in(content, path) for path in as_list(roots.get("base")))
        folders = [it for it in dict.fromkeys(found) if it and not it.startswith("formulas/")]
        if tuple(folders) != in_use[key] and any(content.tree(it).find(_TOP) for it in folders):
            written = f"`layout: {{{key}: [{', '.join(folders)}]}}`"
            cause = f"{option} names other folders than those in use; write {written} in {NAME}"
            yield Finding("warning", "needs", config.places[option], cause)


def _unused(severity: Severity, folders: list[str]) -> list[Finding]:
    if not folders:
        return []
    return [Finding(severity, "needs", Location(f"{folders[0]}/{_TOP}"), pillar_advice(folders))]


def _named_as_pillars(content: Content) -> Iterator[str]:
    for name in content.names_in(""):
        if name in (*ASIDE, "pillar") or name.startswith(".") or content.lacks(name):
            continue
        with contextlib.suppress(SourceError):
            for entry in content.tree().walk(name):
                folder, file = posixpath.split(entry.path)
                if file == _TOP and "pillar" in folder.lower():
                    yield folder
