"""On the host: installs the runtime that is running, for good, and enrolls with it."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import localsalt
from localsalt.config.load import load_config
from localsalt.errors import HostError, LocalsaltError
from localsalt.host import commands, files
from localsalt.image import runtime
from localsalt.image.ssh.bootstrap import remove_unused
from localsalt.image.ssh.shipped import Enroll
from localsalt.redact import Secrets
from localsalt.starting import service
from localsalt.starting.enroll import Options, enroll

TREES = "/usr/local/lib/localsalt"
LINKS = "/usr/local/bin"


def enroll_here(task: Enroll, host_id: str, secrets: Secrets) -> dict[str, Any]:
    if os.geteuid():
        raise HostError("enrolling needs root; set `sudo: true` in the roster")
    os.umask(0o022)
    config = load_config()
    if obstacle := service.obstacle(config):
        raise HostError(f"it cannot run the service: {obstacle}")
    found = commands.which("localsalt")
    packaged = found if found and not _is_ours(found) else None
    tree = None if packaged else _copy_runtime()
    sys.argv[0] = packaged or f"{tree}/bin/localsalt"  # the program that the unit will name
    lines = [f"Kept {packaged}, which was installed another way"] if packaged else []
    in_memory = {name: _in_memory(content) for name, content in task.files.items()}
    options = task.options | in_memory | {"id": task.options["id"] or host_id}
    try:
        enroll(config, secrets, Options(**options), lines.append)
    except LocalsaltError as error:
        if tree and not found and not service.find_unit():
            shutil.rmtree(TREES)
        cause = str(error)
        for name, path in in_memory.items():
            cause = cause.replace(path, task.options[name])
        raise HostError(cause) from None
    if tree:
        lines[:0] = _link(tree)
    return {"value": secrets.mask("\n".join(lines)), "retcode": 0}


def _in_memory(content: bytes) -> str:
    descriptor = os.memfd_create("enroll")
    os.fchmod(descriptor, 0o600)
    with open(descriptor, "wb", closefd=False) as stream:
        stream.write(content)
    return f"/proc/{os.getpid()}/fd/{descriptor}"


def _is_ours(path: str) -> bool:
    return os.path.realpath(path).startswith(os.path.realpath(TREES) + "/")


def _copy_runtime() -> str:
    source = Path(localsalt.__file__).parents[2]
    built = runtime.read(source)
    assert built
    tree = os.path.join(TREES, built.id)
    if not runtime.read(tree):
        files.make_folders(TREES)
        with tempfile.TemporaryDirectory(dir=TREES) as work:
            shutil.copytree(source, f"{work}/tree")
            commands.run(["sync", "-f", work])
            files.remove(tree)
            os.rename(f"{work}/tree", tree)
    return tree


def _link(tree: str) -> Iterator[str]:
    yield f"Installed localsalt in {tree}"
    files.make_folders(LINKS)
    for command in runtime.COMMANDS:
        found = commands.which(command)
        if found and not _is_ours(found):
            yield f"Kept {found}; ours is {tree}/bin/{command}"
        else:
            files.symlink(os.path.join(LINKS, command), f"{tree}/bin/{command}")
    unit = files.read_text(service.find_unit() or os.devnull) or ""
    for old in (os.path.join(TREES, name) for name in os.listdir(TREES)):
        if old != tree and old not in unit:
            remove_unused(old, runtime.MANIFEST)
