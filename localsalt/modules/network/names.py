"""The host's own name."""

from __future__ import annotations

import os
import re
import socket

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.registry import function
from localsalt.host import commands, files
from localsalt.host.grains import resolver
from localsalt.modules.network.addresses import ip_addrs, ip_addrs6


@function
def get_hostname(ctx: Context) -> str:
    """The host's name, as the kernel has it."""
    return socket.gethostname()


@function
def get_fqdn(ctx: Context) -> str:
    """The host's full name, as the resolver has it."""
    return resolver.full_name(socket.gethostname())


@function
def fqdns(ctx: Context) -> dict[str, list[str]]:
    """The names that the host's addresses resolve to."""
    return {"fqdns": resolver.names_of(ip_addrs(ctx) + ip_addrs6(ctx))}


@function
def mod_hostname(ctx: Context, hostname: str) -> bool:
    """Rename the host, now and after a reboot, and replace its old name in /etc/hosts."""
    if not re.fullmatch(r"\w([\w.-]{0,62}\w)?", str(hostname), re.ASCII):
        raise UsageError(f"{hostname!r} is not a valid host name")
    old = (files.read_text("/etc/hostname") or "").strip() or socket.gethostname()
    if ctx.live:
        socket.sethostname(hostname)
    files.write("/etc/hostname", f"{hostname}\n")
    if old != "localhost":  # that name must go on resolving
        _edit("/etc/hosts", rf"^([^#\n]*[ \t]){re.escape(old)}(?=[\s#]|$)", rf"\g<1>{hostname}")
    _edit("/etc/sysconfig/network", r"""^(HOSTNAME=["']?)[^"'\r\n]*""", rf"\g<1>{hostname}")
    if ctx.live and os.path.isdir("/run/systemd/system"):
        commands.run(["systemctl", "try-restart", "systemd-hostnamed.service"])  # it keeps a copy
    ctx.forget_facts()
    return True


def _edit(path: str, pattern: str, replacement: str) -> None:
    old = files.read_text(path) or ""
    new = re.sub(pattern, replacement, old, flags=re.MULTILINE)
    if new != old:
        files.write(path, new)
