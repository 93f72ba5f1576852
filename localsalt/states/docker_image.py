"""Images of Docker or Podman.

Arguments:
    name: The image, such as `nginx` or `nginx:1.27`.
"""

from __future__ import annotations

from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.outcome import Applied, Converged, Outcome, Pending
from localsalt.core.registry import on_watch, state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.core.tuples import NamedTuple
from localsalt.modules import _sources
from localsalt.modules.docker import _keeping as keeping
from localsalt.modules.docker import _registries as registries
from localsalt.modules.docker import images as functions
from localsalt.modules.docker.images import Building, resolve_image_id
from localsalt.states._docker import asking, subjects

_BY_STATES = "build from a Dockerfile, in which `salt-call` can apply states"
_REFUSED = dict.fromkeys(("sls", "base", "pillar", "pillarenv"), _BY_STATES)


class Origin(NamedTuple):
    """Where an image comes from.

    Arguments:
        tag: The tag, if `name` has none. The default is `latest`.
        build: Build it from this folder on the host, rather than pull it.
        load: Load it from the archive at this URL or path, rather than pull it.
        saltenv: The environment in which a `salt://` archive is looked for.
        insecure_registry: Refused if true: that is a setting of the engine.
        client_timeout: The most seconds for which a pull may be silent. The default is 600.
    """

    tag: str | None = None
    build: str | None = None
    load: str | None = None
    saltenv: str | None = None
    insecure_registry: bool = False
    client_timeout: float | None = None


@state(manages=nothing, undo=Undo.CONTAINERS, in_image=InImage.NEEDS_LIVE, refuses=_REFUSED)
def present(
    ctx: Context, name: str, force: bool = False, *, origin: Origin, how: Building
) -> Outcome:
    """Have an image, which is pulled, built or loaded if the engine lacks it.

    Arguments:
        force: Get the image again in every run, as a watch does once. That counts as a change only
            if it turns out to be another image.
    """
    functions.refuse_insecure(origin.insecure_registry)
    if origin.build and origin.load:
        raise UsageError("give either 'build' or 'load'")
    if how != Building() and not origin.build:
        raise UsageError("'dockerfile', 'buildargs', 'cache' and 'rm' need 'build'")
    if origin.tag and registries.with_tag(name) == name:
        raise UsageError(f"{name} has a tag already, so leave out 'tag'")
    image = f"{name}:{origin.tag}" if origin.tag else registries.with_tag(name)
    repository, _, tag = image.rpartition(":")

    def obtain(old: str | bool) -> Applied:
        keeping.note_image(ctx, image)
        if origin.build:
            functions.build(ctx, origin.build, repository, tag, how=how)
        elif origin.load:
            functions.load(_sources.in_saltenv(ctx, origin.saltenv), origin.load, repository, tag)
        else:
            registries.pull(ctx, image, origin.client_timeout)
        new = resolve_image_id(ctx, image)
        if new == old:
            return Converged(f"The image {image} is up to date")
        return {image: {"old": old or None, "new": new}}

    def look() -> Outcome:
        old = resolve_image_id(ctx, image)
        if old and not force:
            return Converged(f"The image {image} is present")
        verb = "build" if origin.build else "load" if origin.load else "pull"
        changes = {image: {"old": old or None, "new": "present"}}
        return Pending(changes, lambda: obtain(old), f"{verb} {image}")

    return asking(look)


@on_watch(present)
def _obtain_again(ctx: Context, name: str, *, origin: Origin, how: Building) -> Outcome:
    return present(ctx, name, force=True, origin=origin, how=how)


@state(manages=nothing, undo=Undo.CONTAINERS, in_image=InImage.NEEDS_LIVE)
def absent(ctx: Context, name: str, images: Any = None, force: bool = False) -> Outcome:
    """Have no such image.

    Arguments:
        images: A list of images, in place of `name`.
        force: Remove one even if a stopped container uses it.
    """
    names = subjects(name, "images", images)

    def look() -> Outcome:
        found = [image for image in names if resolve_image_id(ctx, image)]
        if not found:
            return Converged(f"{', '.join(names)}: absent")
        return Pending(
            {"Tags": found},
            lambda: functions.rmi(ctx, *found, force=force),
            f"remove {', '.join(found)}",
        )

    return asking(look)
