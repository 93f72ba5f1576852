"""Opens a version of the repository, with its formulas, as a host with some profile would."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from localsalt.core.config import Config
from localsalt.core.context import Cache
from localsalt.core.errors import ConfigError, LocalsaltError, Location, SourceError
from localsalt.core.redact import Secrets
from localsalt.engine.compat import places
from localsalt.fileserver.git.tree import Commit
from localsalt.fileserver.manifest import NAME, Manifest, read_manifest
from localsalt.fileserver.repo import (
    formula_folder,
    pillar_layers,
    require_roots,
    state_layers,
    state_roots,
)
from localsalt.fileserver.snapshot import PackageList, Snapshot, SourceFile, Tree
from localsalt.fileserver.sources import Sources
from localsalt.tools.review.fetching import Fetcher
from localsalt.tools.review.findings import Finding
from localsalt.tools.review.offered import Packages, packages_of
from localsalt.tools.review.profiles import OPTIONS, Profile, read_profiles
from localsalt.tools.review.repository import Version
from localsalt.tools.review.salt_configs import SaltConfig, accepted, code_folders
from localsalt.tools.review.top_files import lost_pillar
from localsalt.tools.review.trace import Trace


class ReviewConfig(Config):
    """Even for root, what a review keeps is the user's: a host's cache and records stay as is."""

    def overridden(self, **options: Any) -> Config:
        return ReviewConfig({**self.given, **options}, self.folder, self._files)

    def locate(self, *path: Any) -> Location:
        return Location(self._files.get(path[0], f"option {path[0]}"))

    def _own_folder(self, kind: str) -> str:
        caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        return os.path.join(caches, "localsalt", "review", os.path.basename(kind))


class Opened(NamedTuple):
    version: Version
    manifest: Manifest
    formulas: list[tuple[Commit, Tree]]
    profiles: dict[str, Profile]
    findings: list[Finding]
    lacks_formulas: bool
    offered: Packages = Packages()  # by what `python:` names
    code_folders: Mapping[str, Sequence[str]] = {}  # see `usercode.CODE_FOLDERS`

    def own_layers(self) -> tuple[list[Tree], list[Tree]]:
        """The states, less the formulas, and the pillar. Empty if a compile will fail on them."""
        version, layout = self.version, self.manifest.layout
        try:
            count = len(state_roots(version, "top.sls", layout))
            return state_layers(version, "top.sls", layout)[:count], pillar_layers(version, layout)
        except SourceError:
            return [], []

    @property
    def has_profiles(self) -> bool:
        """Broken ones count: this machine is no stand-in for them."""
        return bool(self.profiles) or any(it.stage == "profile" for it in self.findings)

    @property
    def has_lost_its_pillar(self) -> bool:
        return any(finding.stage == "needs" for finding in self.findings)

    @property
    def code_options(self) -> dict[str, list[str]]:
        """The options with which the Python in `code_folders` is run, from the working tree."""
        return {
            places.OPTIONS.get(kind, f"{kind}_dirs"): [
                f"{self.version.pin.url}/{it}" for it in folders
            ]
            for kind, folders in self.code_folders.items()
            if folders
        }

    @property
    def pinned(self) -> tuple[str, ...]:
        return tuple(commit.origin("") for commit, _ in self.formulas)

    @property
    def packages(self) -> PackageList | None:
        return self.manifest.packages(self.version.tree())

    def sources(self, config: Config, survey: Trace) -> Sources:
        """This version stands for `base`, and for the environment that the host follows."""

        def snapshot(option: str, layers: Callable[[], list[Tree]]) -> Snapshot:
            named = list(dict.fromkeys(["base", str(config[option] or "base")]))
            return _Watched(named, layers, survey)

        def states() -> list[Tree]:
            formulas = [tree for _, tree in self.formulas]
            return [
                *state_layers(self.version, config["state_top"], self.manifest.layout),
                *formulas,
            ]

        def git_pillar(index: int, pillarenv: str | None) -> list[Snapshot]:
            survey.ask("ext_pillar git", blind=True)
            return []

        follows = "saltenv" if config["pillarenv_from_saltenv"] else "pillarenv"
        pillar = snapshot("pillarenv" if config["pillarenv"] else follows, self._pillar)
        tree = snapshot("saltenv", states)
        tree.packages = self.packages
        return Sources(tree, pillar, git_pillar, [], self.manifest, top=self.version.tree())

    def _pillar(self) -> list[Tree]:
        return pillar_layers(self.version, self.manifest.layout)


class _Watched(Snapshot):
    """Tells the survey of each file that is found, and of any other branch that is asked for."""

    def __init__(self, saltenvs: list[str], layers: Callable[[], list[Tree]], trace: Trace):
        super().__init__(saltenvs, lambda _: layers())
        self._trace = trace

    def layers(self, saltenv: str) -> Sequence[Tree]:
        if saltenv in self.saltenvs:
            return super().layers(saltenv)
        self._trace.ask(f"the branch {saltenv!r}")
        return []

    def find(self, path: str, saltenv: str) -> SourceFile | None:
        if file := super().find(path, saltenv):
            self._trace.reads(file)
        return file

    def find_sls(self, sls: str, saltenv: str) -> tuple[str, SourceFile] | None:
        if found := super().find_sls(sls, saltenv):
            self._trace.opened.add(found[1].origin)
        return found


class Reviewer:
    """What all the compiles of one command share. `this_machine` is asked for if need be."""

    def __init__(
        self, secrets: Secrets, this_machine: Callable[[], Profile], trusting: bool = False
    ) -> None:
        self.secrets = secrets
        self.this_machine = this_machine
        self.trusting = trusting  # templates may call anything, and the tree's Python runs
        self.caches = Cache()
        self.sls: Sequence[str] = ()  # in place of what the top file gives
        self.allows_strays = False
        self.salt_configs: Sequence[SaltConfig] = ()
        self._salt_options: dict[str, Any] = {}

    def use_configs(self, configs: Sequence[SaltConfig]) -> None:
        """Compile with the options of Salt's configs, where a profile does not set them."""
        self.salt_configs = configs
        for config in configs:
            options = accepted(config)
            self._salt_options |= {key: options[key] for key in OPTIONS if key in options}
            if sources := options.get("ext_pillar"):
                self._salt_options["ext_pillar"] = sources

    def open(self, version: Version) -> Opened:
        fetcher = Fetcher(ReviewConfig(), self.secrets, version)
        version = fetcher.version
        profiles, findings = read_profiles(version.tree())
        manifest, complete = Manifest(), True
        formulas: list[tuple[Commit, Tree]] = []
        try:
            manifest = read_manifest(version.tree())
            fetcher.fetch_submodules(manifest.layout)
            require_roots(version, manifest)
        except LocalsaltError as error:
            findings.append(
                Finding("error", "manifest", error.location or Location(NAME), error.cause)
            )
            written = version.tree().find(NAME) if error.location and error.location.line else None
            complete = written is not None and not re.search(b"formulas|layout", written.read())
            fetcher.fetch_submodules(manifest.layout)
        for formula in manifest.formulas:
            try:
                commit = fetcher.formula(formula)
                folder = formula_folder(commit, formula.name, formula.path)
                fetcher.submodules.fetch_for(commit, [folder])
                formulas.append((commit, commit.tree(folder)))
            except LocalsaltError as error:
                where = manifest.error("", "formulas", formula.name).location or Location(NAME)
                cause = error.cause.removeprefix("repo: ") if type(error) is ConfigError else error
                findings.append(Finding("error", "manifest", where, f"{formula.name}: {cause}"))
                complete = False
        if listed := manifest.packages(version.tree()):
            from localsalt.tools.review.packages import findings_in

            findings += findings_in(listed, self.secrets)
        for origin, problem in fetcher.submodules.left_out():
            cause = f"this submodule is left out: {problem}"
            findings.append(Finding("warning", "compile", Location(origin), cause))
        findings += lost_pillar(version, manifest.layout) if complete else []
        offered = Packages()
        with contextlib.suppress(LocalsaltError):  # it is among the findings
            offered = packages_of(manifest.packages(version.tree()), self.secrets)
        folders = code_folders(self.salt_configs, version)
        return Opened(
            version, manifest, formulas, profiles, findings, not complete, offered, folders
        )

    def config_for(self, profile: Profile) -> Config:
        options: dict[str, Any] = {"id": profile.id, "user": "root"}
        options |= {**self._salt_options, **profile.options}
        options |= {"file_roots": {}, "pillar_roots": {}, "cachedir": "/var/cache/localsalt"}
        options["localsalt"] = {"repo": "."}  # so that users' Python is looked for in the tree
        files: Mapping[str, str] = dict.fromkeys(profile.options, profile.file or "the config")
        return ReviewConfig(options, files=files)
