"""The build that hosts are sent: the running installation, or a tarball that the user names."""

from __future__ import annotations

import json
import os
import posixpath
import re
import tarfile
import zlib
from typing import NamedTuple

from localsalt.core.config import Config
from localsalt.core.errors import Location, UsageError
from localsalt.tools import runtime
from localsalt.tools.runtime import MANIFEST, Runtime


class Tarball(NamedTuple):
    path: str
    runtime: Runtime
    top: str = ""  # the folder in the archive that holds the tree

    def description(self) -> bytes:
        fields = self.runtime._asdict() | {"needs": self.runtime.needs, "top": self.top}
        return json.dumps(fields).encode()


def tarball_to_send(config: Config, named: str | None) -> Tarball:
    if named is None:
        path, built = runtime.tarball(os.path.join(config.cache_dir, "runtime"))
        return Tarball(str(path), built)
    try:
        with tarfile.open(named) as archive:
            return _described(named, archive)
    except (tarfile.TarError, EOFError, zlib.error):
        problem = "it is no whole tar archive"
    except (ValueError, KeyError, TypeError) as error:
        problem = str(error)
    raise UsageError(f"this is not a build of localsalt: {problem}", Location(named))


def _described(path: str, archive: tarfile.TarFile) -> Tarball:
    members = {posixpath.normpath(member.name): member for member in archive}
    for name, member in members.items():
        if name.partition("/")[0] in ("", "..") or not (member.isfile() or member.isdir()):
            raise ValueError(f"{name!r} is not a plain file or folder inside it")
    manifest = next((name for name in members if re.fullmatch(rf"([^/]+/)?{MANIFEST}", name)), None)
    stream = archive.extractfile(members[manifest]) if manifest else None
    if not (manifest and stream):
        raise ValueError(f"it has no {MANIFEST}")
    top, fields = posixpath.dirname(manifest), json.load(stream)
    built = runtime.from_manifest(fields)
    words = f"{built.id} {built.machine} {built.python} {built.glibc}"
    if not re.fullmatch(r"\w+ \w+ [0-9.]+ [0-9.]*", words):
        raise ValueError(f"its {MANIFEST} is damaged")
    # The two ends exchange pickles, and the first release knows their classes by other names.
    if posixpath.join(top, "lib/localsalt/image/ssh/remote.py") in members:
        raise UsageError(
            f"this build of localsalt {built.version} is too old to serve this `localsalt ssh`; "
            "make a new tarball, or leave out --tarball",
            Location(path),
        )
    if posixpath.join(top, "lib/localsalt/tools/ssh/remote.py") not in members:
        raise ValueError("it cannot serve `localsalt ssh`")
    return Tarball(path, built, top)
