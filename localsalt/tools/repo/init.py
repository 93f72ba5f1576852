"""Makes a new repository from the skeleton, around whatever the folder holds already."""

from __future__ import annotations

import os
import re
import socket
from typing import NamedTuple

from localsalt.core.errors import Location, UsageError
from localsalt.fileserver.git.library import load_pygit2
from localsalt.fileserver.manifest import NAME, Layout
from localsalt.fileserver.repo import OnDisk, is_plain_folder, layout_of
from localsalt.host import accounts, commands, files
from localsalt.secrets.editing import keys
from localsalt.secrets.merging.setup import driver_settings

_SKELETON = os.path.join(os.path.dirname(__file__), "skeleton")
_SOPS = ".sops.yaml"
# Examples are left out where the user has the real thing, which they would hide or mix with.
_RIVALS = {
    "states": ("states", "salt", "top.sls"),
    "pillar": ("pillar",),
    "hosts": ("hosts",),
    ".gitlab-ci.yml": (".gitlab-ci.yml", ".github"),  # that repository is on GitHub
}


class Started(NamedTuple):
    written: list[str]
    kept: list[str]  # the user's files and folders that stand in for ours
    recipient: str | None  # None if there was a `.sops.yaml`
    new_key: str | None  # the file, if the user had no key
    committed: bool


def init(folder: str) -> Started:
    if os.path.lexists(folder) and not is_plain_folder(folder):
        kind = "a bare repository, which has no files" if os.path.isdir(folder) else "not a folder"
        raise UsageError(f"this is {kind}", Location(folder))
    files.make_folders(folder)
    was_empty = not os.listdir(folder)
    contents, kept = _missing(folder)
    recipient, new_key = _own_recipient() if _SOPS in contents else (None, None)
    for name, text in contents.items():
        path = os.path.join(folder, name)
        files.make_folders(os.path.dirname(path))
        files.write(path, text.replace("@RECIPIENT@", recipient or ""))
    if not os.path.lexists(os.path.join(folder, ".git")):
        _start_git(folder, list(contents) if was_empty else [])
    return Started(list(contents), kept, recipient, new_key, was_empty)


def _missing(folder: str) -> tuple[dict[str, str], list[str]]:
    contents, kept = {}, []
    layout = layout_of(OnDisk(folder))
    for path, _ in files.walk(_SKELETON):
        if os.path.isfile(path):
            name = os.path.relpath(path, _SKELETON)
            if layout != Layout() and name.partition("/")[0] in Layout._fields:
                kept.append(NAME)
            elif rival := _rival(folder, name):
                kept.append(rival)
            else:
                contents[name] = _for_the_pillar_of(layout, name, files.read_text(path) or "")
    return dict(sorted(contents.items())), sorted(set(kept))


def _for_the_pillar_of(layout: Layout, name: str, text: str) -> str:
    """The skeleton's rules for encrypting and merging, for the folders that `layout` names."""
    if layout.pillar and name == _SOPS:
        return text.replace("^pillar/", f"^({'|'.join(map(re.escape, layout.pillar))})/")
    if layout.pillar and name == ".gitattributes":
        rule = "/pillar/**/*.sls merge=localsalt\n"
        return text.replace(rule, "".join(rule.replace("pillar", it) for it in layout.pillar))
    return text


def _rival(folder: str, name: str) -> str | None:
    """What the user has in place of the skeleton's file `name`."""
    for rival in _RIVALS.get(name.partition("/")[0], (name,)):
        path = os.path.join(folder, rival)
        if os.path.lexists(path) and (rival == name or not _is_empty_folder(path)):
            return rival
    while name := os.path.dirname(name):
        if os.path.lexists(path := os.path.join(folder, name)) and not os.path.isdir(path):
            return name
    return None


def _is_empty_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.listdir(path)


def _own_recipient() -> tuple[str, str | None]:
    """The user's public key, and its file if it had to be made."""
    path = keys.default_identity_file()
    named_but_missing = os.environ.get("SOPS_AGE_KEY_FILE") and not os.path.lexists(path)
    if not named_but_missing and (own := keys.own_identities()):
        return keys.first_public(own), None
    return keys.create_identity(path), path


def _start_git(folder: str, first_commit: list[str]) -> None:
    name, email = _author(folder)
    load_pygit2()
    import pygit2

    try:
        repository = pygit2.init_repository(os.path.abspath(folder), initial_head="main")
        for setting, value in driver_settings().items():
            repository.config[setting] = value
        if first_commit:
            for file in first_commit:
                repository.index.add(file)
            repository.index.write()
            author, tree = pygit2.Signature(name, email), repository.index.write_tree()
            repository.create_commit("HEAD", author, author, "Start the repository\n", tree, [])
    except (pygit2.GitError, ValueError) as error:
        raise UsageError(f"cannot make a Git repository: {error}", Location(folder)) from None


def _author(folder: str) -> tuple[str, str]:
    """As git would have it, if that is installed and set up."""

    def setting(field: str) -> str:
        value = os.environ.get(f"GIT_AUTHOR_{field.upper()}", "")
        if not value and commands.which("git"):
            value = commands.run(["git", "config", f"user.{field}"], cwd=folder).stdout
        return value.replace("<", "").replace(">", "").strip()

    user = str(accounts.user_name(os.getuid()))
    return setting("name") or user, setting("email") or f"{user}@{socket.gethostname()}"
