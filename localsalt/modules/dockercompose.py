"""Projects of Docker Compose, version 2 or later.

`path` is a Compose file or its folder, and `service_names` picks some of its services. A function
that fails raises an error, so `status` in what it returns is always true.
"""

from __future__ import annotations

import os
from typing import Any

from localsalt.core.context import Context
from localsalt.core.registry import function
from localsalt.host import files
from localsalt.modules.docker import _values as values
from localsalt.modules.docker._compose import Choices, Project, file_at
from localsalt.modules.docker._keeping import containers_of, listed_name
from localsalt.modules.docker._lifecycle import existing
from localsalt.modules.docker._settings import converted

Answer = dict[str, Any]
_PRIVATE = files.Attributes(mode=0o600)


def _answer(message: str, returned: Any = None) -> Answer:
    return {"status": True, "message": message, "return": returned}


def _opened(ctx: Context, path: str, service_names: Any) -> tuple[Project, list[str]]:
    project = Project(ctx, path, Choices())
    names = converted("service_names", values.words, service_names)
    project.with_what_they_need(names)  # refuses a name that is not a service's
    return project, names


def _steer(ctx: Context, path: str, service_names: Any, *command: str) -> Answer:
    project, names = _opened(ctx, path, service_names)
    project.change(*command, "--", *names)
    return _answer(f"`compose {command[0]}` has run for the project {project.name}")


@function
def create(ctx: Context, path: str, docker_compose: str) -> Answer:
    """Write a Compose file. A new one can be read only by its owner."""
    is_file = path.endswith((".yml", ".yaml"))
    file = path if is_file else os.path.join(path, "docker-compose.yml")
    ctx.call("file.mkdir", os.path.dirname(file))
    files.write(file, docker_compose, files.KEEP if os.path.exists(file) else _PRIVATE)
    return _answer(f"{file} is written", {"compose.base_dir": path})


@function
def get(ctx: Context, path: str) -> Answer:
    """The text of a Compose file, by the file's name."""
    file = file_at(path)
    return _answer(f"{file} is read", {os.path.basename(file): files.read_text(file)})


@function(needs_live=True)
def ps(ctx: Context, path: str) -> Answer:
    """The `id`, `name`, `command`, `state` and `ports` of each of a project's containers."""
    project = Project(ctx, path, Choices())
    found = {
        listed_name(each): {
            "id": each["Id"],
            "name": listed_name(each),
            "command": each["Command"],
            "state": each["Status"],
            "ports": existing(ctx, each["Id"])["NetworkSettings"].get("Ports") or {},
        }
        for each in containers_of(ctx, project.name)
    }
    return _answer(f"The containers of the project {project.name}", found)


@function(needs_live=True)
def up(ctx: Context, path: str, service_names: Any = None) -> Answer:
    """Create and start containers. Images that are lacking are pulled or built first."""
    project, names = _opened(ctx, path, service_names)
    services = project.with_what_they_need(names or project.services)
    project.obtain_images(services, pulled=False, built=False)
    project.up("--", *names)
    return _answer(f"The project {project.name} is up")


@function(needs_live=True)
def pull(ctx: Context, path: str, service_names: Any = None) -> Answer:
    """Pull the images of services that are not built, with the pillar's logins."""
    project, names = _opened(ctx, path, service_names)
    services = [it for it in names or project.services if "build" not in project.services[it]]
    project.obtain_images(services, pulled=True, built=False)
    return _answer(f"The images of the project {project.name} are pulled")


@function(needs_live=True)
def build(ctx: Context, path: str, service_names: Any = None) -> Answer:
    """Build the images of services that have `build`."""
    project, names = _opened(ctx, path, service_names)
    services = [it for it in names or project.services if "build" in project.services[it]]
    project.obtain_images(services, pulled=False, built=True)
    return _answer(f"The images of the project {project.name} are built")


@function(needs_live=True)
def start(ctx: Context, path: str, service_names: Any = None) -> Answer:
    """Start stopped containers."""
    return _steer(ctx, path, service_names, "start")


@function(needs_live=True)
def stop(ctx: Context, path: str, service_names: Any = None) -> Answer:
    """Stop containers."""
    return _steer(ctx, path, service_names, "stop")


@function(needs_live=True)
def restart(ctx: Context, path: str, service_names: Any = None) -> Answer:
    """Stop containers, and start them again."""
    return _steer(ctx, path, service_names, "restart")


@function(needs_live=True)
def pause(ctx: Context, path: str, service_names: Any = None) -> Answer:
    """Freeze containers."""
    return _steer(ctx, path, service_names, "pause")


@function(needs_live=True)
def unpause(ctx: Context, path: str, service_names: Any = None) -> Answer:
    """Let paused containers go on."""
    return _steer(ctx, path, service_names, "unpause")


@function(needs_live=True)
def kill(ctx: Context, path: str, service_names: Any = None) -> Answer:
    """Kill containers."""
    return _steer(ctx, path, service_names, "kill")


@function(needs_live=True)
def rm(ctx: Context, path: str, service_names: Any = None) -> Answer:
    """Remove stopped containers. Their volumes stay."""
    return _steer(ctx, path, service_names, "rm", "--force")
