"""Images and registries."""

from __future__ import annotations

import os
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.registry import function
from localsalt.core.tuples import NamedTuple
from localsalt.modules import _sources
from localsalt.modules.docker import _keeping as keeping
from localsalt.modules.docker import _registries as registries
from localsalt.modules.docker import _values as values
from localsalt.modules.docker._client import EngineError, engine, look_up
from localsalt.modules.docker._settings import converted

_UNTAGGED = "<none>:<none>"


def refuse_insecure(insecure_registry: Any) -> None:
    if insecure_registry:
        raise UsageError("'insecure_registry' is not supported: it belongs in the engine's config")


def _tags(image: dict[str, Any]) -> list[str]:
    return [tag for tag in image.get("RepoTags") or () if tag != _UNTAGGED]


@function(needs_live=True)
def images(ctx: Context, verbose: bool = False, all_: bool = False) -> dict[str, Any]:
    """The images that have a tag, or `all`, by id. With `verbose`, each has its `Info`."""
    with engine(ctx) as api:
        found = {each.pop("Id"): each for each in api.images(all=all_) if all_ or _tags(each)}
    for identity, each in found.items():
        each["Time_Created_Epoch"] = each.pop("Created")
        if verbose:
            each["Info"] = inspect_image(ctx, identity)
    return found


@function(needs_live=True)
def list_tags(ctx: Context) -> list[str]:
    """The tags of all images."""
    return sorted(tag for image in images(ctx).values() for tag in _tags(image))


@function(needs_live=True)
def inspect_image(ctx: Context, name: str) -> dict[str, Any]:
    """All that the engine says of an image."""
    with engine(ctx) as api:
        return dict(api.inspect_image(name))


@function(needs_live=True)
def resolve_image_id(ctx: Context, name: str) -> str | bool:
    """The id of an image; False if the engine lacks it."""
    found = look_up(ctx, "image", name)
    return str(found["Id"]) if found else False


@function(needs_live=True)
def dangling(ctx: Context) -> list[str]:
    """The ids of the images that have lost their tags. `docker.prune` removes them."""
    with engine(ctx) as api:
        return sorted(api.images(quiet=True, filters={"dangling": True}))


@function(needs_live=True)
def pull(
    ctx: Context, image: str, insecure_registry: bool = False, client_timeout: float | None = None
) -> dict[str, Any]:
    """Fetch an image from its registry."""
    refuse_insecure(insecure_registry)
    before = resolve_image_id(ctx, image)
    after = registries.pull(ctx, image, client_timeout)["Id"]
    status = "Image is up to date" if before == after else "Downloaded newer image"
    return {"Id": after, "Status": f"{status} for {registries.with_tag(image)}"}


@function(needs_live=True)
def login(ctx: Context, *names: str) -> dict[str, Any]:
    """Try the pillar's logins for these registries, or for all.

    Nothing is stored: each pull brings its login along.
    """
    logins = registries.logins(ctx)
    result: dict[str, Any] = {"Results": {}}
    for name in names or logins:
        registry = registries.registry_named(name)
        if registry not in logins:
            raise UsageError(f"docker-registries in the pillar has no login for {name}")
        try:
            with engine(ctx) as api:
                api.login(**logins[registry], registry=registry, reauth=True)
            result["Results"][name] = True
        except EngineError as error:
            result["Results"][name] = False
            result.setdefault("Errors", []).append(f"{name}: {error}")
            ctx.run.retcode = 1
    return result


class Building(NamedTuple):
    """How an image is built.

    Arguments:
        dockerfile: The path of the Dockerfile, inside the folder of the build.
        buildargs: Values for the Dockerfile's `ARG`s, as a mapping or a list of `name=value`.
        cache: Use the layers of earlier builds.
        rm: Remove the containers that the build has used.
    """

    dockerfile: str | None = None
    buildargs: Any = None
    cache: bool = True
    rm: bool = True


