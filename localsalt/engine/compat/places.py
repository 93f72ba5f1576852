"""Where users' Python lies: in the state tree's `_modules` and the like, or in other folders."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from localsalt.core.context import Context

if TYPE_CHECKING:
    from localsalt.fileserver.snapshot import Snapshot, SourceFile, Tree

# The option that lists further folders of a kind, where it is not `KIND_dirs`.
OPTIONS = {
    "modules": "module_dirs",
    "output": "outputter_dirs",
    "renderers": "render_dirs",
    "returners": "returner_dirs",
    "runners": "runner_dirs",
}
# Salt's options and imports name a module by its file, which often has another name.
SALT_FILES = {
    "aptpkg": "pkg",
    "cmdmod": "cmd",
    "debconfmod": "debconf",
    "dpkg_lowpkg": "lowpkg",
    "groupadd": "group",
    "ini_manage": "ini",
    "kernelpkg_linux_apt": "kernelpkg",
    "kernelpkg_linux_yum": "kernelpkg",
    "linux_acl": "acl",
    "linux_shadow": "shadow",
    "linux_sysctl": "sysctl",
    "localemod": "locale",
    "logmod": "log",
    "mod_random": "random",
    "pip_state": "pip",
    "rpm_lowpkg": "lowpkg",
    "saltmod": "salt",
    "slack_notify": "slack",
    "sysmod": "sys",
    "systemd_service": "service",
    "useradd": "user",
    "virtualenv_mod": "virtualenv",
    "yumpkg": "pkg",
}


def packages_folder(ctx: Context, tree: Snapshot | None) -> str | None:
    """The folder of the packages that the tree's `python:` names; None if it names none.

    They can be imported from now on. Raises a `CompileError` if they cannot be installed.
    """
    if tree is None or tree.packages is None:
        return None
    from localsalt.engine.compat.packages.using import use_packages

    return use_packages(ctx, tree.packages)


def python_files(
    ctx: Context, tree: Snapshot | None, kind: str, further: Sequence[str] = ()
) -> dict[str, SourceFile]:
    """The Python files of one kind, by dotted name. The first place that has a name serves it.

    A kind is the name of a tree's folder less its underscore, such as "modules" or "returners".
    `further` are folders that hold files of this kind, and they come last.
    """
    from localsalt.fileserver.snapshot import UnavailableError

    found: dict[str, SourceFile] = {}
    for layer, folder in _places(ctx, tree, kind, further):
        try:
            for entry in layer.walk(folder):
                if entry.path.endswith(".py") and (source := layer.find(entry.path)):
                    name = entry.path[len(folder) : -3].lstrip("/").removesuffix("/__init__")
                    found.setdefault(name.replace("/", "."), source)
        except UnavailableError as error:
            ctx.warn(f"any {folder} there is left out: {error}")
    return found


def _places(
    ctx: Context, tree: Snapshot | None, kind: str, further: Sequence[str]
) -> Iterator[tuple[Tree, str]]:
    from localsalt.core.data import as_list
    from localsalt.fileserver.roots import Folder

    for top in as_list(ctx.config.get(OPTIONS.get(kind, f"{kind}_dirs"))):
        yield Folder(str(top)), ""
    for top in as_list(ctx.config["module_dirs"]):  # each may also have a folder for every kind
        for folder in (kind, f"_{kind}"):
            yield Folder(os.path.join(str(top), folder)), ""
    if kind == "runners":
        yield from ((Folder(top), "") for top in _masters_runner_folders(ctx))
    if tree is not None:
        for saltenv in dict.fromkeys([str(ctx.config["saltenv"] or "base"), *tree.saltenvs]):
            for layer in tree.layers(saltenv):
                yield layer, f"_{kind}"
    # After the tree: Salt has left copies of the tree's files there, which grow stale.
    if top := ctx.config.get("extension_modules"):
        yield Folder(os.path.join(_below_root(ctx, str(top)), kind)), ""
    for top in further:
        yield Folder(top), ""


def _masters_runner_folders(ctx: Context) -> list[str]:
    """Those that a file `master` beside the config names: Salt looks there even with no master."""
    import glob

    from localsalt.core.config.load import read_mapping
    from localsalt.core.data import as_list

    file = os.path.join(ctx.config.folder, "master")
    options: dict[str, Any] = {}
    for path in (file, *sorted(glob.glob(f"{glob.escape(file)}.d/*.conf"))):
        options |= read_mapping(path)
    folders = [str(top) for top in as_list(options.get("runner_dirs"))]
    if top := options.get("extension_modules"):
        folders.append(os.path.join(_below_root(ctx, str(top)), "runners"))
    return folders


def _below_root(ctx: Context, path: str) -> str:
    """`path` below `root_dir`, unless it is there already."""
    root = os.path.join(ctx.config["root_dir"], "")
    return path if path.startswith(root) else ctx.config.under_root(path)
