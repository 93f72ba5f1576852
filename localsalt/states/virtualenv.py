"""Python's virtual environments."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.data import split_commas
from localsalt.core.errors import LocalsaltError
from localsalt.core.outcome import Applied, Changes, Converged, Failed, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules import _installers, _sources, virtualenv
from localsalt.modules.pip import client, functions
from localsalt.modules.pip.client import Index, Installing, Pip, Place
from localsalt.modules.virtualenv import Making
from localsalt.states._postponing import lacks_user


class Filling(NamedTuple):
    """What is installed in an environment, and how.

    Arguments:
        requirements: Files of requirements, by path or `salt://` URL.
        pip_pkgs: A list of packages to install.
        cwd: The folder in which pip runs.
        env_vars: A mapping of variables for pip's environment.
        no_deps: Do not install the packages' dependencies.
        no_binary: Packages to build from source, or `:all:`.
        pip_upgrade: Take the newest versions that the requirements allow.
        pip_ignore_installed: Install over what is there, in every run.
        pip_exists_action: What pip does if a path exists, as for `exists_action` of
            `pip.installed`.
        pip_no_cache_dir: Do not use pip's cache.
        pip_cache_dir: The folder of pip's cache.
        extra_args: Further arguments for pip, as a list of words and `option: value` pairs.
        use_wheel, no_use_wheel, pip_download, pip_download_cache, process_dependency_links: Refused
            if true: pip has dropped these options.
    """

    requirements: Any = None
    pip_pkgs: Any = None
    cwd: str | None = None
    env_vars: Any = None
    no_deps: bool = False
    no_binary: Any = None
    pip_upgrade: bool = False
    pip_ignore_installed: bool = False
    pip_exists_action: str | None = None
    pip_no_cache_dir: bool = False
    pip_cache_dir: str | None = None
    extra_args: Any = None
    # pip has dropped these
    use_wheel: Any = None
    no_use_wheel: Any = None
    pip_download: Any = None
    pip_download_cache: Any = None
    process_dependency_links: Any = None

    def installing(self) -> Installing:
        given = {key.removeprefix("pip_"): value for key, value in self._asdict().items()}
        return Installing(**{key: given[key] for key in Installing._fields if key in given})


@state(aliases=("manage",), manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def managed(
    ctx: Context,
    name: str,
    *,
    virtualenv_bin: str | None = None,
    making: Making,
    filling: Filling,
    index: Index,
) -> Outcome:
    """Make a virtual environment, and install `requirements` and `pip_pkgs` in it.

    Arguments:
        name: The absolute path of the environment.
        virtualenv_bin: Another name for `venv_bin`.

    Example:
        /opt/shop/venv:
          virtualenv.managed:
            - venv_bin: venv
            - requirements: salt://shop/requirements.txt
    """
    client.refuse_dropped(filling._asdict(), prefix="pip_")
    making = making._replace(venv_bin=making.venv_bin or virtualenv_bin)
    pip = Pip(ctx, Place(name, making.user, filling.cwd, filling.env_vars, making.use_vt), index)
    pkgs = client.package_list(filling.pip_pkgs or None)
    for url in split_commas(filling.requirements or None):
        if url.startswith("salt://"):
            _sources.open_source(ctx, url)
    current = Converged(f"{name} is as it should be")
    if not os.path.exists(os.path.join(name, "bin/python")) or making.clear:
        cleared = _about_to_clear(pip) if making.clear and os.path.exists(f"{name}/bin/pip") else {}
        return Pending(cleared, lambda: _make(pip, making, filling, cleared), f"make {name}")

    def is_filled(listings: Any) -> bool:
        if filling.pip_ignore_installed or lacks_user(making.user):
            return False
        try:
            return pip.meets(listings, pkgs)
        except LocalsaltError:  # pip words it better, in the real run
            return False

    if not filling.requirements and (not pkgs or (not filling.pip_upgrade and is_filled(None))):
        return current
    return Pending(
        {},
        lambda: _fill(pip, filling, {}) or current,
        f"install packages in {name}",
        lambda: current if is_filled(filling.requirements) else None,
    )


def _about_to_clear(pip: Pip) -> Changes:
    return {"cleared_packages": functions.freeze(pip.ctx, Place(pip.place.bin_env)), "old": ""}


def _make(pip: Pip, making: Making, filling: Filling, changes: Changes) -> Applied:
    done = virtualenv.create(pip.ctx, pip.place.bin_env or "", making)
    if done["retcode"]:
        return Failed(f"cannot make {pip.place.bin_env}: {done['stderr'] or done['stdout']}")
    # Salt means to give Python's version as `old` and `new`, but gives empty text.
    return _fill(pip, filling, changes | {"new": ""})


def _fill(pip: Pip, filling: Filling, changes: Changes) -> Applied:
    pkgs = client.package_list(filling.pip_pkgs or None)
    if not pkgs and not filling.requirements:
        return changes
    before = set(functions.freeze(pip.ctx, pip.place))
    done = pip.change(["install", *filling.installing().arguments()], filling.requirements, pkgs)
    after = set(functions.freeze(pip.ctx, pip.place))
    if after != before:
        moved = {"new": sorted(after - before) or "", "old": sorted(before - after) or ""}
        changes = changes | {"packages": moved}
    try:
        _installers.output("pip install", done)
    except LocalsaltError as error:
        return Failed(str(error), changes)
    return changes
