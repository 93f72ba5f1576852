"""What a bake is asked to do, and the config that follows from it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from localsalt.core import data
from localsalt.core.config import DEFAULT_DIR, Config
from localsalt.core.config.load import read_mapping
from localsalt.core.config.settings import files_are_remote
from localsalt.core.errors import Location, UsageError, suggestion
from localsalt.fileserver.git.address import is_path
from localsalt.host.grains import BAKING
from localsalt.tools.enroll.grains import parse_grains
from localsalt.tools.enroll.probe import checked_address
from localsalt.tools.review.profiles import OPTIONS

DEFAULT_ID = "image"
ROOTS = ("file_roots", "pillar_roots")
# What a config says about the machine that it is on.
_OF_THE_BUILDER = ("id", "grains", "master", "use_master_when_local", "root_dir", "cachedir")


class Options(NamedTuple):
    root: str
    repo: str | None = None
    ref: str | None = None
    id: str | None = None
    grains: Sequence[str] = ()
    profile: str | None = None
    test: bool = False
    enroll: bool = False
    allowed_signers: str | None = None
    status_repo: str | None = None
    identity: str | None = None
    with_secrets: bool = False
    keep_identity: bool | None = None
    masters: Sequence[str] = ()
    master_finger: str | None = None
    # These are for a disk.
    output: str | None = None
    in_place: bool = False
    grow: Sequence[str] = ()
    root_partition: int | None = None
    disk_files: Sequence[str] = ()  # the original and the output, once `root` is their copy's mount

    @property
    def decrypts(self) -> bool:
        return self.with_secrets or self.identity is not None


def config_for(builder: Config, options: Options) -> Config:
    """The sources of `builder`, or the one named, for a host that has nothing else of it."""
    if files_are_remote(builder) and not options.repo:
        raise UsageError("an image cannot take its files from a master; name a URL or a folder")
    given = {key: value for key, value in builder.given.items() if key not in _OF_THE_BUILDER}
    if options.repo:
        given = {key: {} for key in ROOTS} | given  # /srv/salt and /srv/pillar are this machine's
    given |= _read_profile(options.profile)
    given["id"] = _checked_id(given.get("id", DEFAULT_ID) if options.id is None else options.id)
    given["grains"] = data.clone(given.get("grains") or {})
    data.update(given["grains"], parse_grains(options.grains))
    given |= {"localsalt": _settings(builder, options), "file_client": "local", BAKING: True}
    given.setdefault("gpg_keydir", os.path.join(builder.folder, "gpgkeys"))
    return Config(given, DEFAULT_DIR)


def _settings(builder: Config, options: Options) -> dict[str, Any]:
    block = dict(builder["localsalt"] or {})
    if options.repo is not None:
        block |= {"repo": options.repo, "ref": None}
    if repo := block.get("repo"):
        block["repo"] = checked_address(repo).url if is_path(repo) else repo
    elif options.ref or options.enroll:
        flag = "--ref" if options.ref else "--enroll"
        raise UsageError(f"{flag} needs a repository: give its URL, or set `repo` in the config")
    if options.status_repo and not options.enroll:
        raise UsageError("--status-repo needs --enroll")
    named = {"ref": options.ref, "allowed_signers": options.allowed_signers}
    return block | {key: value for key, value in named.items() if value is not None}


def _checked_id(given: Any) -> str:
    name = str(given)
    if not name or name != name.strip() or not name.isprintable():
        raise UsageError(f"{name!r} cannot be a host's id")
    return name


def _read_profile(path: str | None) -> Mapping[str, Any]:
    if path is None:
        return {}
    if not os.path.exists(path):
        raise UsageError("there is no such profile", Location(path))
    profile = {key: value for key, value in read_mapping(path).items() if value is not None}
    known = ("id", "grains", *OPTIONS)
    for key in profile.keys() - set(known):
        hint = suggestion(str(key), known) or "; a grain goes under `grains:`"
        raise UsageError(f"a profile has no key {key!r}{hint}", Location(path))
    if not isinstance(profile.get("grains", {}), dict):
        raise UsageError("grains must be a mapping", Location(path))
    return {"id": os.path.splitext(os.path.basename(path))[0], **profile}
