"""What the packages that `python:` names offer, as far as that shows without installing them."""

from __future__ import annotations

import contextlib
import io
import re
import zipfile
from collections.abc import Iterator
from typing import NamedTuple

from localsalt.core.context import Context, Key
from localsalt.core.redact import Secrets
from localsalt.core.unsupported import extension_of
from localsalt.engine.compat.installed import Installed
from localsalt.engine.compat.packages.names import normalised
from localsalt.engine.compat.packages.requirements import Requirements
from localsalt.fileserver.snapshot import PackageList, SourceFile
from localsalt.tools.review.usercode import Outline, outline_of

# Well-known modules whose package's name does not give theirs away.
_PACKAGES = {
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "bson": "pymongo",
    "crypto": "pycryptodome",
    "cryptodome": "pycryptodomex",
    "mysqldb": "mysqlclient",
    "pil": "pillow",
    "pkg_resources": "setuptools",
    "zmq": "pyzmq",
}
_OF_AN_EXTENSION = re.compile(r".*/(\w+)/(\w+)\.py")
_INSTALLED = Key[Installed]("the extensions that are installed beside us")


class Packages(NamedTuple):
    unseen: frozenset[str] = frozenset()  # the names of those whose wheel is not in the repository
    modules: frozenset[str] = frozenset()  # at the top of the other wheels
    extension_files: tuple[tuple[str, str, bytes], ...] = ()  # in those: kind, stem and text

    def give_import(self, module: str) -> bool | None:
        """None if only an install would tell."""
        lowered = module.lower()
        if module in self.modules or _PACKAGES.get(lowered) in self.unseen:
            return True
        if any(lowered in _likely_modules(name) for name in self.unseen):
            return True
        return None if self.unseen else False

    def give_module(self, module: str) -> bool:
        """Whether an unseen extension is the one for a module of Salt's, such as `redis`."""
        if not self.unseen:
            return False
        names = (extension_of(module), f"saltext-{module.partition('_')[0]}")
        return not self.unseen.isdisjoint(names)

    def outlines(self, ctx: Context, kind: str) -> Iterator[Outline]:
        """The modules of a kind in those wheels, and in the extensions installed beside us."""
        texts = [(stem, text) for its_kind, stem, text in self.extension_files if its_kind == kind]
        installed = ctx.once(_INSTALLED, lambda: Installed(ctx)).files(kind)
        texts += [(stem, file.read()) for stem, file in installed.items()]
        return (outline_of(stem, text) for stem, text in texts)

    @property
    def doubt(self) -> str:
        """Why a module that seems to be missing may not be; empty if there is no reason."""
        extensions = sorted(name for name in self.unseen if name.startswith("salt"))
        return f"{' or '.join(extensions)} may have it" if extensions else ""


def packages_of(listed: PackageList | None, secrets: Secrets) -> Packages:
    """Raises for a list that a host would refuse."""
    if listed is None:
        return Packages()
    requirements = Requirements(listed, secrets)
    pinned = {package.name for package in requirements.packages}
    unseen, modules = set(pinned), set()
    extension_files: list[tuple[str, str, bytes]] = []
    for path, file in requirements.committed_wheels().items():
        name = normalised(path.rpartition("/")[2].partition("-")[0])
        if name in pinned:
            unseen.discard(name)
            with contextlib.suppress(zipfile.BadZipFile):  # then it offers nothing
                modules |= _read_wheel(file, extension_files)
    return Packages(frozenset(unseen), frozenset(modules), tuple(extension_files))


def _read_wheel(file: SourceFile, extension_files: list[tuple[str, str, bytes]]) -> set[str]:
    """Its top-level modules. If it is a Salt extension, its files join `extension_files`."""
    with zipfile.ZipFile(io.BytesIO(file.read())) as wheel:
        paths = wheel.namelist()
        entry_points = (path for path in paths if path.endswith(".dist-info/entry_points.txt"))
        if any(b"[salt.loader]" in wheel.read(path) for path in entry_points):
            for found in filter(None, map(_OF_AN_EXTENSION.fullmatch, paths)):
                extension_files.append((found[1], found[2], wheel.read(found[0])))
    return {re.split(r"[./]", path)[0] for path in paths}


def _likely_modules(package: str) -> set[str]:
    """As `python-ldap` has `ldap`, `PyJWT` has `jwt` and `psycopg2-binary` has `psycopg2`."""
    bare = re.sub(r"^(python3?-?|py-?)|-?(python|py)$", "", package)
    forms = (package, bare, package.partition("-")[0], bare.rstrip("0123456789"))
    return {form.replace("-", "_") for form in forms}
