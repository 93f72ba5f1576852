"""The services that still run code which an upgrade has replaced."""

from __future__ import annotations

import re

from localsalt.core.context import Context
from localsalt.core.errors import HostError
from localsalt.core.registry import function
from localsalt.host import commands, files
from localsalt.modules.pkg import dnf5
from localsalt.modules.pkg.provider import family


@function(lenient=True, needs_live=True)
def services_need_restart(ctx: Context) -> list[str]:
    """The services that use files which a package has since replaced.

    With apt it needs `checkrestart`, from debian-goodies; with dnf, its `needs-restarting` plug-in.
    """
    found = _by_checkrestart() if family(ctx) == "Debian" else _by_dnf()
    return sorted(set(found))


def _by_checkrestart() -> list[str]:
    if not commands.which("checkrestart"):
        raise HostError("this needs checkrestart: install the package debian-goodies")
    said = commands.check(["checkrestart", "--machine", "--package"])
    return re.findall(r"(?m)^SERVICE:([^,\n]+)", said)


def _by_dnf() -> list[str]:
    if dnf5.is_in_use():
        return dnf5.services_to_restart()
    said = commands.check(["dnf", "--quiet", "needs-restarting"])
    services = []
    for pid in re.findall(r"(?m)^\s*([0-9]+)\s*:", said):
        groups = files.read_text(f"/proc/{pid}/cgroup") or ""  # it may have ended since
        services += re.findall(r"/([^/\n]+)\.service\b", groups)[:1]
    return services