@function(needs_live=True)
def build(
    ctx: Context, path: str, repository: str | None = None, tag: str = "latest", *, how: Building
) -> dict[str, Any]:
    """Build an image from the folder `path` on the host."""
    if not os.path.isdir(path):
        raise UsageError(f"cannot build from {path}: it is not a folder on this host")
    name = f"{repository}:{tag}" if repository else None
    arguments = converted("buildargs", values.pairs, how.buildargs)
    if name:
        keeping.note_image(ctx, name)
    with engine(ctx) as api:
        for registry, credentials in registries.logins(ctx).items():  # for what `FROM` names
            api._auth_configs.add_auth(registry, credentials)  # `build` takes no login
        progress = api.build(
            path,
            name,
            dockerfile=how.dockerfile,
            buildargs=arguments,
            nocache=not how.cache,
            rm=how.rm,
            forcerm=how.rm,
            decode=True,
        )
        made = [line["aux"]["ID"] for line in registries.follow(progress) if "aux" in line]
    if not made:
        raise EngineError(f"the build from {path} has made no image")
    return {"Id": made[-1], "Image": name}


@function(needs_live=True)
def load(
    ctx: Context, path: str, repository: str | None = None, tag: str = "latest"
) -> dict[str, Any]:
    """Load what `docker save` has written, from a path or a `salt://` address.

    With `repository`, the one image in it gets that name too.
    """
    with open(_sources.local_path(ctx, path), "rb") as archive, engine(ctx) as api:
        said = "".join(
            line.get("stream", "") for line in registries.follow(api.load_image(archive))
        )
    loaded = [line.split()[-1] for line in said.splitlines() if line.startswith("Loaded image")]
    result: dict[str, Any] = {"Path": path, "Images": loaded}
    if repository:
        name = f"{repository}:{tag}"
        identities = {str(resolve_image_id(ctx, image)) for image in loaded}
        if len(identities) == 1:
            tag_(ctx, identities.pop(), repository, tag, force=True)
        elif resolve_image_id(ctx, name) not in identities:
            raise UsageError(f"{path} holds {len(identities)} images, and none is called {name}")
        result["Image"] = name
    return result


@function(needs_live=True)
def tag_(
    ctx: Context, name: str, repository: str, tag: str = "latest", force: bool = False
) -> bool:
    """Give an image a further name. One that another image has needs `force`."""
    holder = resolve_image_id(ctx, f"{repository}:{tag}")
    if not force and holder not in (False, resolve_image_id(ctx, name)):
        raise UsageError(f"another image is called {repository}:{tag}; force=True takes its name")
    keeping.note_image(ctx, f"{repository}:{tag}")
    with engine(ctx) as api:
        return bool(api.tag(name, repository, tag, force=True))


@function(needs_live=True)
def rmi(ctx: Context, *names: str, force: bool = False, prune: bool = True) -> dict[str, Any]:
    """Remove images, and with `prune` their untagged parents. Returns the `Tags` and `Layers`."""
    steps: list[dict[str, str]] = []
    with engine(ctx) as api:
        for name in [each for given in names for each in _to_remove(ctx, given, force)]:
            steps += api.remove_image(name, force=force, noprune=not prune) or ()
    return {
        "Layers": [step["Deleted"] for step in steps if step.get("Deleted")],
        "Tags": [step["Untagged"] for step in steps if step.get("Untagged")],
    }


def _to_remove(ctx: Context, name: str, force: bool) -> list[str]:
    """The names to remove for this one. During a trial only tags go, and the image stays."""
    image = look_up(ctx, "image", name) if keeping.is_on_trial() else None
    if image is None:
        return [name]
    tags = keeping.tags_of(image)
    is_an_id = image["Id"].removeprefix("sha256:").startswith(name.removeprefix("sha256:"))
    users = [keeping.listed_name(it) for it in keeping.listed(ctx) if it["ImageID"] == image["Id"]]
    if users and not force and (is_an_id or len(tags) < 2):  # our tag would hide it from the engine
        raise EngineError(f"cannot remove {name}: the container {users[0]} uses it")
    keeping.note_image(ctx, name)
    return tags if is_an_id else [name]
