"""Checks new arguments against what is declared already, for the states and functions alike."""

from __future__ import annotations

from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.modules.ip import arguments, declared, values
from localsalt.modules.ip.arguments import Interface, System
from localsalt.modules.ip.change import Change


def for_interface(ctx: Context, name: str, given: Interface) -> Change:
    own = arguments.link(name, given)
    change = Change(ctx, declared.read().with_interface(name, given), name)
    link = change.new.get(name)
    if link is None and own.master not in ctx.run.planned.get("network", ()):
        raise UsageError(f"{own.master} needs a network.managed state")
    if link and link.master and own.is_addressed:
        if not own.master:
            advice = f"take it out of {link.master}, or give that `enabled: false`"
            raise UsageError(f"{name} is a port, and so can have no address: {advice}")
        ctx.warn(f"{name} is a port of {link.master}, so it does not use DHCP itself")
    return change


def for_routes(ctx: Context, name: str, routes: Any) -> Change:
    wanted = arguments.routes(routes)
    change = Change(ctx, declared.read().with_routes(name, routes), name)
    link = change.new.get(name)
    if link is None:
        raise UsageError(f"{name} needs a network.managed state that runs first")
    for route in wanted:
        if not link.is_addressed:
            raise UsageError(f"{name} has no address, and so can have no routes")
        if route.via:
            arguments.check_gateway(link, route.via)
    return change


def for_system(ctx: Context, given: System, retain: bool) -> Change:
    if given.gatewaydev is not None:
        values.link_name("gatewaydev", given.gatewaydev)
    change = Change(ctx, declared.read().with_system(given, retain))
    if given.gatewaydev and not change.declared.system.get("gateway"):
        raise UsageError("gatewaydev needs a gateway")
    # This state often comes first, and then the links' own states take its values up.
    own_name = (ctx.low or {}).get("name")
    if any(name != own_name for name in ctx.run.planned.get("network", ())):
        return change
    if lack := unused(change, given):
        raise UsageError(lack)
    return change


def unused(change: Change, given: System) -> str | None:
    """Says which of the system's values no link has taken up, if any."""
    links = change.new.values()
    if given.gateway is not None:
        gateway = values.address("gateway", given.gateway)
        if not any(gateway in link.gateways for link in links):
            return f"the gateway {given.gateway} needs a managed link in its subnet, with no other"
    if given.search and not any(link.search for link in links):
        return "search needs a managed link with an address"
    return None
