"""What becomes of a container that is replaced or removed.

It is stopped and renamed, so that it can be brought back as it was and with no network. No image
and no volume is removed.
"""

from __future__ import annotations

import time

from localsalt.core.context import Context
from localsalt.modules.docker import _lifecycle as lifecycle
from localsalt.modules.docker._client import EngineError, engine, look_up
from localsalt.modules.docker._comparing import endpoints
from localsalt.modules.docker._lifecycle import Container, name_of, state_of


def set_aside(ctx: Context, earlier: Container, timeout: int | None = None) -> None:
    """Stop a container, and free its name."""
    lifecycle.stop(ctx, earlier, timeout)
    if look_up(ctx, "container", earlier["Id"]):  # with `auto_remove` it has gone
        with engine(ctx) as api:
            api.rename(earlier["Id"], f"{name_of(earlier)}.localsalt-{earlier['Id'][:12]}")


def bring_back(ctx: Context, earlier: Container) -> None:
    """Undo `set_aside`, however far it has come. The name must be free, or still its own."""
    name, identity = name_of(earlier), earlier["Id"]
    now = look_up(ctx, "container", identity)
    if now is None:
        body = earlier["Config"] | {"Image": earlier["Image"], "HostConfig": earlier["HostConfig"]}
        usual = earlier["HostConfig"]["NetworkMode"] in ("default", "bridge")
        networks = endpoints(earlier)
        for own in ("bridge", "podman") if usual else ():
            networks.pop(own, None)
        identity = lifecycle.create_as(ctx, name, body, networks)
    with engine(ctx) as api:
        if now and name_of(now) != name:
            api.rename(identity, name)
    if state_of(earlier) != "stopped" and state_of(now) in ("stopped", None):
        _start_once_its_ports_are_free(ctx, identity)


def _start_once_its_ports_are_free(ctx: Context, identity: str) -> None:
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
    """The state that has set it aside no longer needs it.

    To keep it longer, mind that the engine starts a stopped container at its own next start if
    its restart policy is `always`.
    """
    lifecycle.remove(ctx, earlier["Id"])
