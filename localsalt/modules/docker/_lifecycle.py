"""Creates, starts and stops one container."""

from __future__ import annotations

import time
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.modules.docker._client import EngineError, NotFoundError, engine, look_up
from localsalt.modules.docker._comparing import LABEL, label_for
from localsalt.modules.docker._settings import NETWORKS, SECTIONS, Settings

Container = dict[str, Any]  # as the engine reports it
_GRACE = 10  # seconds between the signal to stop and the kill, as in Docker


def state_of(container: Container | None) -> str | None:
    """`running`, `paused`, `restarting` or `stopped`; None for no container."""
    if container is None:
        return None
    for word in ("Paused", "Restarting", "Running"):
        if container["State"].get(word):
            return word.lower()
    return "stopped"


def name_of(container: Container) -> str:
    return str(container["Name"]).lstrip("/")


def existing(ctx: Context, name: str) -> Container:
    container = look_up(ctx, "container", name)
    if container is None:
        raise NotFoundError(f"there is no container {name}")
    return container


def create(
    ctx: Context,
    name: str | None,
    image: str,
    settings: Settings,
    volumes: dict[str, str] | None = None,
) -> str:
    """Make a container from an image that is at hand, and return its id.

    It also gets the `volumes`, by path. They do not count among its settings.
    """
    config = {key: value for key, value in settings.items() if SECTIONS.get(key) == "Config"}
    host = {key: value for key, value in settings.items() if SECTIONS.get(key) == "HostConfig"}
    if volumes:
        host["Mounts"] = [
            {"Type": "volume", "Source": volume, "Target": path} for path, volume in volumes.items()
        ]
    config["Image"] = image
    config["Labels"] = config.get("Labels", {}) | {LABEL: label_for(ctx, settings)}
    return create_as(ctx, name, config | {"HostConfig": host}, settings.get(NETWORKS, {}))


def create_as(
    ctx: Context, name: str | None, body: dict[str, Any], networks: dict[str, dict[str, Any]]
) -> str:
    """Make a container from the API's own request, joined to `networks`. Returns its id."""
    further = dict(networks)
    with engine(ctx) as api:
        # A request can name only one network.
        first = body["HostConfig"].get("NetworkMode") or next(iter(networks), None)
        if first in networks:
            joined = {first: api.create_endpoint_config(**further.pop(first))}
            body = body | {
                "HostConfig": body["HostConfig"] | {"NetworkMode": first},
                "NetworkingConfig": api.create_networking_config(joined),
            }
        made = str(api.create_container_from_config(body, name)["Id"])
        try:
            for network, options in further.items():
                api.connect_container_to_network(made, network, **options)
        except BaseException:
            api.remove_container(made)
            raise
    return made


def start(ctx: Context, name: str) -> None:
    """Have a container run. Raises if it ends within `docker.settle` seconds."""
    settle = ctx.call("config.get", "docker.settle", 1)
    if not isinstance(settle, int | float):
        raise UsageError(f"docker.settle is a number of seconds, not {settle!r}")
    with engine(ctx) as api:
        api.start(name)
    deadline = time.monotonic() + settle
    first = now = look_up(ctx, "container", name)
    while first and now and state_of(now) == "running":
        if now["State"]["StartedAt"] != first["State"]["StartedAt"]:
            break
        if time.monotonic() >= deadline:
            return
        time.sleep(0.1)
        now = look_up(ctx, "container", name)
    status = f", with status {now['State']['ExitCode']}" if now else ""
    raise EngineError(f"it has ended right after its start{status}")


def stop(ctx: Context, container: Container, timeout: int | None = None) -> None:
    """Stop a container, even a paused one. It is killed after `timeout` seconds."""
    if state_of(container) == "stopped":
        return
    if timeout is None:  # Podman reports 0 where nothing was asked for, and would kill at once
        timeout = container["Config"].get("StopTimeout") or _GRACE
    with engine(ctx) as api:
        if state_of(container) == "paused":
            api.unpause(container["Id"])
        api.stop(container["Id"], int(timeout))
    if container["HostConfig"].get("AutoRemove"):
        _await_removal(ctx, container["Id"])


def _await_removal(ctx: Context, identity: str) -> None:
    deadline = time.monotonic() + 60
    while look_up(ctx, "container", identity) and time.monotonic() < deadline:
        time.sleep(0.1)


def remove(ctx: Context, name: str, volumes: bool = False) -> None:
    """Remove a container if it is there. Its volumes stay, unless `volumes` says otherwise."""
    if container := look_up(ctx, "container", name):
        stop(ctx, container)
    if container and look_up(ctx, "container", container["Id"]):
        with engine(ctx) as api:
            api.remove_container(container["Id"], v=volumes, force=True)
