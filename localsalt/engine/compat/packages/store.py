"""Where trees' packages are kept, in the state folder, and for how long.

python/lists/KEY/wheels/     the wheels of one list; lists share them by hard links
python/lists/KEY/ABI/lib/    those wheels, installed for one kind of interpreter
python/used-by/COMMIT        a link to the list that this commit names
python/scratch/              all that is being made or removed, so that nothing else is ever half
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
from collections.abc import Collection, Iterator

from localsalt.core.config import Config
from localsalt.core.errors import LockedError
from localsalt.host.locks import locked

FOLDER = "python"
WARNINGS = "warnings.txt"  # beside lib/: what each run with these packages is told
NO_COMMIT = "folder"  # stands for the commit of a tree that is not in Git
_MOST_COMMITS = 32  # for a host that runs no cycle, and so never says which revisions it keeps


class Store:
    """The packages of all the revisions that this host keeps."""

    def __init__(self, config: Config) -> None:
        self.top = os.path.join(config.state_dir, FOLDER)
        self._state_dir = config.state_dir
        self._lists = f"{self.top}/lists"
        self._used_by = f"{self.top}/used-by"

    def list_folder(self, key: str) -> str:
        return f"{self._lists}/{key}"

    def wheels(self) -> list[str]:
        """The path of each wheel of each list."""
        folders = [f"{self._lists}/{key}/wheels" for key in _names_in(self._lists)]
        return [f"{folder}/{name}" for folder in folders for name in _names_in(folder)]

    def claim(self, key: str, commit: str) -> int:
        """Note that a commit needs a list. It also stays while the returned descriptor is open."""
        link, target = f"{self._used_by}/{commit or NO_COMMIT}", f"../lists/{key}"
        if not (os.path.isdir(link) and os.readlink(link) == target):
            for folder in (self._state_dir, self.top, self.list_folder(key)):
                os.makedirs(folder, 0o700, exist_ok=True)
            with contextlib.suppress(OSError):  # a full disk must not stop what is installed
                os.makedirs(self._used_by, 0o700, exist_ok=True)
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(link)
                os.symlink(target, link)
        descriptor = os.open(self.list_folder(key), os.O_RDONLY)
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        return descriptor

    @contextlib.contextmanager
    def changing(self, wait: float) -> Iterator[str]:
        """Be the one process that changes the store. Gives an empty folder to work in."""
        scratch = f"{self.top}/scratch"
        with locked(f"{self.top}/lock", "an install of Python packages", wait):
            shutil.rmtree(scratch, ignore_errors=True)
            try:
                os.makedirs(scratch, 0o700, exist_ok=True)
                yield scratch
            finally:
                shutil.rmtree(scratch, ignore_errors=True)

    def keep_only(self, commits: Collection[str]) -> None:
        """Remove each list that none of these commits names, and that no process is using."""
        for name in set(_names_in(self._used_by)) - set(commits):
            os.unlink(f"{self._used_by}/{name}")
        self.tidy()

    def tidy(self) -> None:
        """Remove the lists that no commit is noted to name, and what a killed install has left."""
        links = [f"{self._used_by}/{name}" for name in _names_in(self._used_by)]
        links.sort(key=lambda link: os.lstat(link).st_mtime_ns, reverse=True)
        for link in links[_MOST_COMMITS:]:
            os.unlink(link)
        needed = {os.path.basename(os.readlink(link)) for link in links[:_MOST_COMMITS]}
        unneeded = set(_names_in(self._lists)) - needed
        if not (unneeded or os.path.exists(f"{self.top}/scratch")):
            return
        with contextlib.suppress(LockedError), self.changing(wait=0) as scratch:
            for key in unneeded:
                _move_unless_in_use(self.list_folder(key), f"{scratch}/{key}")


def _move_unless_in_use(folder: str, target: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.rename(folder, target)
    finally:
        os.close(descriptor)


def _names_in(folder: str) -> list[str]:
    return sorted(os.listdir(folder)) if os.path.isdir(folder) else []
