"""Tells a running system from an image that is being built."""

from __future__ import annotations

import functools
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from localsalt.config import Config

VARIABLE = "LOCALSALT_LIVE"
_MACHINES_OWN_PROCESSES = "pid:[4026531836]"  # the kernel gives the first namespace this number
_INITS = ("systemd", "init", "supervisord", "runit", "runsvdir", "s6-svscan", "my_init")


def is_live(config: Config) -> bool:
    """False in a chroot, and in a container that has neither an init system nor the agent."""
    if (said := os.environ.get(VARIABLE)) in ("0", "1"):
        return said == "1"
    if config["root_dir"] != "/":  # not the config of a whole system, so not an image's
        return True
    if _in_chroot():
        return False
    return not _in_bare_container() or os.path.exists(os.path.join(config.run_dir, "agent.json"))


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
        with open("/proc/1/comm", encoding="utf-8", errors="replace") as stream:
            return stream.read().strip() not in _INITS
    except OSError:
        return False
