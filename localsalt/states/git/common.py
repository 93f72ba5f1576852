"""What the states that make a repository share."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import NamedTuple

from localsalt.core.data import as_list
from localsalt.core.errors import HostError
from localsalt.core.outcome import Changes
from localsalt.host import commands, files
from localsalt.modules.git.client import Git, Running
from localsalt.states._postponing import lacks_user


class Acting(NamedTuple):
    """How git is run.

    Arguments:
        user: The user who runs git, and so owns what it makes.
        output_encoding: The encoding of git's output.
    """

    user: str | None = None
    output_encoding: str | None = None

    @property
    def running(self) -> Running:
        return Running(self.user, output_encoding=self.output_encoding)


def can_run(git: Git) -> bool:
    """Whether git, its user and its keys are there already."""
    keys = [str(key) for key in as_list(git.login.identity) if str(key).startswith("/")]
    has_keys = all(map(os.path.exists, keys))
    return has_keys and bool(commands.which("git")) and not lacks_user(git.running.user)


def is_hash(rev: str) -> bool:
    return bool(re.fullmatch("[0-9a-fA-F]{4,64}", rev))


def is_repository(path: str, bare: bool = False) -> bool:
    return os.path.exists(os.path.join(path, "HEAD" if bare else ".git"))


def peeled(refs: dict[str, str], ref: str) -> str | None:
    return refs.get(f"{ref}^{{}}") or refs.get(ref)


def is_dirty(git: Git) -> bool:
    return bool(git("diff", "--name-only", "HEAD", "--"))


def check_room(target: str, force: bool, argument: str) -> bool:
    """Whether there is a folder for `force` to empty."""
    if os.path.isdir(target):
        if os.listdir(target) and not force:
            raise HostError(
                f"{target} is not empty and is no Git repository; set {argument} to empty it"
            )
        return force
    if os.path.lexists(target):
        raise HostError(f"{target} is not a folder")
    return False


def replacing_contents(target: str, fill: Callable[[], object]) -> None:
    """Empty a folder for `fill`; if that fails, put back what was there."""
    real = files.resolve(target)
    if real == "/":
        raise HostError("will not empty the root folder")
    names = os.listdir(real)
    aside = f"{real}.{os.urandom(4).hex()}.localsalt"
    files.make_folders(aside, files.Attributes(mode=0o700))
    try:
        for name in names:
            files.rename(f"{real}/{name}", f"{aside}/{name}")
        fill()
    except BaseException:
        for name in os.listdir(aside):
            files.rename(f"{aside}/{name}", f"{real}/{name}")
        files.remove_empty_folder(aside)
        raise
    files.remove(aside)


def clone(git: Git, target: str, options: list[str], emptying: bool = False) -> Changes:
    def fill() -> None:
        git.change("clone", *options, "--", git.url, target, outside=True)

    if not emptying:
        fill()
        return {}
    replacing_contents(target, fill)
    return {"forced clone": True}


def update_submodules(git: Git) -> None:
    git.change("submodule", "update", "--init", "--recursive")


def submodules_lag(git: Git) -> bool:
    return any(line[0] != " " for line in git("submodule", "status", "--recursive").splitlines())
