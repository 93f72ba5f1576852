"""Networks of Docker or Podman.

Arguments:
    name: The network's name.
"""

from __future__ import annotations

import ipaddress
from typing import Any

from localsalt.core.context import Context
from localsalt.core.outcome import Changes, Converged, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Text, Undo, nothing
from localsalt.modules.docker import _keeping as keeping
from localsalt.modules.docker._client import EngineError, engine, look_up
from localsalt.modules.docker._comparing import LABEL, endpoints, is_sealed, label_for, seals_in
from localsalt.modules.docker._lifecycle import existing, name_of
from localsalt.modules.docker._networks import REFUSED, REPORTED_AS, as_keywords, keywords_of
from localsalt.modules.docker._settings import Reading
from localsalt.modules.docker.networks import connected, dismantle, inspect_network
from localsalt.states._docker import asking, subjects

Network = dict[str, Any]  # as the engine reports it
Members = dict[str, dict[str, Any]]  # how each container has joined, by its name


def _checked(ctx: Context, reading: Reading, **options: Any) -> list[Text]:
    """Raise for a bad argument, in `check` as in a run. A plan has no text to show."""
    keywords_of(options, reading)
    return []


@state(
    manages=nothing,
    undo=Undo.CONTAINERS,
    in_image=InImage.NEEDS_LIVE,
    content=_checked,
    refuses=REFUSED,
)
def present(
    ctx: Context,
    name: str,
    containers: Any = None,
    reconnect: bool = True,
    *,
    reading: Reading,
    **options: Any,
) -> Outcome:
    """Have a network.

    One whose settings differ is replaced, and its containers join the new one. If that fails, the
    old one is made again.

    Arguments:
        containers: A list of containers that must be on it.
        reconnect: Keep the other containers that are on it, also when it is replaced. With False,
            it has only `containers`.
        driver: Its driver, such as `bridge` or `macvlan`.
        driver_opts: Options for the driver, as a mapping or a list of `name=value`. Also called
            `driver_opt` or `options`.
        subnet: Its subnet, such as `10.9.0.0/24`.
        gateway: The address of the gateway in that subnet.
        iprange: The part of that subnet from which containers get addresses. Also called
            `ip_range`.
        aux_addresses: Addresses in that subnet that no container gets, as a list of `name=address`.
            Also called `aux_address`.
        ipam_pools: A list of mappings, each with a `subnet` and any of the three above, for a
            network with several subnets.
        ipam_driver: The driver that hands out addresses.
        ipam_opts: Options for that driver.
        enable_ipv6: Give it IPv6. Also called `ipv6`.
        internal: Give it no route to the outside.
        labels: Labels, as a mapping or a list of `name=value`.
        attachable: In a swarm, let single containers join it.
        ingress: In a swarm, make it the network that routes published ports.
        scope: `local`, `global` or `swarm`.
        check_duplicate: Have the engine refuse a second network of this name. By default it does.
        ...: Refused: any other argument is an error.
    """
    _checked(ctx, reading, **options)
    keywords = keywords_of(options, reading)
    listed = [] if containers is None else subjects(name, "containers", containers)
    asked = _flat(keywords)

    def look() -> Outcome:
        old = look_up(ctx, "network", name)
        if old is None:
            newcomers: Members = {each: {} for each in listed}
            changes: Changes = {"created": True} | ({"connected": listed} if listed else {})
            action = f"create the network {name}"
            return Pending(
                changes, lambda: _create_as_asked(ctx, name, keywords, newcomers), action
            )

        differing = _differences(ctx, old, asked)
        members = _members(ctx, name) if differing or containers is not None else {}
        names = [_name(ctx, each) for each in listed]
        wanted = {each: members.get(each, {}) for each in [*(members if reconnect else ()), *names]}
        joining: Members = {each: {} for each in wanted if each not in members}
        leaving = [each for each in members if each not in wanted]
        changes = {name: differing, "connected": list(joining), "disconnected": leaving}
        changes = {key: value for key, value in changes.items() if value}
        if differing:
            return Pending(
                changes | {"recreated": True},
                lambda: _replace(ctx, old, members, keywords, wanted),
                f"replace the network {name}",
            )
        if not changes:
            return Converged(f"The network {name} is as it should be")

        def regroup() -> None:
            _join(ctx, name, joining)
            _leave(ctx, name, leaving)

        return Pending(changes, regroup, f"change the containers on {name}")

    return asking(look)


@state(manages=nothing, undo=Undo.CONTAINERS, in_image=InImage.NEEDS_LIVE)
def absent(ctx: Context, name: str) -> Outcome:
    """Have no such network. Its containers are taken off it first."""

    def look() -> Outcome:
        if look_up(ctx, "network", name) is None:
            return Converged(f"The network {name} is absent")
        members = connected(ctx, name)
        changes = {"removed": True} | ({"disconnected": members} if members else {})
        return Pending(changes, lambda: _remove(ctx, name), f"remove the network {name}")

    return asking(look)


