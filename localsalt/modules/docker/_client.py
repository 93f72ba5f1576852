"""The connection to Docker, or to Podman's service, which has the same API."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from localsalt.core.context import Context, Key
from localsalt.core.errors import HostError

SOCKETS = ("/var/run/docker.sock", "/run/podman/podman.sock")
# Seconds of silence. Unpacking a large layer on a slow disk says nothing for minutes.
TIMEOUT = 600
_CLIENT: Key[Any] = Key("docker client")


class EngineError(HostError):
    """The engine has refused something, or has stopped answering."""


class UnreachableError(EngineError):
    """No engine answers."""


class NotReadyError(HostError):
    """Compose, or a project's file, is missing. An earlier state may be about to bring it."""


class NotFoundError(EngineError):
    """The engine has no such container, image, network or volume."""


def address(ctx: Context) -> str:
    """`docker.url`, else `DOCKER_HOST`, else the socket of Docker or of Podman."""
    if chosen := ctx.call("config.get", "docker.url") or os.environ.get("DOCKER_HOST"):
        return str(chosen)
    return "unix://" + next(filter(os.path.exists, SOCKETS), SOCKETS[0])


@contextmanager
def engine(ctx: Context, timeout: float | None = None) -> Iterator[Any]:
    """Gives the run's `docker.APIClient`. Within the block, its errors become ours."""
    import docker.errors
    import requests
    import urllib3

    url = address(ctx)
    api = ctx.once(_CLIENT, lambda: _connect(ctx, url), url, os.getpid())
    usual = api.timeout
    api.timeout = timeout or usual
    try:
        yield api
    except docker.errors.NotFound as error:
        raise NotFoundError(str(error.explanation or error)) from None
    except docker.errors.APIError as error:
        raise EngineError(str(error.explanation or error)) from None
    except docker.errors.DockerException as error:
        raise EngineError(str(error)) from None
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        raise EngineError(f"the container engine at {url} has stopped answering: {error}") from None
    finally:
        api.timeout = usual


def _connect(ctx: Context, url: str) -> Any:
    import docker.errors
    import docker.utils

    version = ctx.call("config.get", "docker.version") or "auto"
    try:
        tls = docker.utils.kwargs_from_env().get("tls", False)
        api = docker.APIClient(url, version=str(version), tls=tls)
    except docker.errors.DockerException as error:
        raise UnreachableError(
            f"no container engine answers at {url} ({_first_cause(error)}); "
            "start docker.service or podman.socket"
        ) from None
    api.timeout = TIMEOUT
    return api


def _first_cause(error: BaseException) -> str:
    while error.__context__:
        error = error.__context__
    return str(getattr(error, "strerror", None) or error)


def look_up(ctx: Context, kind: str, name: str) -> dict[str, Any] | None:
    """What the engine says of a `container`, `image`, `network` or `volume`, if it has it."""
    try:
        with engine(ctx) as api:
            found: dict[str, Any] = getattr(api, f"inspect_{kind}")(name)
    except NotFoundError:
        return None
    # The engine also takes the start of an id, and `db` or `cafe` may well be one.
    is_by_chance = kind in ("container", "network") and found["Name"].lstrip("/") != name
    if is_by_chance and len(name) < 12 and found["Id"].startswith(name):
        return None
    return found
