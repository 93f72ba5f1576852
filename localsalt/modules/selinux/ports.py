"""The SELinux types of ports."""

from __future__ import annotations

import re
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.registry import function
from localsalt.modules.selinux import semanage

_PORT = re.compile(r"(tcp|udp|sctp|dccp)/(\d+)(?:-(\d+))?")


def parse(name: str, protocol: str | None, port: str | None) -> tuple[str, str]:
    """The protocol, and the port or range as semanage lists it."""
    found = _PORT.fullmatch(name) or _PORT.fullmatch(f"{protocol}/{port}")
    if found:
        first, last = int(found[2]), int(found[3] or found[2])
        if 0 < first <= last < 1 << 16:
            return found[1], str(first) if first == last else f"{first}-{last}"
    raise UsageError(f"{name!r} names no port; write tcp/8080, or give protocol and port")


def rule(ctx: Context, protocol: str, port: str, only_local: bool = False) -> dict[str, str] | None:
    """The rule for just this port or range. A local one overrides the policy's own."""
    for is_local in (True,) if only_local else (True, False):
        for line in semanage.listed(ctx, "port", is_local):
            words = line.replace(",", " ").split()
            if words[1:2] == [protocol] and port in words[2:]:
                return {"sel_type": words[0], "protocol": protocol, "port": ", ".join(words[2:])}
    return None


@function(needs_live=True)
def port_get_policy(
    ctx: Context,
    name: str,
    sel_type: str | None = None,
    protocol: str | None = None,
    port: str | None = None,
) -> dict[str, str] | None:
    """The rule for a port such as `tcp/8080`; None if it has none, or none of `sel_type`."""
    found = rule(ctx, *parse(name, protocol, port))
    return found if found and sel_type in (None, found["sel_type"]) else None


@function(aliases=["port_modify_policy"], needs_live=True)
def port_add_policy(
    ctx: Context,
    name: str,
    sel_type: str | None = None,
    protocol: str | None = None,
    port: str | None = None,
    sel_range: str | None = None,
) -> dict[str, Any]:
    """Give a port a type, in place of any that it has."""
    protocol, port = parse(name, protocol, port)
    if not sel_type:
        raise UsageError(f"the rule for {protocol}/{port} needs a sel_type")
    action = "modify" if rule(ctx, protocol, port) else "add"
    return semanage.edit(ctx, "port", action, port, proto=protocol, type=sel_type, range=sel_range)


@function(needs_live=True)
def port_delete_policy(
    ctx: Context, name: str, protocol: str | None = None, port: str | None = None
) -> dict[str, Any]:
    """Delete a rule that was added for a port."""
    protocol, port = parse(name, protocol, port)
    return semanage.edit(ctx, "port", "delete", port, proto=protocol)
