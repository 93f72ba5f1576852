"""Finds the top files that a repository holds and that its layout leaves out."""

from __future__ import annotations

import re
from collections.abc import Sequence

from localsalt.core.errors import SourceError
from localsalt.fileserver.manifest import NAME
from localsalt.fileserver.repo import ASIDE, Content
from localsalt.fileserver.snapshot import Tree

_CALLS_A_STATE = rb"^ +\w+\.\w+:\s+- |\b(file|pkg|service|cmd|user|test)\.[a-z_]+(:|\s*$)"


def pillars_among(content: Content, folders: Sequence[str], top_file: str) -> list[str]:
    """Those of the folders that have a pillar top file. Any that is named so is the surer."""
    found = [folder for folder in folders if _is_pillar(content, folder, top_file)]
    return [folder for folder in found if "pillar" in folder.lower()] or found


def pillar_advice(folders: Sequence[str]) -> str:
    """What to say of the top file in the first of these."""
    others = f" (or {', '.join(folders[1:])})" if folders[1:] else ""
    return (
        "this pillar top file is not used, so hosts get none of its data; "
        f"write `layout: {{pillar: [{folders[0]}]}}`{others} in {NAME}, or `[]` for no pillar"
    )


def states_advice(repository: Tree, top_file: str) -> str:
    """What to add to the message that there is no top file."""
    try:
        paths = [it.path for it in repository.walk("") if it.path.endswith(f"/{top_file}")]
    except SourceError:
        paths = []
    for path in sorted(paths, key=len):
        if "pillar" not in path.lower() and path.partition("/")[0] not in ASIDE:
            folder = path.removesuffix(f"/{top_file}")
            return f"; to use {path}, write `layout: {{states: [{folder}]}}` in {NAME}"
    return "; add one, or name the SLS files after a folder or with --sls"


def _is_pillar(content: Content, folder: str, top_file: str) -> bool:
    """Whether it has a top file, and is either named as a pillar or holds only data."""
    try:
        tree = content.tree(folder)
        if content.lacks(folder) or not tree.find(top_file):
            return False
        if "pillar" in folder.lower():
            return True
        paths = [it.path for it in tree.walk("") if it.path.endswith(".sls")]
        texts = [file.read() for path in paths if path != top_file and (file := tree.find(path))]
    except SourceError:
        return False
    return bool(texts) and not any(re.search(_CALLS_A_STATE, it, re.MULTILINE) for it in texts)
