"""Gives an image a Python that runs the runtime tree: its own, its package, or a copy of ours."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Mapping
from typing import NamedTuple

from localsalt.core.context import Context
from localsalt.core.errors import HostError, LocalsaltError
from localsalt.host import commands, files
from localsalt.tools.bake import enter_root

_NOT_COPIED = "*-packages test idlelib tkinter config-3* ensurepip *.opt-?.pyc sitecustomize.py"
_NAME = f"python{sys.version_info.major}.{sys.version_info.minor}"


class Ours(NamedTuple):
    """This process's Python, by paths of the building machine."""

    program: str
    standard_library: str
    libraries: list[str]

    @property
    def folders(self) -> set[str]:
        return {self.standard_library, *map(os.path.dirname, [self.program, *self.libraries])}


def ours() -> Ours:
    enter_root.load_libraries()
    mapped = re.findall(r"(?m) (/.*\.so(?:\.[\d.]+)?)$", files.read_text("/proc/self/maps") or "")
    libraries = {path for path in mapped if re.match("lib|ld-", os.path.basename(path))}
    of_wheels = {path for path in libraries if os.path.dirname(path).endswith(".libs")}
    program = os.path.realpath("/proc/self/exe")
    return Ours(program, sysconfig.get_path("stdlib"), sorted(libraries - of_wheels))


def is_in_image() -> bool:
    return commands.which(_NAME) is not None


def install_package(ctx: Context) -> bool:
    """The image's package is the better one: it gets security updates."""
    try:
        ctx.call("pkg.install", _NAME, refresh=True, install_recommends=False)
    except LocalsaltError as error:
        ctx.warn(f"the image cannot install {_NAME}: {str(error).splitlines()[-1]}")
    ctx.forget_facts()
    return is_in_image()


def copy(python: Ours, folder: str) -> str:
    """With its C library and loader, so that it needs nothing of the image. Gives its launcher."""
    files.remove(folder)
    shutil.copytree(
        enter_root.inside(python.standard_library),
        f"{folder}/lib/{_NAME}",
        symlinks=True,
        ignore=shutil.ignore_patterns(*_NOT_COPIED.split()),
    )
    for path in python.libraries:
        shutil.copy(enter_root.inside(path), f"{folder}/lib/{os.path.basename(path)}")
    _copy_links(f"{folder}/lib", python.libraries)
    files.make_folders(f"{folder}/bin")
    shutil.copy(enter_root.inside(python.program), f"{folder}/bin/program")
    loader = next(name for name in os.listdir(f"{folder}/lib") if name.startswith("ld-"))
    launcher = f"{folder}/bin/{_NAME}"
    argv = [f"{folder}/lib/{loader}", "--library-path", f"{folder}/lib", "--argv0", launcher]
    script = f'#!/bin/sh\nexec {shlex.join([*argv, f"{folder}/bin/program"])} "$@"\n'
    files.write(launcher, script, files.Attributes(mode=0o755))
    return launcher


def require_whole(python: str, env: Mapping[str, str]) -> None:
    """Raises unless the tree's launcher `python` can import all that a clone needs to converge."""
    script = "from localsalt.agent.selfcheck import import_vital; import_vital()"
    done = commands.run([python, "-c", script], env=env)
    if done.retcode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise HostError(
            f"localsalt cannot run on the image's {_NAME}: {cause}; install all of that Python "
            "in the image, or bake with localsalt's package, which brings its own"
        )


def _copy_links(folder: str, libraries: list[str]) -> None:
    """A program asks for libsqlite3.so.0, which is a link to a file such as libsqlite3.so.3.54."""
    copied = set(map(os.path.basename, libraries))
    for source in set(map(os.path.dirname, libraries)):
        for entry in os.scandir(enter_root.inside(source)):
            target = os.path.basename(os.path.realpath(entry))
            if target in copied and not os.path.lexists(f"{folder}/{entry.name}"):
                os.symlink(target, f"{folder}/{entry.name}")
