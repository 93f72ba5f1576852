"""What becomes of a container that is replaced or removed.

It is stopped and renamed, so that it can be brought back as it was and with no network. No image
and no volume is removed.
"""

from __future__ import annotations

import contextlib
import os
import time
from typing import Any

from localsalt.core.context import Context
from localsalt.modules.docker import _keeping as keeping
from localsalt.modules.docker import _lifecycle as lifecycle
from localsalt.modules.docker._client import EngineError, engine, look_up
from localsalt.modules.docker._comparing import SHARED, endpoints
from localsalt.modules.docker._lifecycle import Container, name_of, state_of

ENGINES_OWN = frozenset(("bridge", "podman"))  # networks


def set_aside(ctx: Context, earlier: Container, timeout: int | None = None) -> None:
    """Stop a container, and free its name."""
    lifecycle.stop(ctx, earlier, timeout)
    if look_up(ctx, "container", earlier["Id"]):  # with `auto_remove` it has gone
        with engine(ctx) as api:
            api.rename(earlier["Id"], aside_name(name_of(earlier), earlier["Id"]))


def aside_name(name: str, identity: str) -> str:
    return f"{name}.localsalt-{identity[:12]}"


def bring_back(ctx: Context, earlier: Container) -> None:
    """Undo `set_aside` and `keep_stopped`. The name must be free, or still its own."""
    name, identity = name_of(earlier), earlier["Id"]
    now = look_up(ctx, "container", identity)
    if now is None:
        identity = make_again(ctx, earlier)
    with engine(ctx) as api:
        if now and name_of(now) != name:
            api.rename(identity, name)
        policy = earlier["HostConfig"].get("RestartPolicy")
        if now and now["HostConfig"].get("RestartPolicy") != policy:
            api.update_container(identity, restart_policy=policy)
    if state_of(earlier) != "stopped" and state_of(now) in ("stopped", None):
        start_once_its_ports_are_free(ctx, identity)


def make_again(ctx: Context, earlier: Container) -> str:
    """Create a container as it was, with its image and its unnamed volumes. Returns the new id."""
    config = dict(earlier["Config"])
    if (look_up(ctx, "image", config["Image"]) or {}).get("Id") != earlier["Image"]:
        config["Image"] = earlier["Image"]
    # The engine reports these as it has filled them in, and would refuse to be asked for them.
    mode, uts = earlier["HostConfig"]["NetworkMode"], earlier["HostConfig"].get("UTSMode")
    if mode.startswith("container:"):
        config |= {"Hostname": "", "ExposedPorts": None}
    if uts == "host" or config.get("Hostname") == earlier["Id"][:12]:
        config["Hostname"] = ""
    networks = endpoints(earlier)
    if (
        earlier["HostConfig"]["NetworkMode"] in ("default", "bridge")
        and networks.keys() & ENGINES_OWN
    ):
        networks = {name: networks[name] for name in networks if name not in ENGINES_OWN}
    host = earlier["HostConfig"] | {"Mounts": _mounts(ctx, earlier)}
    host["Ulimits"] = [  # Podman reports `nofile` as `RLIMIT_NOFILE`
        limit | {"Name": limit["Name"].removeprefix("RLIMIT_").lower()}
        for limit in host.get("Ulimits") or ()
    ]
    return lifecycle.create_as(ctx, name_of(earlier), config | {"HostConfig": host}, networks)


def _mounts(ctx: Context, earlier: Container) -> list[dict[str, Any]]:
    """Its `Mounts`, with each unnamed volume under the name that the engine has given it."""
    host = earlier["HostConfig"]
    mounts = {mount["Target"]: mount for mount in host.get("Mounts") or ()}
    bound = [
        os.path.normpath(bind.split(":")[1]) for bind in host.get("Binds") or () if ":" in bind
    ]
    for used in earlier["Mounts"]:
        target = used["Destination"]
        if (
            used["Type"] == "volume"
            and target not in bound
            and look_up(ctx, "volume", used["Name"])
        ):
            mount = mounts.get(target) or {"Target": target, "ReadOnly": not used["RW"]}
            mounts[target] = mount | {"Type": "volume", "Source": used["Name"]}
    return list(mounts.values())


def start_once_its_ports_are_free(ctx: Context, identity: str) -> None:
    # Podman 4 holds the ports of a container that has failed to start, until its garbage collector
    # runs. That is at least every two minutes.
    deadline = time.monotonic() + 150
    while True:
        try:
            with engine(ctx) as api:
                api.start(identity)
            return
        except EngineError as error:
            is_podmans = "cannot listen on" in str(error) and "already in use" in str(error)
            if not is_podmans or time.monotonic() > deadline:
                raise
        time.sleep(0.2)


def let_go(ctx: Context, earlier: Container) -> None:
    """Remove what was set aside. During a trial it stays, if it can be kept from starting."""
    if keeping.is_on_trial() and keep_stopped(ctx, earlier):
        return
    try:
        lifecycle.remove(ctx, earlier["Id"])
    except EngineError:
        # Podman refuses until the sharer has been replaced too. A later run removes it.
        if not is_shared(ctx, earlier):
            raise


def is_shared(ctx: Context, earlier: Container) -> bool:
    """Whether another container is set up to use its network, processes or shared memory."""
    others = filter(None, (look_up(ctx, "container", it["Id"]) for it in keeping.listed(ctx)))
    modes = [other["HostConfig"].get(key) for other in others for key in SHARED]
    return f"container:{earlier['Id']}" in modes


def keep_stopped(ctx: Context, earlier: Container) -> bool:
    """Take away the policy `always`, by which a boot starts it. Returns whether that worked."""

    def starts_by_itself() -> bool:
        now = look_up(ctx, "container", earlier["Id"])
        return bool(now and (now["HostConfig"].get("RestartPolicy") or {}).get("Name") == "always")

    if starts_by_itself():
        with contextlib.suppress(EngineError), engine(ctx) as api:  # Podman 4 cannot
            api.update_container(earlier["Id"], restart_policy={"Name": "no"})
    return not starts_by_itself()


def retire(ctx: Context, earlier: Container) -> None:
    """Remove a container, so that a rollback can bring it back."""
    keeping.note_container(ctx, name_of(earlier))
    set_aside(ctx, earlier)
    let_go(ctx, earlier)
