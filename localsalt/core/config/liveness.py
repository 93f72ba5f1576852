"""Tells a running system from an image that is being built."""

from __future__ import annotations

import functools
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from localsalt.core.config import Config

VARIABLE = "LOCALSALT_LIVE"
BAKE_VARIABLE = "LOCALSALT_BAKE"
_MACHINES_OWN_PROCESSES = "pid:[4026531836]"  # the kernel gives the first namespace this number
# No build has one of these as its process 1. WSL's is named `init(Ubuntu)`.
_INITS = """systemd init openrc-init dinit finit procd shepherd supervisord runit runsvdir s6-svscan
    my_init sshd"""


def is_live(config: Config) -> bool:
    """Whether this is a running system, and not an image.

    False in a chroot, or a container with no init system, unless the agent runs there.
    """
    if (said := os.environ.get(VARIABLE)) in ("0", "1"):
        return said == "1"
    if config["root_dir"] != "/":  # not the config of a whole system, so not an image's
        return True
    if _in_chroot():
        return _is_the_agents_root(config)
    return not _in_bare_container() or _agents_pid(config) is not None


def is_bake() -> bool:
    """Whether this runs inside `localsalt bake`, where a server that answers is the builder's."""
    return BAKE_VARIABLE in os.environ


def _agents_pid(config: Config) -> int | None:
    from localsalt.core.agent_status import agent_status

    return agent_status(config).get("pid")


def _is_the_agents_root(config: Config) -> bool:
    """Whether an agent runs with the same root folder as this process.

    A build's chroot may have the builder's /run, and so the record of the builder's agent.
    """
    pid = _agents_pid(config)
    try:
        return pid is not None and os.path.samefile("/", f"/proc/{pid}/root")
    except OSError:
        return False


@functools.cache
def _in_chroot() -> bool:
    try:
        return not os.path.samefile("/", "/proc/1/root")
    except OSError:  # only root may look, and a system that runs has /proc
        return not os.path.exists("/proc/self")


@functools.cache
def _in_bare_container() -> bool:
    try:
        if os.readlink("/proc/self/ns/pid") == _MACHINES_OWN_PROCESSES:
            return False
        if os.path.isdir("/run/systemd/system"):  # a unit with processes of its own
            return False
        with open("/proc/1/comm", encoding="utf-8", errors="replace") as stream:
            return stream.read().strip().partition("(")[0] not in _INITS.split()
    except OSError:
        return False
