"""What becomes of a container that is replaced or removed.

It is stopped and renamed, so that it can be brought back as it was and with no network. No image
and no volume is removed.
"""

from __future__ import annotations

from localsalt.core.context import Context
from localsalt.modules.docker import _lifecycle as lifecycle
from localsalt.modules.docker._client import engine, look_up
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
            api.start(identity)


def let_go(ctx: Context, earlier: Container) -> None:
    """The state that has set it aside no longer needs it.

    To keep it longer, mind that the engine starts a stopped container at its own next start if
    its restart policy is `always`.
    """
    lifecycle.remove(ctx, earlier["Id"])
