"""Hands a container's unnamed volumes on to the one that replaces it, as Compose does.

The image of a database usually declares one. Without this, the new container would start empty.
"""

from __future__ import annotations

import os
import re
from typing import Any

from localsalt.core.context import Context
from localsalt.modules.docker._client import look_up
from localsalt.modules.docker._lifecycle import Container, name_of
from localsalt.modules.docker._settings import Settings


def inherited(ctx: Context, old: Container, image: str, settings: Settings) -> dict[str, str]:
    """The volumes that the new container takes over, by its paths."""
    of_image = (look_up(ctx, "image", image) or {}).get("Config") or {}
    declared = [*(of_image.get("Volumes") or ()), *settings.get("Volumes", ())]
    paths = set(map(os.path.normpath, declared)) - _supplied(ctx, settings)
    return {path: volume for path, volume in _unnamed(ctx, old).items() if path in paths}


def warn_of_the_rest(ctx: Context, old: Container, taken: dict[str, str]) -> None:
    for path, volume in _unnamed(ctx, old).items():
        if path not in taken:
            ctx.warn(f"what the old {name_of(old)} had in {path} stays in the volume {volume}")


def _unnamed(ctx: Context, container: Container) -> dict[str, str]:
    borrowed = _borrowed(ctx, container["HostConfig"]).values()
    return {
        os.path.normpath(mount["Destination"]): mount["Name"]
        for mount in container["Mounts"]
        if re.fullmatch("[0-9a-f]{64}", mount.get("Name") or "") and mount["Name"] not in borrowed
    }


def _supplied(ctx: Context, settings: Settings) -> set[str]:
    """The paths at which the settings put something."""
    bound = [bind.split(":")[1] for bind in settings.get("Binds", ()) if ":" in bind]
    paths = [*bound, *settings.get("Tmpfs", ()), *_borrowed(ctx, settings)]
    return set(map(os.path.normpath, paths))


def _borrowed(ctx: Context, settings: dict[str, Any]) -> dict[str, str | None]:
    """What `volumes_from` brings: each path, with the name of its volume if it is one."""
    names = [entry.partition(":")[0] for entry in settings.get("VolumesFrom") or ()]
    lenders = filter(None, (look_up(ctx, "container", name) for name in names))
    return {mount["Destination"]: mount.get("Name") for it in lenders for mount in it["Mounts"]}
