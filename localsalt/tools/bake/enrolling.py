"""Gives an image all that its clones need to converge by themselves, except an identity."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Iterable, Iterator, Sequence

import yaml

from localsalt.core import data
from localsalt.core.config import DEFAULT_DIR, Config
from localsalt.core.config.load import load_config, read_mapping
from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.fileserver.git.address import parse_address
from localsalt.fileserver.repo import is_plain_folder
from localsalt.gitops import baked
from localsalt.host import commands, files
from localsalt.host.grains.groups import DETECTOR_OF
from localsalt.host.grains.image import machine_of
from localsalt.host.records import write_record
from localsalt.tools import runtime
from localsalt.tools.bake import interpreter, units
from localsalt.tools.bake.options import Options
from localsalt.tools.bake.root import STAGE, resolve
from localsalt.tools.enroll import firstboot, hostkey, service
from localsalt.tools.enroll.dropin import DropIn, has_credentials
from localsalt.tools.review.profiles import options_of

HOME = "/opt/localsalt"
PROGRAM = "/usr/local/bin/localsalt"
FOLDER_COPY = "/srv/localsalt"
TRUST_FILES = ("allowed_signers", "revoked_keys", "keyring")
_PACKAGED = "/usr/bin/localsalt"
_AUTHORITIES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")
_STAGED_TREE = f"{STAGE}/runtime"
_IDENTITY_UNIT = f"""\
[Unit]
Description=Give this clone of an image its own localsalt id and key
# cloud-init may bring a host name and a key.
After=cloud-init.service cloud-init-network.service
Before={service.NAME}

[Service]
Type=oneshot
LoadCredential={firstboot.CREDENTIAL}
ExecStart={{program}} first-boot

