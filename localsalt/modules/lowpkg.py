"""What dpkg or rpm knows of the installed packages. No repository is asked."""

from __future__ import annotations

import re
from typing import Any

from localsalt.core.context import Context
from localsalt.core.data import split_commas
from localsalt.core.registry import function
from localsalt.host import commands
from localsalt.modules import _sources
from localsalt.modules.pkg import queries
from localsalt.modules.pkg.programs import failure
from localsalt.modules.pkg.provider import packages

# A line of `rpm --verify`, whose form dpkg has too: what differs, the file's type, and its path.
_DIFFERING = re.compile(r"(?m)^(missing|[\w.?]{9}) +(?:([a-z]) )?(/.*?)(?: \([^/()]*\))?$")
_FILE_TYPES = {"c": "config", "d": "doc", "g": "ghost", "l": "license", "r": "readme"}
_MISMATCHES = {
    "S": "size",
    "M": "mode",
    "5": "md5sum",
    "D": "device major/minor number",
    "L": "readlink path",
    "U": "user",
    "G": "group",
    "T": "mtime",
    "P": "capabilities",
}


@function(lenient=True)
def list_pkgs(ctx: Context, *names: Any) -> dict[str, str]:
    """The version of each of these packages that is installed, or of all."""
    manager = packages(ctx)
    installed = manager.listing().installed
    wanted = [manager.normalize(str(name)) for name in names] or list(installed)
    return {name: ",".join(installed[name]) for name in wanted if name in installed}


@function(lenient=True)
def info(ctx: Context, *names: Any, attr: Any = None, failhard: bool = True) -> dict[str, Any]:
    """The details of these packages, or of all. `attr` lists the details to keep."""
    found = queries.info_installed(ctx, *names, failhard=failhard)
    kept = split_commas(attr)
    return {
        name: {key: value for key, value in details.items() if key in kept or not kept}
        for name, details in found.items()
    }


@function(lenient=True)
def file_list(ctx: Context, *names: Any) -> dict[str, list[str]]:
    """As `pkg.file_list`."""
    return queries.file_list(ctx, *names)


@function(lenient=True)
def file_dict(ctx: Context, *names: Any) -> dict[str, Any]:
    """As `pkg.file_dict`."""
    return queries.file_dict(ctx, *names)


@function(lenient=True)
def owner(ctx: Context, *paths: Any) -> Any:
    """As `pkg.owner`."""
    return queries.owner(ctx, *paths)


@function
def verify(
    ctx: Context, *names: Any, ignore_types: Any = None, verify_options: Any = None
) -> dict[str, dict[str, Any]]:
    """The files of these packages, or of all, that are `missing` or have a `mismatch`.

    `ignore_types` lists kinds of file to leave out, such as `config` and `doc`. `verify_options`
    are the program's own, without their dashes, such as rpm's `nodeps`.
    """
    program = "dpkg" if ctx.grains.get("os_family") == "Debian" else "rpm"
    options = [f"--{option}" for option in split_commas(verify_options)]
    every = ["--all"] if program == "rpm" and not names else []
    done = commands.run([program, *options, "--verify", *every, "--", *map(str, names)])
    differing = _DIFFERING.findall(done.stdout)
    if done.retcode and (not differing or "is not installed" in done.stdout + done.stderr):
        raise failure(program, done)
    found: dict[str, dict[str, Any]] = {}
    for flags, letter, path in differing:
        kind = _FILE_TYPES.get(letter)
        if kind in split_commas(ignore_types):
            continue
        found[path] = {"type": kind} if kind else {}
        if flags == "missing":
            found[path]["missing"] = True
        else:
            found[path]["mismatch"] = [_MISMATCHES[it] for it in flags if it in _MISMATCHES]
    return found


@function
def version_cmp(ctx: Context, ver1: str, ver2: str, ignore_epoch: bool = False) -> int:
    """As `pkg.version_cmp`."""
    return queries.version_cmp(ctx, ver1, ver2, ignore_epoch)


@function
def bin_pkg_info(ctx: Context, path: str, saltenv: str | None = None) -> dict[str, str]:
    """The `name`, `version` and `arch` of a .deb or .rpm file, on this host or at an address."""
    file = _sources.local_path(_sources.in_saltenv(ctx, saltenv), path)
    name, version = packages(ctx).identify(file)
    if ctx.grains.get("os_family") == "Debian":
        argv = ["dpkg-deb", "--field", file, "Architecture"]
    else:
        argv = ["rpm", "--query", "--package", "--queryformat", "%{ARCH}", file]
    done = commands.run(argv)
    if done.retcode:
        raise failure(argv[0], done)
    return {"name": name, "version": version, "arch": done.stdout.strip()}
