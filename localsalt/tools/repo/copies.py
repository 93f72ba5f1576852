"""Copies the formulas that come with localsalt into a repository's `formulas/`.

Each copy holds a record of its files' digests, by which a later version tells what was edited.
"""

from __future__ import annotations

import codecs
import contextlib
import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from localsalt import __version__
from localsalt.core.errors import Location, SourceError, UsageError, suggestion
from localsalt.fileserver.repo import OnDisk, is_plain_folder, layout_of, state_roots
from localsalt.host import files
from localsalt.tools.runtime import formulas_folder

RECORD = ".copied.json"


class Copy(NamedTuple):
    """One of our formulas, as a repository has it."""

    name: str
    version: str  # of the localsalt that copied it
    edited: list[str]  # the files that somebody has changed, added or deleted since
    outdated: bool  # whether this localsalt has a newer one


def shipped_names() -> list[str]:
    return sorted(it.parent.name for it in formulas_folder().glob("*/pillar.example"))


def is_name(word: str) -> bool:
    """Whether `formula add WORD` asks for one of ours. A Git repository at that path wins."""
    if not re.fullmatch(r"[\w-]+", word):
        return False
    is_bare = os.path.isdir(word) and not is_plain_folder(word)
    return not (is_bare or os.path.lexists(os.path.join(word, ".git")))


class Copies:
    """The copies in one repository. Each is written whole or not at all."""

    def __init__(self, top: str) -> None:
        self._top = top
        self._folder = Path(top, "formulas")

    def names(self) -> list[str]:
        return [it for it in self.folders() if (self._folder / it / RECORD).is_file()]

    def folders(self) -> list[str]:
        """All in `formulas/`, the user's own included."""
        return [it for it in OnDisk(self._top).names_in("formulas") if (self._folder / it).is_dir()]

    def look_at(self, name: str) -> Copy:
        version, copied = _read_record(self._folder / name / RECORD)
        now = _digests(self._folder / name)
        edited = sorted(path for path in {*copied, *now} if copied.get(path) != now.get(path))
        ours = _digests(formulas_folder() / name)
        # A colleague with an older localsalt must not take a formula back.
        outdated = bool(ours) and ours != copied and Version(version) <= Version(__version__)
        return Copy(name, version, edited, outdated)

    def add(self, names: Sequence[str]) -> None:
        """Nothing is copied unless all of them can be."""
        shipped = shipped_names()
        for name in names:
            if name not in shipped:
                hint = suggestion(name, shipped) or f"; it has {', '.join(shipped)}"
                raise UsageError(f"no formula {name!r} comes with localsalt{hint}")
            self._require_free(name)
        with contextlib.ExitStack() as stack:
            staged = {name: self._stage(stack, name) for name in names}
            files.make_folders(str(self._folder))
            for name, path in staged.items():
                files.rename(path, str(self._folder / name))

    def update(self, copy: Copy) -> None:
        """Replace a copy that is outdated, unless it is edited."""
        if copy.edited or not copy.outdated:
            return
        place = str(self._folder / copy.name)
        with contextlib.ExitStack() as stack:
            new, old = self._stage(stack, copy.name), self._spare_name(stack, "old")
            files.rename(place, old)
            try:
                files.rename(new, place)
            except BaseException:
                files.rename(old, place)
                raise

    def require_unedited(self, copy: Copy, advice: str) -> None:
        if copy.edited:
            cause = f"it has edits, in {', '.join(copy.edited)}; {advice}"
            raise UsageError(cause, Location(str(self._folder / copy.name)))

    def remove(self, name: str) -> None:
        with contextlib.ExitStack() as stack:
            files.rename(str(self._folder / name), self._spare_name(stack, name))

    def hidden_by(self, name: str) -> str | None:
        """The repository's own SLS of that name, which hosts would get in place of the formula."""
        content = OnDisk(self._top)
        with contextlib.suppress(SourceError):  # there is no top file yet
            for root in state_roots(content, "top.sls", layout_of(content)):
                for path in (f"{name}.sls", f"{name}/init.sls"):
                    if content.tree(root).find(path):
                        return os.path.join(root, path)
        return None

    def _require_free(self, name: str) -> None:
        if name in self.names():
            cause = f"{name} is here already; `localsalt formula update {name}` renews it"
            raise UsageError(cause, Location(str(self._folder / name)))
        for place in (self._folder / name, self._folder / f"{name}-formula"):
            if os.path.lexists(place):
                cause = f"this is in the way of localsalt's {name}; move it away first"
                raise UsageError(cause, Location(str(place)))
        if os.path.lexists(self._folder) and not self._folder.is_dir():
            raise UsageError("this is not a folder", Location(str(self._folder)))

    def _spare_name(self, stack: contextlib.ExitStack, name: str) -> str:
        """Outside `formulas/`, where half a formula would be served. `stack` removes it."""
        return stack.enter_context(files.staged_beside(os.path.join(self._top, f"formula-{name}")))

    def _stage(self, stack: contextlib.ExitStack, name: str) -> str:
        staged, source = self._spare_name(stack, name), formulas_folder() / name
        digests = _digests(source)
        for path in digests:
            target = os.path.join(staged, path)
            files.make_folders(os.path.dirname(target))
            files.write(target, (source / path).read_bytes())
        record = json.dumps({"version": __version__, "files": digests}, indent=2)
        files.write(os.path.join(staged, RECORD), record + "\n")
        return staged


def _digests(folder: Path) -> dict[str, str]:
    """By path. The line endings and the BOM that Git or an editor may add are not edits."""
    found = {}
    for path, _ in files.walk(str(folder)):
        name = os.path.relpath(path, folder)
        if os.path.isfile(path) and not os.path.islink(path):
            text = Path(path).read_bytes().removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
            found[name] = hashlib.sha256(text).hexdigest()
        elif os.path.islink(path):
            found[name] = "a link"
    found.pop(RECORD, None)
    return dict(sorted(found.items()))


def _read_record(path: Path) -> tuple[str, Mapping[str, str]]:
    try:
        record = json.loads(path.read_bytes())
        return str(Version(record["version"])), dict(record["files"])
    except (OSError, ValueError, KeyError, TypeError):
        cause = "it is damaged; restore it from Git, or delete it to make the formula your own"
        raise UsageError(cause, Location(str(path))) from None