[Install]
WantedBy={service.NAME}
"""


class Enrolling:
    """Made outside the image; `install` runs inside."""

    def __init__(self, options: Options, keys: Iterable[str]) -> None:
        self._options = options
        # A folder that is copied may hold the image itself, or the user's key.
        self._not_copied = [os.stat(it) for it in (options.root, *keys) if os.path.exists(it)]
        self._python = interpreter.ours()
        self.folders = self._python.folders  # of this machine, that must be seen inside
        is_packaged = os.path.exists(resolve(options.root, _PACKAGED))
        machine = machine_of(resolve(options.root, "/bin/sh"))
        if not is_packaged and machine != machine_of(self._python.program):
            raise UsageError(
                f"the image is for {machine}, and this localsalt for {os.uname().machine}; "
                "install the package for that processor in the image first"
            )
        if not is_packaged and not options.test:
            runtime.write_tree(resolve(options.root, _STAGED_TREE))

    def install(self, ctx: Context) -> Iterator[str]:
        yield from self._configure(ctx)
        yield from _copy_cache(ctx.config)
        yield from _install_helpers(ctx)
        is_packaged = os.path.exists(_PACKAGED)  # a state may have installed it since
        if is_packaged:
            yield f"Kept {_PACKAGED}"
        else:
            yield from self._install_program(ctx)
        yield _install_units(_PACKAGED if is_packaged else PROGRAM)

    def _configure(self, ctx: Context) -> Iterator[str]:
        baking = ctx.config
        url, is_folder = str(baking.settings.repo), is_plain_folder(str(baking.settings.repo))
        is_folder = is_folder and url.startswith(STAGE)
        drop_in = DropIn(load_config())
        drop_in.follow(
            FOLDER_COPY if is_folder else self._storable(ctx, url), baking.settings.ref, ctx.secrets
        )
        if status_repo := self._options.status_repo:
            drop_in.want("status_repo", self._storable(ctx, status_repo))
        drop_in.want("age_identity", _own_setting("age_identity", hostkey.NAME))
        drop_in.want("on_rewrite", baking.settings.on_rewrite)
        files.make_folders(DEFAULT_DIR)
        for name in TRUST_FILES:
            if staged := getattr(baking.settings, name):
                drop_in.want(name, path := _own_setting(name, name))
                _replace(staged, path)
                yield f"Wrote {path}"
        if is_folder:
            _replace(url, FOLDER_COPY, self._not_copied)
            os.chmod(FOLDER_COPY, 0o700)  # it holds the pillar
            yield f"Copied the folder to {FOLDER_COPY}; to follow commits, bake from a URL"
        yield f"Wrote {drop_in.path}" if drop_in.save() else "Kept the config"
        # The rest of them were guesses, which the clone can do better.
        grains = {key: value for key, value in baking["grains"].items() if key not in DETECTOR_OF}
        yield from _add_to(f"{DEFAULT_DIR}/grains", grains)
        yield from _add_to(f"{DEFAULT_DIR}/minion.d/baked.conf", options_of(baking))

    def _storable(self, ctx: Context, url: str) -> str:
        if self._options.decrypts or not has_credentials(url):
            return url
        bare = parse_address(url).url
        ctx.warn(f"the credentials for {bare} are left out of the image; --with-secrets keeps them")
        return bare

    def _install_program(self, ctx: Context) -> Iterator[str]:
        launcher = ""  # of a Python that had to be copied
        tree = runtime.read(_STAGED_TREE)
        assert tree
        if not (tree.has_python or interpreter.is_in_image() or interpreter.install_package(ctx)):
            launcher = interpreter.copy(self._python, f"{HOME}/python")
            yield f"Copied this machine's Python to {HOME}/python; no package manager updates it"
        _replace(_STAGED_TREE, f"{HOME}/versions/{tree.id}")
        files.symlink(f"{HOME}/current", f"versions/{tree.id}")
        files.make_folders(os.path.dirname(PROGRAM))
        for command in runtime.COMMANDS:
            path, target = f"{os.path.dirname(PROGRAM)}/{command}", f"{HOME}/current/bin/{command}"
            files.remove(path)
            if launcher:
                choice = f"export LOCALSALT_PYTHON={shlex.quote(launcher)}"
                script = f'#!/bin/sh\n{choice}\nexec {target} "$@"\n'
                files.write(path, script, files.Attributes(mode=0o755))
            else:
                files.symlink(path, target)
        env = {"LOCALSALT_PYTHON": launcher} if launcher else {}
        interpreter.require_whole(f"{HOME}/current/bin/localsalt-python", env)
        yield f"Installed {commands.check([PROGRAM, '--version']).strip()} in {HOME}"


def _install_helpers(ctx: Context) -> Iterator[str]:
    """What a clone needs to fetch and to check signatures. Without them it takes no commit."""
    settings, is_debian = ctx.config.settings, ctx.grains.get("os_family") == "Debian"
    needs = {
        "openssh-client" if is_debian else "openssh-clients": (
            settings.allowed_signers and not commands.which("ssh-keygen")
        ),
        "gpg" if is_debian else "gnupg2": settings.keyring and not commands.which("gpg"),
        "ca-certificates": str(settings.repo).startswith("https:")
        and not any(map(os.path.exists, _AUTHORITIES)),
    }
    if missing := [package for package, is_needed in needs.items() if is_needed]:
        ctx.call("pkg.install", pkgs=missing, refresh=True, install_recommends=False)
        yield f"Installed {', '.join(missing)}"


def _own_setting(key: str, name: str) -> str:
    return getattr(load_config().settings, key) or f"{DEFAULT_DIR}/{name}"


def _replace(source: str, path: str, left_out: Sequence[os.stat_result] = ()) -> None:
    def ignored(folder: str, names: list[str]) -> list[str]:
        found = {name: os.lstat(os.path.join(folder, name)) for name in names}
        same = (name for name in names for it in left_out if os.path.samestat(found[name], it))
        return [".git", *same]

    files.make_folders(os.path.dirname(path))
    if not os.path.isdir(source):
        files.copy(source, path, files.Attributes(mode=0o644))
        return
    with files.staged_beside(path) as staged:
        shutil.copytree(source, staged, symlinks=True, ignore=ignored)
        files.remove(path)
        os.rename(staged, path)


def _add_to(path: str, settings: dict[str, object]) -> Iterator[str]:
    had = read_mapping(path)
    merged = data.clone(had)
    data.update(merged, settings)
    if merged != had:
        files.make_folders(os.path.dirname(path))
        files.write(path, yaml.safe_dump(merged, allow_unicode=True))
        yield f"Wrote {path}"


def _copy_cache(baking: Config) -> Iterator[str]:
    image = Config()
    for folder in (image.cache_dir, image.state_dir):
        os.makedirs(folder, 0o700, exist_ok=True)
    if os.path.isdir(f"{baking.cache_dir}/git"):
        _replace(f"{baking.cache_dir}/git", f"{image.cache_dir}/git")
        yield f"Filled {image.cache_dir}/git"
    if os.path.isdir(f"{baking.state_dir}/python"):
        _replace(f"{baking.state_dir}/python", f"{image.state_dir}/python")
        yield f"Filled {image.state_dir}/python"
    if os.path.exists(floor := f"{baking.state_dir}/trust.json"):
        files.copy(floor, f"{image.state_dir}/trust.json")
    hostname = (files.read_text("/etc/hostname") or "").strip()
    write_record(image, baked.RECORD, {"id": baking.id, "hostname": hostname})


def _install_units(program: str) -> str:
    path, _ = service.install_unit([program, "agent"], waits_for_network=False)
    units.enable(path)
    units.install(
        "localsalt-identity.service", _IDENTITY_UNIT.format(program=program), service.NAME
    )
    return f"Enabled {path}"