def _flat(keywords: dict[str, Any]) -> dict[str, Any]:
    """Each single setting of a network under a name of its own, such as `labels:team`."""
    found = {key: keywords.get(key) for key in REPORTED_AS}
    ipam = found.pop("ipam") or {}
    groups = {key: found.pop(key) for key in ("labels", "options")}
    groups["ipam_opts"] = ipam.get("Options")
    if ipam.get("Driver") != "default":
        found["ipam_driver"] = ipam.get("Driver")
    # An engine may report the pools in another order, but keeps it within one version of IP.
    for version in (4, 6):
        pools = [
            pool
            for pool in ipam.get("Config") or ()
            if ipaddress.ip_network(pool["Subnet"], strict=False).version == version
        ]
        groups |= {f"ipv{version}:{place}": pool for place, pool in enumerate(pools)}
    found = {key: value for key, value in found.items() if value}
    for group, entries in groups.items():
        found |= {f"{group}:{key}": value for key, value in (entries or {}).items()}
    return found


def _differences(ctx: Context, old: Network, asked: dict[str, Any]) -> Changes:
    reported = _flat(as_keywords(old))
    sealed = seals_in(old.get("Labels")) or {}
    # These two are never the engine's own choice, and `bridge` always is.
    keys = {*asked, *sealed, "internal", "enable_ipv6"}
    keys -= {key for key in asked if is_sealed(ctx, sealed.get(key), key, asked[key])}
    if "driver" not in asked and reported.get("driver") == "bridge":
        del reported["driver"]
    return {
        key: {"old": reported.get(key), "new": asked.get(key)}
        for key in sorted(keys)
        if reported.get(key) != asked.get(key) and not _is_implied(key, asked)
    }


def _is_implied(key: str, asked: dict[str, Any]) -> bool:
    return key == "enable_ipv6" and key not in asked and "ipv6:0:Subnet" in asked


def _name(ctx: Context, container: str) -> str:
    """A container's name, also for its id. In a dry run it may not be there yet."""
    found = look_up(ctx, "container", container)
    return name_of(found) if found else container


def _members(ctx: Context, name: str) -> Members:
    return {each: endpoints(existing(ctx, each))[name] for each in connected(ctx, name)}


def _create_as_asked(ctx: Context, name: str, keywords: dict[str, Any], members: Members) -> None:
    asked = _flat(keywords)
    labels = keywords.get("labels", {}) | {LABEL: label_for(ctx, asked)}
    _create(ctx, name, keywords | {"labels": labels}, members)
    reported = _flat(as_keywords(inspect_network(ctx, name)))
    if lacking := sorted(asked.keys() - reported.keys()):
        ctx.warn(f"the engine may have ignored these for the network {name}: {', '.join(lacking)}")


def _create(ctx: Context, name: str, keywords: dict[str, Any], members: Members) -> None:
    keeping.note_network(ctx, name)
    with engine(ctx) as api:
        api.create_network(name, **keywords)
    _join(ctx, name, members)


def _join(ctx: Context, name: str, members: Members) -> None:
    with engine(ctx) as api:
        for container, options in members.items():
            keeping.note_container(ctx, container)
            api.connect_container_to_network(container, name, **options)


def _leave(ctx: Context, name: str, containers: list[str]) -> None:
    with engine(ctx) as api:
        for container in containers:
            keeping.note_container(ctx, container)
            api.disconnect_container_from_network(container, name)


def _remove(ctx: Context, name: str) -> None:
    if name in ("bridge", "host", "none", "podman"):
        raise EngineError(f"the network {name} is the engine's own, and cannot be changed")
    keeping.note_network(ctx, name)
    dismantle(ctx, name)


def _replace(
    ctx: Context, old: Network, members: Members, keywords: dict[str, Any], wanted: Members
) -> None:
    name = old["Name"]
    _remove(ctx, name)
    try:
        _create_as_asked(ctx, name, keywords, _fitting(wanted, keywords))
    except EngineError as error:
        if look_up(ctx, "network", name):
            _remove(ctx, name)
        _create(ctx, name, as_keywords(old), members)
        raise EngineError(f"cannot replace {name}: {error}; the old one is back") from None


def _fitting(members: Members, keywords: dict[str, Any]) -> Members:
    """`members`, less the fixed addresses that are in none of the new subnets."""
    pools = keywords.get("ipam", {}).get("Config", ())
    subnets = [ipaddress.ip_network(pool["Subnet"], strict=False) for pool in pools]

    def fits(key: str, value: Any) -> bool:
        is_address = key in ("ipv4_address", "ipv6_address")
        return not is_address or any(ipaddress.ip_address(value) in subnet for subnet in subnets)

    return {
        container: {key: value for key, value in options.items() if fits(key, value)}
        for container, options in members.items()
    }
