"""The engine as a whole."""

from __future__ import annotations

import re
from typing import Any

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.registry import function
from localsalt.modules.docker import _keeping as keeping
from localsalt.modules.docker._client import NotFoundError, engine, look_up
from localsalt.modules.docker.containers import with_masked_environment


@function(needs_live=True)
def version(ctx: Context) -> dict[str, Any]:
    """The engine's versions. `VersionInfo` and `ApiVersionInfo` have them as numbers."""
    with engine(ctx) as api:
        found = dict(api.version())
    for key in ("Version", "ApiVersion"):
        found[f"{key}Info"] = [int(part) for part in re.findall(r"\d+", found[key])[:3]]
    return found


@function(needs_live=True)
def info(ctx: Context) -> dict[str, Any]:
    """What `docker info` shows."""
    with engine(ctx) as api:
        return dict(api.info())


@function(needs_live=True)
def inspect(ctx: Context, name: str) -> dict[str, Any]:
    """All that the engine says of the container, image, network or volume of that name."""
    for kind in ("container", "image", "network", "volume"):
        if found := look_up(ctx, kind, name):
            return with_masked_environment(ctx, found) if kind == "container" else found
    raise NotFoundError(f"there is no container, image, network or volume {name}")


@function(needs_live=True)
def prune(
    ctx: Context,
    containers: bool = False,
    networks: bool = False,
    images: bool = False,
    build: bool = False,
    volumes: bool = False,
    system: bool | None = None,
    **filters: Any,
) -> dict[str, Any]:
    """Remove what is unused, of the kinds that are named; by default not `build` or `volumes`.

    Further arguments are the engine's filters, such as `until=24h`, or `dangling=False` for images
    that still have a tag.
    """
    if system is None:
        system = not (containers or networks or images or build or volumes)
    removed: dict[str, Any] = {}
    spare_keepers = {"label!": [keeping.KEEPER, *as_list(filters.get("label!"))]}
    with engine(ctx) as api:
        steps = [
            (system or containers, lambda _: api.prune_containers(filters | spare_keepers)),
            (system or networks, api.prune_networks),
            (system or images, api.prune_images),
            (volumes, api.prune_volumes),
        ]
        answers = [step(filters or None) for is_asked, step in steps if is_asked]
        if build:
            answers.append(api.prune_builds(filters or None))
    for answer in answers:
        removed |= answer
    return removed | {"SpaceReclaimed": sum(each.get("SpaceReclaimed") or 0 for each in answers)}
