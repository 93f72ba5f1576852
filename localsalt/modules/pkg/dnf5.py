"""Where dnf5, which Fedora has had since version 41, differs from dnf 4."""

from __future__ import annotations

import os
import re

from localsalt.host import commands
from localsalt.modules.pkg import programs


def is_in_use() -> bool:
    """Whether the command `dnf` is dnf5."""
    return os.path.basename(os.path.realpath(commands.which("dnf") or "dnf")) == "dnf5"


def flag_to_disable_excludes(which: str) -> str:
    """It has no `--disableexcludes`, and its setting says `*` for `all`."""
    return f"--setopt=disable_excludes={'*' if which == 'all' else which}"


def rows(output: str) -> dict[str, list[str]]:
    """The table that `group info` or `environment info` prints. A row may go on for many lines."""
    found: dict[str, list[str]] = {}
    values: list[str] = []
    for title, value in re.findall(r"(?m)^(.*?) : (.*)$", output):
        if title.strip():
            values = found.setdefault(title.strip(), [])
        values.append(value.strip())
    return found


def services_to_restart() -> list[str]:
    """Without `--services`, it would only say whether to reboot."""
    done = commands.run(["dnf", "--quiet", "needs-restarting", "--services"])
    services = re.findall(r"(?m)^(\S+)\.service$", done.stdout)
    if done.retcode and not services:  # the status is also 1 if there are some
        raise programs.failure("dnf needs-restarting", done)
    return services
