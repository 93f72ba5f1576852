"""Finds and runs one environment's pip."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.data import as_list, split_commas
from localsalt.core.errors import CommandError, UsageError
from localsalt.fileserver.snapshot import normalise, parse_url
from localsalt.host import accounts, commands, files
from localsalt.modules import _installers, _sources
from localsalt.modules.cmd.execute import split_words
from localsalt.modules.pip import requirements

_DROPPED = """use_wheel no_use_wheel mirrors build download download_cache no_install no_download
    allow_all_external allow_external allow_unverified process_dependency_links"""
_INCLUDE = re.compile(r"(?m)^\s*(?:-[rc]\s*|--(?:requirement|constraint)[=\s]\s*)(\S+)")
_QUIET = {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_NO_INPUT": "1"}


def refuse_dropped(given: dict[str, Any], prefix: str = "") -> None:
    """Trees often spell out these arguments as False, which asks for nothing."""
    for key, value in given.items():
        if value and key.removeprefix(prefix) in _DROPPED.split():
            raise UsageError(f"{key!r} is not supported: pip has dropped that option")


class Place(NamedTuple):
    """Which pip is run, and how.

    Arguments:
        bin_env: The path of a virtual environment, a pip or a Python. By default the pip on `PATH`
            is used.
        user: The user who runs pip.
        cwd: The folder in which pip runs.
        env_vars: A mapping of variables for pip's environment.
        use_vt: Refused if true: pip runs without a terminal.
    """

    bin_env: str | None = None
    user: str | None = None
    cwd: str | None = None
    env_vars: Any = None
    use_vt: bool = False


class Dropped(NamedTuple):
    """Options that Salt still takes.

    Arguments:
        use_wheel, no_use_wheel, mirrors, build, download, download_cache, no_install, no_download,
            allow_all_external, allow_external, allow_unverified, process_dependency_links: Refused
            if true: pip has dropped these options.
    """

    use_wheel: Any = None
    no_use_wheel: Any = None
    mirrors: Any = None
    build: Any = None
    download: Any = None
    download_cache: Any = None
    no_install: Any = None
    no_download: Any = None
    allow_all_external: Any = None
    allow_external: Any = None
    allow_unverified: Any = None
    process_dependency_links: Any = None


class Index(NamedTuple):
    """Where pip looks for packages.

    Arguments:
        index_url: The URL of the index, in place of pip's usual one.
        extra_index_url: The URLs of further indexes.
        no_index: Use no index, but only `find_links`.
        find_links: Folders or pages that hold packages.
        trusted_host: Hosts to accept without valid HTTPS.
        cert: The path of the certificates of the authorities to trust.
        proxy: The URL of a proxy.
        timeout: The most seconds to wait for a server's answer.
        pre_releases: Accept versions that are not final.
        log: A file to which pip adds its log.
    """

    index_url: str | None = None
    extra_index_url: Any = None
    no_index: bool = False
    find_links: Any = None
    trusted_host: Any = None
    cert: str | None = None
    proxy: str | None = None
    timeout: Any = None
    pre_releases: bool = False
    log: str | None = None

    def variables(self) -> dict[str, str]:
        """In the environment rather than in arguments, since a URL may hold a password."""
        if self.no_index and (self.index_url or self.extra_index_url):
            raise UsageError("no_index excludes index_url and extra_index_url")
        given = self._asdict()
        given["pre"], given["default_timeout"] = given.pop("pre_releases"), given.pop("timeout")
        for key in ("extra_index_url", "find_links", "trusted_host"):
            given[key] = " ".join(split_commas(given[key] or None))
        return {f"PIP_{key.upper()}": str(value) for key, value in given.items() if value}


class Installing(NamedTuple):
    """What pip installs, and how.

    Arguments:
        requirements: Files of requirements, by path or `salt://` URL. They are installed in place
            of `name` and `pkgs`.
        editable: Paths or URLs of projects to install for editing, in place of `name` and `pkgs`.
        target: Install into this folder.
        source: The folder into which editable projects are checked out.
        upgrade: Take the newest version that the requirement allows.
        force_reinstall: Install the packages again in every run.
        ignore_installed: Install over what is there, in every run, without removing it first.
        exists_action: What pip does if a path exists: `s` (switch), `i` (ignore), `w` (wipe), `b`
            (back up) or `a` (abort).
        no_deps: Do not install the packages' dependencies.
        no_binary: Packages to build from source, or `:all:`.
        no_cache_dir: Do not use pip's cache.
        cache_dir: The folder of pip's cache.
        install_options: Values for pip's `--install-option`, which newer versions of pip lack.
        global_options: Values for pip's `--global-option`.
        extra_args: Further arguments for pip, as a list of words and `option: value` pairs.
    """

    requirements: Any = None
    editable: Any = None
    target: str | None = None
    source: str | None = None
    upgrade: bool = False
    force_reinstall: bool = False
    ignore_installed: bool = False
    exists_action: str | None = None
    no_deps: bool = False
    no_binary: Any = None
    no_cache_dir: bool = False
    cache_dir: str | None = None
    install_options: Any = None
    global_options: Any = None
    extra_args: Any = None

    def arguments(self) -> list[str]:
        switches = ("upgrade", "force_reinstall", "ignore_installed", "no_deps", "no_cache_dir")
        words = [f"--{key.replace('_', '-')}" for key in switches if getattr(self, key)]
        for option, values in {
            "target": as_list(self.target),
            "src": as_list(self.source),
            "exists-action": as_list(self.exists_action),
            "cache-dir": as_list(self.cache_dir),
            "no-binary": split_commas(self.no_binary or None),
            "editable": split_commas(self.editable or None),
            "install-option": split_commas(self.install_options or None),
            "global-option": split_commas(self.global_options or None),
        }.items():
            words += [f"--{option}={value}" for value in values if value]
        return words + extra_words(self.extra_args)


def extra_words(extra_args: Any) -> list[str]:
    """From a list of words and `{option: value}` pairs."""
    if isinstance(extra_args, str):
        return split_words(extra_args)
    words = []
    for item in as_list(extra_args):
        parts = (
            [part for pair in item.items() for part in pair] if isinstance(item, dict) else [item]
        )
        if any(isinstance(part, dict | list) for part in parts):
            raise UsageError(f"extra_args takes words and `option: value` pairs, not {item!r}")
        words += [str(part) for part in parts if part is not None]
    return words


def package_list(pkgs: Any) -> list[str]:
    """A comma parts packages, but not the clauses of `name>=1,<2` nor extras."""
    if isinstance(pkgs, str):
        pkgs = re.split(r",(?!\s*[<>=!~]|[^[]*\])", pkgs)
    texts = (
        " ".join(map(str, *item.items())) if isinstance(item, dict) and len(item) == 1 else item
        for item in as_list(pkgs)
    )
    return _installers.names(filter(None, (str(text).strip() for text in texts)))


class Pip:
    def __init__(self, ctx: Context, place: Place, index: Index | None = None) -> None:
        if place.use_vt:
            raise UsageError("'use_vt' is not supported: pip runs without a terminal")
        self.ctx, self.place = ctx, place
        self._env = _QUIET | _installers.variables(place.env_vars)
        self._index = index.variables() if index else {}

    def command(self) -> list[str] | None:
        """None if there is no such pip."""
        given = self.place.bin_env
        if given and os.path.isdir(given):
            names = ("bin/python", "bin/python3", "bin/pip3", "bin/pip")
            candidates = [os.path.join(given, name) for name in names]
        else:
            candidates = [given] if given else ["pip3", "pip"]
        found = next(filter(None, map(commands.which, candidates)), None)
        if found and os.path.basename(found).startswith(("python", "pypy")):
            return [found, "-m", "pip"]
        return [found] if found else None

    def run(self, *args: str) -> commands.Completed:
        if not (command := self.command()):
            raise CommandError(f"there is no pip at {self.place.bin_env or 'any folder of PATH'}")
        env = self._env | self._index
        return _installers.run(self.ctx, [*command, *args], self.place.user, self.place.cwd, env)

    def output(self, *args: str) -> str:
        return _installers.output(f"pip {args[0]}", self.run(*args))

    def listing(self, *options: str) -> list[dict[str, str]]:
        def ask() -> Any:
            text = self.output("list", "--format=json", *options)
            return _installers.parsed_json("pip list", text.partition("\n")[0])

        where = (self.place.bin_env, self.place.user, self.place.cwd, repr(self._env))
        found: list[dict[str, str]] = self.ctx.fact(("pip list", where, options), ask)
        return found

    def versions(self, target: str | None = None) -> dict[str, str]:
        """What is installed, by normalised name."""
        listed = self.listing(*([f"--path={target}"] if target else []))
        return {requirements.normalise(entry["name"]): entry["version"] for entry in listed}

    def available(self, name: str) -> list[str]:
        """The versions that the index offers, oldest first."""
        said = self.output("index", "versions", *_installers.names([name]))
        found = re.search(r"Available versions: (.*)", said)
        return sorted(split_commas(found[1] if found else None), key=requirements.order)

    def change(self, args: Sequence[str], listings: Any, pkgs: Sequence[str]) -> commands.Completed:
        self.ctx.forget_facts()
        with self.requirement_files(listings) as paths:
            return self.run(*args, *(f"--requirement={path}" for path in paths), *pkgs)

    @contextlib.contextmanager
    def requirement_files(self, listings: Any) -> Iterator[list[str]]:
        """Paths that pip's user can read; a file from the tree brings those that it includes."""
        import tempfile

        with tempfile.TemporaryDirectory() as folder:
            paths = [
                self._stage(folder, *parse_url(url, self.ctx.saltenv))
                if url.startswith("salt://")
                else url
                for url in split_commas(listings or None)
            ]
            if self.place.user:
                owner = files.Attributes(uid=accounts.uid(self.place.user))
                for path in [*(path for path, _ in files.walk(folder)), folder]:
                    files.set_attributes(path, owner)
            yield paths

    def _stage(self, folder: str, path: str, saltenv: str) -> str:
        copy = os.path.join(folder, normalise(path))
        if not os.path.exists(copy):
            text = _sources.source_text(self.ctx._replace(saltenv=saltenv), f"salt://{path}")
            files.make_folders(os.path.dirname(copy))
            files.write(copy, text)
            for included in _INCLUDE.findall(text):
                if "://" not in included and not included.startswith("/"):
                    beside = posixpath.normpath(posixpath.join(posixpath.dirname(path), included))
                    self._stage(folder, beside, saltenv)
        return copy

    def meets(self, listings: Any, pkgs: Sequence[str]) -> bool:
        """Whether all is plainly installed; False also where only pip could tell."""
        lines = list(pkgs)
        with self.requirement_files(listings) as paths:
            waiting = [os.path.join(self.place.cwd or "", path) for path in paths]
            for path in waiting:
                text = files.read_text(path)
                if text is None:
                    return False
                beside = (
                    os.path.join(os.path.dirname(path), one) for one in _INCLUDE.findall(text)
                )
                waiting += sorted({*map(os.path.normpath, beside)} - {*waiting})
                plain = re.sub(r"(?m)(^|\s)#.*|--hash\S+|\\$", "", _INCLUDE.sub("", text))
                lines += filter(None, map(str.strip, plain.splitlines()))
        have = self.versions()
        return all(want.allows(have.get(want.name)) for want in map(requirements.parse, lines))


def reported(done: commands.Completed) -> set[str]:
    """The names of the packages that pip says it has installed."""
    said = " ".join(re.findall(r"(?m)^Successfully installed (.*)", done.stdout))
    return {requirements.normalise(word.rpartition("-")[0]) for word in said.split()}
