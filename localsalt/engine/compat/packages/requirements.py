"""Reads the part of pip's requirements format that can be pinned by hash.

pip never sees the file itself: it lies in a commit, and some of what it lists is left out.
"""

from __future__ import annotations

import codecs
import hashlib
import posixpath
import re
from collections.abc import Iterator
from urllib.parse import unquote

from localsalt.core.errors import CompileError, Location
from localsalt.core.redact import Secrets, without_credentials
from localsalt.core.tuples import NamedTuple
from localsalt.engine.compat.packages.names import normalised, only_for_salt
from localsalt.fileserver.manifest import is_inside
from localsalt.fileserver.snapshot import PackageList, SourceFile

_LONG_NAMES = {"-i": "--index-url", "-f": "--find-links", "-r": "--requirement"}
_WITH_A_VALUE = ("--index-url", "--extra-index-url", "--find-links", "--trusted-host")
_ALWAYS_SO = ("--require-hashes", "--only-binary", "--prefer-binary", "--pre")
_PINNED = re.compile(r"([A-Za-z0-9][\w.-]*) *(?:\[[^]]*\])? *(?:===? *([\w.!+-]+)|@ *(\S+://\S+))")
_HASH = re.compile(r"\s--hash[= ]\s*(\S+)")


class Package(NamedTuple):
    """One pinned line."""

    name: str  # normalised
    version: str
    url: str  # of its wheel, if the line gives one
    marker: str
    hashes: tuple[str, ...]  # SHA-256, in hex
    where: Location

    @property
    def pin(self) -> str:
        return f"{self.name}=={self.version}"


