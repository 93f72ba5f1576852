"""Gets the pinned formulas and the submodules of a version under review."""

from __future__ import annotations

import os

from localsalt.core.config import Config
from localsalt.core.errors import ConfigError, SourceError
from localsalt.core.redact import Secrets
from localsalt.fileserver.configured import ConfiguredSources
from localsalt.fileserver.git.address import Access, Address
from localsalt.fileserver.git.gitmodules import NAME
from localsalt.fileserver.git.options import RemoteReader
from localsalt.fileserver.git.tree import Commit
from localsalt.fileserver.manifest import Formula, Layout
from localsalt.fileserver.pins import pin_all
from localsalt.fileserver.repo import served_folders
from localsalt.fileserver.sources import open_resolver
from localsalt.fileserver.submodules import Submodules, Superproject
from localsalt.tools.review.repository import Repository, Version


class Fetcher:
    """Gets the formulas and submodules of one version. `origin` stands for the repository."""

    def __init__(self, config: Config, secrets: Secrets, version: Version) -> None:
        nothing = ConfiguredSources([], [], [], {}, secrets)
        self._reader = RemoteReader(config, secrets, [])
        self._revision = open_resolver(config, secrets, nothing, fetch=True, patient=True)
        self._origin = self._origin_of(Repository(version.pin.url))
        self.submodules = Submodules(config, secrets, self._revision, waits=False)
        self.version = self.attach(version)

    def fetch_submodules(self, layout: Layout) -> None:
        """Those that states and pillar come from."""
        if self.version.submodules:
            self.submodules.fetch_for(self.version, served_folders(self.version, "top.sls", layout))

    def formula(self, formula: Formula) -> Commit:
        ways = self._reader.pinned(formula.url, formula.commit, [self._origin])
        (outcome,) = pin_all(self._revision, [ways])
        if isinstance(outcome, SourceError):
            raise outcome
        return self.submodules.attach(*outcome)

    def attach(self, version: Version) -> Version:
        """`version`, with paths that lead into its submodules."""
        repository = Repository(version.pin.url)
        whole, folder = repository.whole_of(version)
        if NAME not in whole.names_in(""):
            return version
        parent = Superproject(self.submodules, whole, self._origin_of(repository), folder)
        return version._replace(submodules=_CheckoutFirst(self, parent))

    def _origin_of(self, repository: Repository) -> Access:
        try:
            return self._reader.repo(repository.origin(), "").access
        except ConfigError:  # such as a URL for one of Git's remote helpers
            return Access(Address("", "unknown"))


class _CheckoutFirst:
    """Reads a submodule that is checked out from disk, where it may have been edited."""

    def __init__(self, fetcher: Fetcher, parent: Superproject) -> None:
        self._fetcher = fetcher
        self._parent = parent
        self._checked_out: dict[str, Commit] = {}

    def open(self, path: str, commit: str, is_needed: bool) -> Commit:
        if not os.path.isabs(commit):  # on disk, an object's id is its path
            return self._parent.open(path, commit, is_needed)
        if path not in self._checked_out:
            self._parent.url_of(path)  # raises if a host would not fetch it
            self._checked_out[path] = self._fetcher.attach(Repository(commit).on_disk())
        return self._checked_out[path]
