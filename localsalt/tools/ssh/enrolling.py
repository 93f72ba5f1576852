"""On the host: installs the runtime that is running, for good, and enrolls with it."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import localsalt
from localsalt.core.config.load import load_config
from localsalt.core.errors import HostError, LocalsaltError
from localsalt.core.redact import Secrets
from localsalt.host import commands, files, tempfiles
from localsalt.tools import runtime
from localsalt.tools.enroll import service
from localsalt.tools.enroll.enroll import Options, enroll
from localsalt.tools.ssh.bootstrap import remove_unused
from localsalt.tools.ssh.payload import Enroll

PREFIX = "/opt/localsalt"
VERSIONS, CURRENT = f"{PREFIX}/versions", f"{PREFIX}/current"
LINKS = "/usr/local/bin"


def enroll_here(task: Enroll, host_id: str, secrets: Secrets) -> dict[str, Any]:
    if os.geteuid():
        raise HostError("enrolling needs root; set `sudo: true` in the roster")
    os.umask(0o022)
    config = load_config()
    if obstacle := service.obstacle(config):
        raise HostError(f"it cannot run the service: {obstacle}")
    in_memory = {name: _in_memory(content) for name, content in task.files.items()}
    options: dict[str, Any] = task.options | in_memory | {"id": task.options["id"] or host_id}
    lines: list[str] = []
    try:
        with _installed(lines.append) as program:
            sys.argv[0] = program  # which the unit then names
            enroll(config, secrets, Options(**options), lines.append)
    except LocalsaltError as error:
        cause = str(error)
        for name, path in in_memory.items():
            cause = cause.replace(path, task.options[name])
        raise HostError(cause) from None
    return {"value": secrets.mask("\n".join(lines)), "retcode": 0}


def _in_memory(content: bytes) -> str:
    descriptor = tempfiles.in_memory("enroll")
    os.fchmod(descriptor, 0o600)
    with open(descriptor, "wb", closefd=False) as stream:
        stream.write(content)
    return f"/proc/{os.getpid()}/fd/{descriptor}"


@contextlib.contextmanager
def _installed(say: Callable[[str], None]) -> Iterator[str]:
    """The program. It stays only if the block succeeds, or leaves a unit that needs it."""
    if other := _installed_otherwise("localsalt"):
        say(f"Kept {other}, which was installed another way")
        yield other
        return
    is_first, tree = not os.path.exists(CURRENT), _copy_runtime()
    if is_first:
        files.symlink(CURRENT, tree)
    say(f"Installed localsalt in {tree}")
    if salts := _installed_otherwise("salt-call"):
        say(f"Kept {salts}; ours is {CURRENT}/bin/salt-call")
    try:
        yield f"{CURRENT}/bin/localsalt"
    except Exception:
        if is_first and not service.find_unit():
            files.remove(CURRENT)
            files.remove(tree)
            with contextlib.suppress(OSError):
                os.rmdir(VERSIONS)
                os.rmdir(PREFIX)
        raise
    _go_over_to(tree, ["localsalt"] if salts else runtime.COMMANDS)


def _installed_otherwise(command: str) -> str | None:
    found = commands.which(command)
    is_ours = found and os.path.realpath(found).startswith(os.path.realpath(VERSIONS) + "/")
    return None if is_ours else found


def _copy_runtime() -> str:
    source = Path(localsalt.__file__).parents[2]
    built = runtime.read(source)
    assert built
    tree = os.path.join(VERSIONS, built.id)
    if not runtime.read(tree):
        files.make_folders(VERSIONS)
        with tempfile.TemporaryDirectory(dir=VERSIONS) as work:
            shutil.copytree(source, f"{work}/tree")
            commands.run(["sync", "-f", work])
            files.remove(tree)
            os.rename(f"{work}/tree", tree)
    return tree


def _go_over_to(tree: str, linked: Iterable[str]) -> None:
    """A running agent follows the link by itself, and holds a lock on its old tree until then."""
    files.symlink(CURRENT, tree)
    files.make_folders(LINKS)
    for command in linked:
        files.symlink(os.path.join(LINKS, command), f"{CURRENT}/bin/{command}")
    for old in (os.path.join(VERSIONS, name) for name in os.listdir(VERSIONS)):
        if old != tree and runtime.read(old):
            remove_unused(old, runtime.MANIFEST)
