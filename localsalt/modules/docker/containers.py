"""Looking at containers, and steering them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from localsalt.core.context import Context
from localsalt.core.registry import function
from localsalt.modules.docker import _keeping as keeping
from localsalt.modules.docker import _lifecycle as lifecycle
from localsalt.modules.docker import _printing as printing
from localsalt.modules.docker._client import engine, look_up
from localsalt.modules.docker._lifecycle import Container, existing, state_of
from localsalt.modules.docker._registries import at_hand
from localsalt.modules.docker._settings import REFUSED, Reading, settings_of


def with_masked_environment(ctx: Context, container: Container) -> Container:
    """Templates get the variables as they are; wherever they are shown, they are masked."""
    for entry in container["Config"].get("Env") or ():
        ctx.secrets.mask_whole(entry)
    return container


@function(needs_live=True)
def exists(ctx: Context, name: str) -> bool:
    """Whether there is such a container."""
    return look_up(ctx, "container", name) is not None


@function(needs_live=True)
def state(ctx: Context, name: str) -> str:
    """`running`, `paused`, `restarting` or `stopped`."""
    return str(state_of(existing(ctx, name)))


@function(needs_live=True)
def inspect_container(ctx: Context, name: str) -> dict[str, Any]:
    """All that the engine says of a container. Its environment is masked in the output."""
    return with_masked_environment(ctx, existing(ctx, name))


@function(needs_live=True)
def list_containers(ctx: Context, all_: bool = False) -> list[str]:
    """The names of the running containers, or of `all`."""
    listed = ps(ctx, all_=all_).values()
    return sorted(
        name.lstrip("/") for each in listed for name in each["Names"] if name.count("/") < 2
    )


@function(needs_live=True)
def ps(
    ctx: Context, filters: Any = None, all_: bool = False, verbose: bool = False
) -> dict[str, Any]:
    """The running containers, or `all`, by id. With `verbose`, each has its `Info`."""
    with engine(ctx) as api:
        listed = api.containers(all=all_, filters=filters)
    found = {each.pop("Id"): each for each in listed if not keeping.is_kept(each)}
    for identity, each in found.items():
        each["Time_Created_Epoch"] = each.pop("Created")
        if verbose:
            each["Info"] = inspect_container(ctx, identity)
    return found


@function(needs_live=True)
def pid(ctx: Context, name: str) -> int:
    """The id of a container's first process on the host; 0 if it is stopped."""
    return int(existing(ctx, name)["State"]["Pid"])


@function(needs_live=True)
def port(ctx: Context, name: str, private_port: str | None = None) -> dict[str, Any]:
    """Where a container's ports are published; only `private_port`, such as 80 or `53/udp`."""
    ports = existing(ctx, name)["NetworkSettings"].get("Ports") or {}
    return {key: ports[key] for key in ports if private_port in (None, key, key.partition("/")[0])}


@function(needs_live=True, returns_output=True)
def logs(
    ctx: Context,
    name: str,
    stdout: bool = True,
    stderr: bool = True,
    timestamps: bool = False,
    tail: Any = "all",
    since: int | None = None,
) -> str:
    """What a container has printed: its last `tail` lines, or those `since` a Unix time."""
    streams = {"stdout": stdout, "stderr": stderr, "timestamps": timestamps}
    with engine(ctx) as api:
        printed = printing.log_of(ctx, api, name, **streams, tail=tail, since=since)
    return printed.text(errors="replace")


@function(needs_live=True)
def top(ctx: Context, name: str) -> list[dict[str, str]]:
    """The processes of a container."""
    with engine(ctx) as api:
        table = api.top(name)
    return [dict(zip(table["Titles"], row, strict=False)) for row in table["Processes"]]


@function(needs_live=True, refuses=REFUSED)
def create(
    ctx: Context,
    image: str,
    name: str | None = None,
    start: bool = False,
    *,
    reading: Reading,
    client_timeout: float | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Make a container, with the arguments of `docker_container.running`."""
    settings = settings_of(options, reading)
    at_hand(ctx, image, client_timeout)
    if name:
        keeping.note_container(ctx, name)
    made = lifecycle.create(ctx, name, image, settings)
    name = lifecycle.name_of(existing(ctx, made))
    if start:
        with engine(ctx) as api:
            api.start(made)
    return {"Id": made, "Name": name}


def _steer(ctx: Context, name: str, act: Callable[[Any, Container], object]) -> dict[str, Any]:
    before = existing(ctx, name)
    keeping.note_container(ctx, name)
    with engine(ctx) as api:
        act(api, before)
    after = look_up(ctx, "container", before["Id"])
    return {"result": True, "state": {"old": state_of(before), "new": state_of(after)}}


@function(needs_live=True)
def start(ctx: Context, name: str) -> dict[str, Any]:
    """Start a container."""
    return _steer(ctx, name, lambda api, _: api.start(name))


@function(needs_live=True)
def stop(ctx: Context, name: str, timeout: int | None = None) -> dict[str, Any]:
    """Stop a container. It is killed after `timeout` seconds, or else its `stop_timeout` or 10."""
    return _steer(ctx, name, lambda _, container: lifecycle.stop(ctx, container, timeout))


@function(needs_live=True)
def restart(ctx: Context, name: str, timeout: int = 10) -> dict[str, Any]:
    """Stop a container, within `timeout` seconds, and start it again."""
    return _steer(ctx, name, lambda api, _: api.restart(name, timeout)) | {"restarted": True}


@function(needs_live=True)
def kill(ctx: Context, name: str) -> dict[str, Any]:
    """Kill a container's processes."""
    return _steer(ctx, name, lambda api, _: api.kill(name))


@function(needs_live=True, aliases=["freeze"])
def pause(ctx: Context, name: str) -> dict[str, Any]:
    """Freeze a container's processes."""
    return _steer(ctx, name, lambda api, _: api.pause(name))


@function(needs_live=True, aliases=["unfreeze"])
def unpause(ctx: Context, name: str) -> dict[str, Any]:
    """Let a paused container go on."""
    return _steer(ctx, name, lambda api, _: api.unpause(name))


@function(needs_live=True)
def signal(ctx: Context, name: str, signal: str) -> bool:
    """Send a signal, such as `SIGHUP`, to a container's first process."""
    with engine(ctx) as api:
        api.kill(name, signal)
    return True


@function(needs_live=True)
def rename(ctx: Context, name: str, new_name: str) -> bool:
    """Give a container another name."""
    with engine(ctx) as api:
        api.rename(existing(ctx, name)["Id"], new_name)
    return True


@function(needs_live=True)
def rm(
    ctx: Context,
    name: str,
    force: bool = False,
    volumes: bool = False,
    stop: bool = False,
    timeout: int | None = None,
) -> list[str]:
    """Remove a container, and return its id. A running one needs `stop`, or `force` to kill it.

    With `volumes`, its unnamed volumes go too.
    """
    container = existing(ctx, name)
    keeping.note_container(ctx, name)
    if stop:
        lifecycle.stop(ctx, container, timeout)
    if look_up(ctx, "container", container["Id"]):
        with engine(ctx) as api:
            api.remove_container(container["Id"], v=volumes, force=force)
    return [container["Id"]]
