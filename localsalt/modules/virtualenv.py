"""Python's virtual environments."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.data import split_commas
from localsalt.core.errors import UsageError
from localsalt.core.registry import function
from localsalt.host import commands
from localsalt.modules import _installers


class Making(NamedTuple):
    """How an environment is made.

    Arguments:
        venv_bin: What makes it: the program `virtualenv`, a Python, or `venv` for Python's module.
            By default it is virtualenv if that is installed, and otherwise `venv`.
        system_site_packages: Let it see the system's Python packages.
        distribute, use_vt: Refused if true.
        clear: Empty it and make it afresh, every time.
        python: The Python that it is for.
        extra_search_dir: Folders in which virtualenv looks for the wheels of pip and setuptools.
        never_download: True keeps virtualenv from downloading those wheels, and False has it
            download them.
        prompt: The name that a shell's prompt shows for it.
        symlinks: With `venv`, True links to Python and False copies it.
        upgrade: With `venv`, pass `--upgrade` when it is made.
        user: The user who makes it and installs into it.
    """

    venv_bin: str | None = None
    system_site_packages: bool = False
    distribute: bool = False
    clear: bool = False
    python: str | None = None
    extra_search_dir: Any = None
    never_download: bool | None = None
    prompt: str | None = None
    symlinks: bool | None = None
    upgrade: bool | None = None
    user: str | None = None
    use_vt: bool = False


def _command(ctx: Context, how: Making) -> list[str]:
    program = how.venv_bin or ctx.call("config.get", "venv_bin", None)
    program = program or ("virtualenv" if commands.which("virtualenv") else "venv")
    name = os.path.basename(program)
    if program == "venv":
        return [how.python or "python3", "-m", "venv", *_venv_options(how)]
    if name.startswith(("python", "pypy", "pyvenv")):
        if how.python:
            raise UsageError("name the interpreter in `venv_bin` or in `python`, not in both")
        return [program, *([] if "venv" in name else ["-m", "venv"]), *_venv_options(how)]
    if how.upgrade or how.symlinks is not None:
        raise UsageError("`upgrade` and `symlinks` need `venv_bin: venv`")
    argv = [program, *([f"--python={how.python}"] if how.python else [])]
    argv += [f"--extra-search-dir={path}" for path in split_commas(how.extra_search_dir)]
    if how.never_download is not None:
        argv.append("--never-download" if how.never_download else "--download")
    return argv


def _venv_options(how: Making) -> list[str]:
    if how.extra_search_dir or how.never_download is False:
        raise UsageError("extra_search_dir and downloading need the program virtualenv")
    links = {True: ["--symlinks"], False: ["--copies"], None: []}[how.symlinks]
    return links + (["--upgrade"] if how.upgrade else [])


@function(refuses={"pip": "every environment gets pip"})
def create(ctx: Context, path: str, how: Making) -> dict[str, Any]:
    """Make an environment with `venv_bin`: virtualenv, a Python, or `venv` for Python's module.

    The default is virtualenv if that is installed, else venv. Returns the program's output.
    """
    for key in ("distribute", "use_vt"):
        if getattr(how, key):
            raise UsageError(f"{key!r} is not supported")
    if not os.path.isabs(path):
        raise UsageError(f"{path!r} is not an absolute path")
    argv = _command(ctx, how)
    argv += ["--clear"] if how.clear else []
    argv += ["--system-site-packages"] if how.system_site_packages else []
    argv += [f"--prompt={how.prompt}"] if how.prompt else []
    ctx.forget_facts()
    return _installers.summary(_installers.run(ctx, [*argv, path], how.user))


def _ask(ctx: Context, venv: str, program: str, *args: str) -> str:
    argv = [os.path.join(venv, "bin/python"), "-I", "-c", program, *args]
    return _installers.output(argv[0], _installers.run(ctx, argv, None))


@function
def get_site_packages(ctx: Context, venv: str) -> str:
    """The folder that holds an environment's packages."""
    return _ask(ctx, venv, "import sysconfig; print(sysconfig.get_path('purelib'))")


@function
def get_distribution_path(ctx: Context, venv: str, distribution: str) -> str:
    """The folder in which a distribution is installed."""
    program = (
        "import sys, importlib.metadata as m; print(m.distribution(sys.argv[1]).locate_file(''))"
    )
    return _ask(ctx, venv, program, distribution)
