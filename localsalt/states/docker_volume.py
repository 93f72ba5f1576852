"""Volumes of Docker or Podman.

Arguments:
    name: The volume's name.
"""

from __future__ import annotations

from typing import Any

from localsalt.core.context import Context
from localsalt.core.outcome import Changes, Converged, Failed, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules.docker import _values as values
from localsalt.modules.docker._client import look_up
from localsalt.modules.docker._settings import converted
from localsalt.modules.docker.volumes import create_volume, remove_volume
from localsalt.states._docker import asking


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.NEEDS_LIVE)
def present(
    ctx: Context, name: str, driver: str | None = None, driver_opts: Any = None, force: bool = False
) -> Outcome:
    """Have a volume.

    Arguments:
        driver: Its driver. A volume that has another one fails the state.
        driver_opts: Options for the driver of a new volume. They cannot be changed, so other ones
            only get a warning.
        force: Replace a volume that has another driver. Its data is lost.
    """
    force = converted("force", values.flag, force or False)  # a template may give the text `False`
    options = converted("driver_opts", values.pairs, driver_opts)

    def create() -> None:
        create_volume(ctx, name, driver, options)

    def replace() -> None:
        remove_volume(ctx, name)
        create()

    def look() -> Outcome:
        old = look_up(ctx, "volume", name)
        changes: Changes = {"created": {"Name": name, "Driver": driver or "local"}}
        if old is None:
            return Pending(changes, create, f"create the volume {name}")
        if driver in (None, old["Driver"]):
            if options and options != old.get("Options"):
                ctx.warn(f"the volume {name} has other driver_opts, and keeps them")
            return Converged(f"The volume {name} is present")
        if not force:
            return Failed(
                f"The volume {name} has the driver {old['Driver']}; "
                "'force: True' would replace it, and lose its data"
            )
        changes["removed"] = {"Name": name, "Driver": old["Driver"]}
        return Pending(changes, replace, f"replace the volume {name}, and lose its data")

    return asking(look)


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.NEEDS_LIVE)
def absent(ctx: Context, name: str, driver: str | None = None) -> Outcome:
    """Have no such volume. Its data is lost.

    Arguments:
        driver: Remove the volume only if it has this driver.
    """

    def remove() -> None:
        remove_volume(ctx, name)

    def look() -> Outcome:
        old = look_up(ctx, "volume", name)
        if old is None or driver not in (None, old["Driver"]):
            return Converged(f"The volume {name} is absent")
        changes = {"removed": {"Name": name, "Driver": old["Driver"]}}
        return Pending(changes, remove, f"remove the volume {name}")

    return asking(look)
