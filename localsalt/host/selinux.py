"""SELinux's mode and booleans in the running kernel, and its config file."""

from __future__ import annotations

import os
import re

from localsalt.core.errors import HostError
from localsalt.host import files

CONFIG = "/etc/selinux/config"
ENFORCING, PERMISSIVE, DISABLED = "Enforcing", "Permissive", "Disabled"
_ENFORCE = f"{files.SELINUX}/enforce"
_BOOLEANS = f"{files.SELINUX}/booleans"


def mode() -> str:
    if not files.has_selinux():
        return DISABLED
    return ENFORCING if files.read_text(_ENFORCE) == "1" else PERMISSIVE


def enforce(enforcing: bool) -> None:
    try:
        with open(_ENFORCE, "w") as stream:
            stream.write("1" if enforcing else "0")
    except OSError as error:
        raise HostError(f"cannot change SELinux's mode: {error.strerror}") from None


def require_on() -> None:
    if not files.has_selinux():
        raise HostError("SELinux is off on this host")


def booleans() -> dict[str, str]:
    """`on` or `off`, by name."""
    require_on()
    # Each file holds the value in force, and then one that is not yet committed.
    values = {name: files.read_text(f"{_BOOLEANS}/{name}") or "" for name in os.listdir(_BOOLEANS)}
    return {name: "on" if value.startswith("1") else "off" for name, value in values.items()}


def setting(key: str) -> str | None:
    """A value from the config file."""
    found = _line(key).search(files.read_text(CONFIG) or "")
    return found[1].strip("\"'") if found else None


def mode_at_boot() -> str | None:
    return (setting("SELINUX") or "").capitalize() or None


def set_mode_at_boot(wanted: str) -> None:
    text = files.read_text(CONFIG)
    if text is None:
        raise HostError(f"there is no {CONFIG}; install a policy first")
    line = f"SELINUX={wanted.lower()}"
    edited, count = _line("SELINUX").subn(line, text)
    files.write(CONFIG, edited if count else f"{line}\n{text}")


def _line(key: str) -> re.Pattern[str]:
    return re.compile(rf"^[ \t]*{key}=[ \t]*(\S*)", re.MULTILINE)
