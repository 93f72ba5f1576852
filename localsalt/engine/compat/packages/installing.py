"""Gathers the wheels of a list, and installs them whole or not at all."""

from __future__ import annotations

import contextlib
import logging
import os
import time
from collections.abc import Iterator
from importlib import metadata

from packaging.requirements import InvalidRequirement, Requirement

from localsalt.core.config import Config
from localsalt.core.errors import CommandError, CompileError
from localsalt.engine.compat.packages import downloading, pip, wheels
from localsalt.engine.compat.packages.errors import DownloadError, NotYetError
from localsalt.engine.compat.packages.names import normalised
from localsalt.engine.compat.packages.requirements import Package, Requirements
from localsalt.engine.compat.packages.retries import Retries
from localsalt.engine.compat.packages.store import WARNINGS, Store
from localsalt.host import files
from localsalt.host.paths import closing, read_chunks

log = logging.getLogger("localsalt")


def install(config: Config, requirements: Requirements, folder: str, at_once: bool) -> None:
    """Make `folder`, which is in the folder of its list. Any wheel that has come is kept."""
    packages, store = wheels.needed_here(requirements), Store(config)
    seconds = config.settings.run_timeout / 2  # so that the last healthy revision can still run
    deadline = time.monotonic() + seconds
    with store.changing(wait=seconds) as scratch:
        if os.path.isdir(folder):  # another process has made it meanwhile
            return
        gathered = _Gathering(config, requirements, scratch, deadline).of(packages, at_once)
        staged = f"{scratch}/staged"
        os.makedirs(f"{staged}/lib")
        try:
            if gathered:
                pip.unpack(gathered, f"{staged}/lib", scratch, deadline - time.monotonic())
        except CommandError as error:
            cause = error.cause.replace(f"{store.list_folder(requirements.key)}/wheels/", "")
            raise CompileError(f"the Python packages cannot be installed: {cause}") from None
        with open(f"{staged}/{WARNINGS}", "w", encoding="utf-8") as stream:
            stream.writelines(f"{line}\n" for line in _unmet_needs(f"{staged}/lib"))
        _sync(staged)
        os.rename(staged, folder)
        files.sync_folder(os.path.dirname(folder))
    for remark in wheels.overruled(requirements):
        log.warning("%s", remark)


class _Gathering:
    """Brings wheels into a list's folder: from other lists, the repository, or else an index."""

    def __init__(
        self, config: Config, requirements: Requirements, scratch: str, deadline: float
    ) -> None:
        store = Store(config)
        self._config = config
        self._options = requirements.options
        self._scratch = scratch
        self._deadline = deadline
        self._list = store.list_folder(requirements.key)
        self._kept = store.wheels()
        self._committed = requirements.committed_wheels()

    def of(self, packages: list[Package], at_once: bool) -> list[str]:
        """The path of a wheel for each package."""
        os.makedirs(f"{self._list}/wheels", exist_ok=True)
        found = {it: self._from_a_list(it) or self._from_the_repository(it) for it in packages}
        places = [*self._options, *(package.url for package in packages)]
        retries = Retries(self._config, self._list, places)
        return [path or self._downloaded(it, retries, at_once) for it, path in found.items()]

    def _from_a_list(self, package: Package) -> str | None:
        for path in wheels.fitting(package, self._kept):
            if wheels.is_pinned(package, read_chunks(path)):
                linked = f"{self._scratch}/{os.path.basename(path)}"
                os.link(path, linked)
                return self._keep(linked)
        return None

    def _from_the_repository(self, package: Package) -> str | None:
        paths = wheels.fitting(package, self._committed)
        for path in paths:
            if wheels.is_pinned(package, self._committed[path].chunks()):
                copy = f"{self._scratch}/{os.path.basename(path)}"
                with open(copy, "wb") as stream:
                    stream.writelines(self._committed[path].chunks())
                return self._keep(copy)
        if paths:
            raise wheels.wrong_hash(package, paths[0])
        return None

    def _downloaded(self, package: Package, retries: Retries, at_once: bool) -> str:
        """One run of pip for each: of several, it would keep none if the line dropped."""
        try:
            if not at_once:
                retries.refuse_if_early()
            path = self._try_to_download(package, retries)
        except DownloadError as error:
            cause = f"{package.pin} cannot be downloaded: {error.cause}"
            kind = NotYetError if error.is_passing else CompileError
            raise kind(cause, package.where) from None
        return self._keep(path)

    def _try_to_download(self, package: Package, retries: Retries) -> str:
        log.info("downloading %s", package.pin)
        # Beforehand, so that a kill counts too.
        retries.failed(DownloadError("the download was interrupted", is_passing=True))
        try:
            path = downloading.download(
                self._config, package, self._options, self._scratch, self._deadline
            )
        except DownloadError as error:
            retries.failed(error)
            raise
        retries.succeeded()
        return path

    def _keep(self, path: str) -> str:
        kept = f"{self._list}/wheels/{os.path.basename(path)}"
        _sync_one(path)
        os.replace(path, kept)
        return kept


def _unmet_needs(lib: str) -> Iterator[str]:
    """What the installed packages require, and will not find.

    It is no error: a list made with another Python may lack what only some code needs.
    """
    pinned = list(metadata.distributions(path=[lib]))
    versions = {normalised(it.name): it.version for it in pinned}
    for package in pinned:
        for need in _needs_of(package):
            version = versions.get(normalised(need.name))
            with contextlib.suppress(metadata.PackageNotFoundError):
                version = version or metadata.version(need.name)
            wanted = f"{package.name} needs {need.name}{need.specifier}"
            if version is None:
                yield f"{wanted}, which is not listed"
            elif not need.specifier.contains(version, prereleases=True):
                yield f"{wanted}, but gets {version}"


def _needs_of(package: metadata.Distribution) -> Iterator[Requirement]:
    for line in package.requires or ():
        with contextlib.suppress(InvalidRequirement):
            need = Requirement(line)
            applies = need.marker is None or need.marker.evaluate({"extra": ""})
            if applies and normalised(need.name) != "salt":
                yield need


def _sync(top: str) -> None:
    """Have all below `top` reach the disk, or a power cut could leave empty files in place."""
    for folder, _, names in os.walk(top):
        for name in (*names, ""):
            _sync_one(os.path.join(folder, name))


def _sync_one(path: str) -> None:
    with closing(os.open(path, os.O_RDONLY)) as descriptor:
        os.fsync(descriptor)
