"""The engine's networks."""

from __future__ import annotations

from typing import Any

from localsalt.core.context import Context
from localsalt.core.registry import function
from localsalt.modules.docker import _keeping as keeping
from localsalt.modules.docker import _values as values
from localsalt.modules.docker._client import engine
from localsalt.modules.docker._lifecycle import existing
from localsalt.modules.docker._networks import REFUSED, keywords_of
from localsalt.modules.docker._settings import Reading, converted


@function(needs_live=True)
def networks(ctx: Context, names: Any = None, ids: Any = None) -> list[dict[str, Any]]:
    """The networks, or only those with these `names` or `ids`."""
    names, ids = converted("names", values.words, names), converted("ids", values.words, ids)
    with engine(ctx) as api:
        found = api.networks(ids=ids)
    return [network for network in found if not names or network["Name"] in names]


@function(needs_live=True)
def inspect_network(ctx: Context, network_id: str) -> dict[str, Any]:
    """All that the engine says of a network."""
    with engine(ctx) as api:
        return dict(api.inspect_network(network_id))


@function(needs_live=True, refuses=REFUSED)
def create_network(ctx: Context, name: str, *, reading: Reading, **options: Any) -> dict[str, Any]:
    """Make a network, with the arguments of `docker_network.present`."""
    keywords = keywords_of(options, reading)
    with engine(ctx) as api:
        return {"Id": api.create_network(name, **keywords)["Id"], "Name": name}


@function(needs_live=True)
def remove_network(ctx: Context, network_id: str) -> bool:
    """Remove a network that no container uses."""
    keeping.release(ctx, network=network_id)
    with engine(ctx) as api:
        api.remove_network(network_id)
    return True


def dismantle(ctx: Context, name: str) -> None:
    """Take a network's containers off it, and remove it."""
    for container in connected(ctx, name):
        disconnect_container_from_network(ctx, container, name)
    remove_network(ctx, name)


@function(needs_live=True)
def connected(ctx: Context, name: str) -> list[str]:
    """The names of the containers on a network, whether or not they run."""
    network = inspect_network(ctx, name)["Name"]
    everyone = [existing(ctx, each["Id"]) for each in keeping.listed(ctx)]
    return sorted(
        container["Name"].lstrip("/")
        for container in everyone
        if network in (container["NetworkSettings"].get("Networks") or ())
    )


@function(needs_live=True)
def connect_container_to_network(ctx: Context, container: str, net_id: str, **options: Any) -> bool:
    """Join a network, with `aliases`, `links`, `ipv4_address`, `ipv6_address`, `link_local_ips`."""
    keywords = converted(net_id, values.endpoint, options)
    with engine(ctx) as api:
        api.connect_container_to_network(container, net_id, **keywords)
    return True


@function(needs_live=True)
def disconnect_container_from_network(ctx: Context, container: str, network_id: str) -> bool:
    """Take a container off a network."""
    with engine(ctx) as api:
        api.disconnect_container_from_network(container, network_id)
    return True
