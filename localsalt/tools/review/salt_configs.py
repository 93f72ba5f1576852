"""Reads the configs of Salt's minions and masters, and judges every option in them."""

from __future__ import annotations

import glob
import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from localsalt.bus.master.options import check_supported
from localsalt.core import data, saltyaml
from localsalt.core.config import Config, without_effect
from localsalt.core.config.keys import DEFAULTS, OTHER_KEYS
from localsalt.core.config.load import check_config, config_files
from localsalt.core.config.unsupported import REFUSED
from localsalt.core.errors import LocalsaltError, Location, UsageError
from localsalt.core.redact import Secrets
from localsalt.engine.compat.places import OPTIONS
from localsalt.fileserver.configured import configured_sources
from localsalt.fileserver.repo import Content
from localsalt.fileserver.snapshot import SourceFile
from localsalt.tools.review.findings import Need, Severity
from localsalt.tools.review.usercode import KINDS

_NAMED_AS_CONFIG = re.compile(
    r"(^|/)((minion|master)\.d/[^/]+|([^/]*[-_.])?(minion|master)([-_.][^/]*)?|[^/]*roots\.conf)$"
)
_OTHER_FORMS = (".sls", ".py", ".sh", ".md", ".rst", ".json", ".pub", ".pem", ".service", ".cf")
# Other programs' configs have these too.
_COMMON_WORDS = {"id", "user", "include", "test", "output", "color", "log_level", "log_file"}
_COMMON_WORDS |= {"environment", "schedule", "providers", "root_dir", "grains", "ipv6"}
_COMMON_WORDS |= {"master", "ssl", "password", "username", "interface", "cache", "metrics"}
# What a master does for a tree, and no host does for itself.
_OF_A_MASTER = {
    "external_auth client_acl": "there is no master to log in to; sign orders",
    "peer peer_run": "a host cannot call another",
    "rest_cherrypy rest_tornado rest_wsgi netapi_enable_clients": "there is no salt-api",
    "event_return master_job_cache": "hosts report to a status repository",
    "order_masters syndic_master": "there are no syndics",
    "external_nodes": "states come from top files alone",
}
_SALTS_OWN = {*DEFAULTS, *OTHER_KEYS, *REFUSED, *without_effect.names()} - _COMMON_WORDS
_SALTS_OWN |= set(" ".join(_OF_A_MASTER).split())


class SaltConfig(NamedTuple):
    """The options of one file, or of several that a daemon reads together."""

    options: dict[str, Any]
    places: dict[str, Location]
    is_given: bool = True  # else the tree holds it, and perhaps no host has it

    @property
    def severity(self) -> Severity:
        return "error" if self.is_given else "warning"


class _Placed(Config):
    """A config whose files need not be on disk."""

    def __init__(self, config: SaltConfig, keys: Iterable[str]) -> None:
        super().__init__({key: config.options[key] for key in keys}, "/nonexistent")
        self._places = config.places

    def locate(self, *path: Any) -> Location:
        return self._places.get(path[0], Location("the config"))


def given_configs(path: str) -> list[SaltConfig]:
    """The config in a file; or the minion's and the master's in a folder."""
    path = os.path.expanduser(path)
    if os.path.isfile(path):
        return [config_at(path)]
    if not os.path.isdir(path):
        raise UsageError("there is no such file or folder", Location(path))
    found = [config_at(os.path.join(path, name)) for name in ("master", "minion")]
    if not any(config.options for config in found):
        raise UsageError("this folder has no options in `minion` or `master`", Location(path))
    return found


def config_at(main: str) -> SaltConfig:
    """The file `main`, with those that it includes."""
    config = SaltConfig({}, {})
    for file, options in config_files(main, f"{glob.escape(os.path.basename(main))}.d/*.conf"):
        if options:
            with open(file, "rb") as stream:
                _add(config, options, saltyaml.decode(stream.read(), file), file)
    return config


