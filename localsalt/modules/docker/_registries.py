"""Pulls images, with the logins that the pillar has."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.modules.docker import _keeping as keeping
from localsalt.modules.docker._client import EngineError, engine, look_up

_KEY = "docker-registries"
_HUB = "docker.io"
_NAMES_OF_THE_HUB = ("hub", "index.docker.io", "registry-1.docker.io")


def registry_named(address: str) -> str:
    """The host and port in a registry's name or URL."""
    host = address.split("://")[-1].partition("/")[0]
    return _HUB if host in _NAMES_OF_THE_HUB else host


def logins(ctx: Context) -> dict[str, dict[str, str]]:
    """The `username` and `password` for each registry. From now on the passwords are masked."""
    listed = {key: value for key, value in ctx.pillar.items() if str(key).endswith(f"-{_KEY}")}
    listed[_KEY] = ctx.call("config.get", _KEY) or {}
    found = {}
    for key, registries in listed.items():
        if not isinstance(registries, Mapping):
            raise UsageError(f"{key} in the pillar must map each registry to its login")
        for address, login in registries.items():
            if not isinstance(login, Mapping) or not {"username", "password"} <= login.keys():
                raise UsageError(f"{key}:{address} in the pillar needs a username and a password")
            ctx.secrets.add_value("password", login["password"])
            found[registry_named(str(address))] = {
                part: str(login[part]) for part in ("username", "password")
            }
    return found


def login_for(ctx: Context, image: str) -> dict[str, str] | None:
    from docker.auth import resolve_repository_name

    return logins(ctx).get(registry_named(resolve_repository_name(image)[0]))


def with_tag(image: str) -> str:
    """An image's name, with `:latest` if it has neither a tag nor a digest."""
    return image if ":" in image.rpartition("/")[2] else f"{image}:latest"


def pull(
    ctx: Context, image: str, timeout: float | None = None, platform: str | None = None
) -> dict[str, Any]:
    """Fetch an image from its registry, and return what the engine then says of it."""
    try:
        keeping.note_image(ctx, image)
        with engine(ctx, timeout) as api:
            login = login_for(ctx, image)
            follow(
                api.pull(
                    with_tag(image), stream=True, decode=True, auth_config=login, platform=platform
                )
            )
    except EngineError as error:
        raise EngineError(f"cannot pull {image}: {error}") from None
    pulled = look_up(ctx, "image", image)
    if pulled is None:
        raise EngineError(f"cannot pull {image}: the download has broken off")
    return pulled


def at_hand(ctx: Context, image: str, timeout: float | None = None) -> dict[str, Any]:
    """What the engine says of an image, which is pulled only if it is lacking."""
    return look_up(ctx, "image", image) or pull(ctx, image, timeout)


def follow(progress: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Read a stream of progress to its end. An error comes as one of its lines."""
    lines = []
    for line in progress:
        if error := line.get("error") or (line.get("errorDetail") or {}).get("message"):
            raise EngineError(str(error).strip())
        if not line.get("progressDetail"):
            lines.append(line)
    return lines