class Requirements:
    """A requirements file, with those that it includes. Any mistake is a `CompileError`."""

    def __init__(self, listed: PackageList, secrets: Secrets) -> None:
        self.packages: list[Package] = []  # never Salt, nor what only it needs
        self.options: list[str] = []  # lines that tell pip where to look
        self.files: dict[str, SourceFile] = {}  # the requirements files, by path
        self.top = listed.top
        self._wheel_places: list[str] = []  # folders and files of the repository
        self._secrets = secrets
        self._read(listed.path, listed.named_at)

    @property
    def key(self) -> str:
        """A name for the packages, which their order and the index do not change."""
        pins = sorted((it.name, it.marker, it.hashes) for it in self.packages)
        return hashlib.sha256(repr(pins).encode()).hexdigest()[:20]

    def committed_wheels(self) -> dict[str, SourceFile]:
        """The wheels in the repository that the file leads to, by path."""
        paths = []
        for place in self._wheel_places:
            is_wheel = place.endswith(".whl")
            paths += [place] if is_wheel else [entry.path for entry in self.top.walk(place)]
        found = {path: self.top.find(path) for path in paths if path.endswith(".whl")}
        return {path: file for path, file in found.items() if file}

    def _read(self, path: str, named_at: Location) -> None:
        path = _in_repository("", path, named_at)
        if path in self.files:
            return
        file = self.top.find(path)
        if file is None:
            raise CompileError(f"the repository has no requirements file {path!r}", named_at)
        self.files[path] = file
        text = _text_of(file)
        left_out = only_for_salt(text)  # with Salt itself
        for line, where in _lines(text, file.origin):
            self._hide_credentials(line)
            if line.startswith("-"):
                self._option(line, posixpath.dirname(path), where)
            elif normalised(re.split(r"[^\w./-]", line)[0]) not in left_out:
                self._package(line, posixpath.dirname(path), where)

    def _hide_credentials(self, line: str) -> None:
        for login in re.findall(r"://([^/\s]+)@", line):
            user, _, password = login.partition(":")
            self._secrets.add(password or user)
            self._secrets.add(unquote(password or user))

    def _option(self, line: str, folder: str, where: Location) -> None:
        name, value = re.findall(r"(--[\w-]*|-\w?)[=\s]*(.*)", line)[0]
        name, value = _LONG_NAMES.get(name, name), value.strip("'\"")
        if name in (*_WITH_A_VALUE, "--requirement") and not value:
            raise CompileError(f"{name} needs a value", where)
        if name == "--requirement":
            self._read(_in_repository(folder, value, where), where)
        elif name == "--find-links" and not value.startswith(("/", "$")) and "://" not in value:
            self._wheel_places.append(self._folder_of_wheels(folder, value, where))
        elif name in _WITH_A_VALUE or line == "--no-index":
            self.options.append(f"{name} {value}".strip())
        elif line.startswith("--no-index "):
            self.options.append("--no-index")
            self._option(value, folder, where)
        elif name == "--hash":
            raise CompileError("this hash has no package; end the line above with `\\`", where)
        elif name not in _ALWAYS_SO:
            raise CompileError(f"{name} is not supported: only pinned wheels are installed", where)

    def _folder_of_wheels(self, folder: str, written: str, where: Location) -> str:
        """As pip does, look beside the file, and then where pip would be run: at the top."""
        for start in (folder, ""):
            place = _in_repository(start, written, where)
            if any(self.top.walk(place)):
                return place
        raise CompileError(f"the repository has no folder {written!r}", where)

    def _package(self, line: str, folder: str, where: Location) -> None:
        named, _, marker = (part.strip() for part in _HASH.sub("", line).partition(";"))
        name, version, url = self._identify(named, folder, where)
        if name == "salt":  # by the path or URL of its wheel
            return
        written = [it.lower() for it in _HASH.findall(line)]
        hashes = {it[7:] for it in written if re.fullmatch("sha256:[0-9a-f]{64}", it)}
        if not hashes:
            advice = "make the file with `pip-compile --generate-hashes`"
            raise CompileError(f"{name} needs `--hash=sha256:` and 64 digits; {advice}", where)
        self.packages.append(Package(name, version, url, marker, tuple(sorted(hashes)), where))

    def _identify(self, named: str, folder: str, where: Location) -> tuple[str, str, str]:
        """The name, version and URL in `name==1.0`, `name @ URL`, a URL or a wheel's path."""
        pinned = _PINNED.fullmatch(named)
        if pinned and pinned[2]:
            return normalised(pinned[1]), pinned[2], ""
        place = pinned[3] if pinned else named
        file_name = unquote(posixpath.basename(re.split("[#?]", place)[0]))
        wheel = re.fullmatch(r"([\w.]+)-([\w.!+]+)-.+\.whl", file_name)
        if wheel is None:
            shown = without_credentials(named)
            raise CompileError(f"{shown!r} must be pinned, as in `name==1.0`, or be a wheel", where)
        if "://" in place:
            return normalised(wheel[1]), wheel[2], place
        paths = (_in_repository(start, place, where) for start in (folder, ""))
        path = next((path for path in paths if self.top.find(path)), None)
        if path is None:
            raise CompileError(f"the repository has no file {place!r}", where)
        self._wheel_places.append(path)
        return normalised(wheel[1]), wheel[2], ""


def _in_repository(folder: str, written: str, where: Location) -> str:
    path = posixpath.normpath(posixpath.join(folder, written))
    if not is_inside(path) or "://" in written:
        cause = f"{without_credentials(written)!r} must be a path within the repository"
        raise CompileError(cause, where)
    return "" if path == "." else path


def _text_of(file: SourceFile) -> str:
    content = file.read()
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # from PowerShell
    return content.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")


def _lines(text: str, origin: str) -> Iterator[tuple[str, Location]]:
    """Each line that says something, joined with those that continue it."""
    joined, first = "", 1
    for number, line in enumerate([*text.splitlines(), ""], 1):
        line = re.sub(r"(^|\s)#.*", "", line).strip()
        joined += " " + line.removesuffix("\\")
        if line.endswith("\\"):
            continue
        if joined.strip():
            yield joined.strip(), Location(origin, first)
        joined, first = "", number + 1