def held_configs(files: Iterable[tuple[str, SourceFile]]) -> Iterator[SaltConfig]:
    """Those among a repository's files, as far as they can be read without rendering them."""
    for path, file in files:
        try:
            text = _without_jinja(saltyaml.decode(file.read(), path))
            options = saltyaml.load(text, path)
        except LocalsaltError:
            continue
        is_surely_one = posixpath.dirname(path).endswith(("minion.d", "master.d"))
        is_surely_one |= posixpath.basename(path) in ("minion", "master")
        if isinstance(options, dict) and (is_surely_one or not _SALTS_OWN.isdisjoint(options)):
            config = SaltConfig({}, {}, is_given=False)
            _add(config, options, text, path)
            yield config


def may_be_a_config(path: str) -> bool:
    is_other = path.endswith(_OTHER_FORMS) or path.startswith("hosts/")
    return not is_other and bool(_NAMED_AS_CONFIG.search(path))


def _without_jinja(text: str) -> str:
    """Every line keeps its number."""
    text = re.sub(r"(?s)\{%.*?%\}|\{#.*?#\}", lambda tag: "\n" * tag[0].count("\n"), text)
    text = re.sub(r"(?m)^[ \t]*\{\{.*\}\}[ \t]*$", "", text)
    return re.sub(r"\{\{.*?\}\}", "rendered", text)


def _add(config: SaltConfig, options: Mapping[Any, Any], text: str, file: str) -> None:
    given = {str(key): value for key, value in options.items() if value is not None}
    data.update(config.options, given)
    config.places.update({key: Location(file, saltyaml.line_of(text, [key])) for key in given})


def accepted(config: SaltConfig) -> dict[str, Any]:
    """The options that a host would start with."""
    return {key: value for key, value in config.options.items() if not _refusal(config, key)}


def lacking_options(config: SaltConfig) -> Iterator[Need]:
    """Each option that a host would refuse, or that would have no effect."""
    for key, value in config.options.items():
        place = config.places[key]
        if cause := _refusal(config, key):
            if "rendered" not in str(value) or "is not supported" in cause:
                yield Need("option", key, place, cause, config.severity)
        elif cause := _without_effect(config, key):
            yield Need("option", key, place, cause)


def _refusal(config: SaltConfig, key: str) -> str | None:
    alone = _Placed(config, [key])
    try:
        check_config(alone)
        check_supported(alone)
        if key == "fileserver_backend":
            configured_sources(alone, Secrets())
    except LocalsaltError as error:
        return error.cause
    return None


def _without_effect(config: SaltConfig, key: str) -> str | None:
    alone, value = _Placed(config, [key]), config.options[key]
    if key == "user" and value == "root":  # as on a host, whoever runs the review
        return None
    check_config(alone)
    for warning in alone.warnings:
        if key not in ("master", "file_client"):  # alone, each says only that the other is missing
            return warning.removeprefix(f"{config.places[key]}: ")
    if "sdb://" in str(value):
        return f"{key}: an sdb:// value needs its driver, from an extension or `_sdb`"
    for keys, reason in _OF_A_MASTER.items():
        if value and key in keys.split():
            return f"{key} is not supported: {reason}"
    return None


def code_folders(configs: Iterable[SaltConfig], content: Content) -> dict[str, list[str]]:
    """By kind, the folders of the repository that options such as `extension_modules` stand for."""
    found: dict[str, list[str]] = {kind: [] for kind in KINDS}
    for options in (config.options for config in configs):
        tops = [
            *data.as_list(options.get("extension_modules")),
            *data.as_list(options.get("module_dirs")),
        ]
        for top in filter(None, (folder_in(content, path) for path in tops)):
            for kind in KINDS:
                found[kind] += (f"{top}/{kind}", f"{top}/_{kind}")
        for kind in KINDS:
            listed = data.as_list(options.get(OPTIONS.get(kind, f"{kind}_dirs")))
            found[kind] += filter(None, (folder_in(content, path) for path in listed))
    return {kind: list(dict.fromkeys(folders)) for kind, folders in found.items()}


def folder_in(content: Content, path: Any) -> str | None:
    """The folder of the repository that a path on a master stands for: the longest that ends it."""
    steps = [step for step in str(path).split("/") if step not in ("", ".", "..")]
    for start in range(len(steps)):
        folder = "/".join(steps[start:])
        try:
            if not content.lacks(folder) and content.is_folder(folder):
                return folder
        except LocalsaltError:
            continue
    return None
